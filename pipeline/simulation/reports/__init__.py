"""Shows a comparison: at the terminal, as JSON, or as a page with charts."""

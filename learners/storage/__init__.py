"""Model files: their bytes, the versioned parts in them, and the way up from older formats."""

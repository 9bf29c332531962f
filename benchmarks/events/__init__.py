"""Raw business events: Weakstream beside the tools that a data scientist would set up."""

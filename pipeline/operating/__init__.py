"""A model's life cycle as commands see it: training, listing, and planning and sending controls."""

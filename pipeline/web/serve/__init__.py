"""Predictions over HTTP, from a model file or from the models of a live pipeline."""

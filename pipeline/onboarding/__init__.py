"""Helps a team start on its own topics: drafts the settings, and checks them."""

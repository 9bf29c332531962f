"""The desk and the dashboard, and what they share: serving, the guards and the styles."""

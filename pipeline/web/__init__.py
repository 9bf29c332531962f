"""What the desk and the dashboard share: serving, the guards, and the styles."""

"""Scores learners on a table or a recording, through the production stages with no broker."""

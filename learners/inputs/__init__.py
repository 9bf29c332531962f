"""What stands before every engine: it turns rows as they come into sound numbers and tokens."""

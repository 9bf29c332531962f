"""Where people answer queries: the desk, and files for teams with their own tools."""

"""From what users hold to what models take: columns, matrices, scaling and short codes."""

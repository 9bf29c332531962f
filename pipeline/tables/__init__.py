"""Reads a table as users save it, and streams it as features and labels."""

from pipeline.tables.table import Chunk, Table, open_table

__all__ = ["Chunk", "Table", "open_table"]

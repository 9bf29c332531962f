"""Reads a table as users save it, and streams it as features and labels."""

from pipeline.tables.chunk import Chunk
from pipeline.tables.table import Table, open_table

__all__ = ["Chunk", "Table", "open_table"]

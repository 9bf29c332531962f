"""A stage's named values, on local disk. It is only a cache: the state topic can rebuild it."""

import json
import sqlite3
from typing import Any

PART_BYTES = 512 * 1024  # a value travels in parts that fit in a Kafka record

type Change = tuple[str, bytes | None]


class Store:
    """Values by name, which remembers what the state topic has not been told yet."""

    def __init__(self) -> None:
        # The empty path gives a private file that the system frees even after a kill.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript("""
            PRAGMA page_size = 16384;
            PRAGMA journal_mode = OFF;
            PRAGMA secure_delete = OFF;
            CREATE TABLE parts (name TEXT, part INTEGER, value BLOB, PRIMARY KEY (name, part));
        """)
        self._changed: dict[str, int] = {}  # with the number of parts that the topic has of each
        self._urgent: set[str] = set()
        self.shipped = 0
        """How many parts the state topic holds."""

    def get(self, name: str) -> bytes | None:
        query = "SELECT value FROM parts WHERE name = ? ORDER BY part"
        parts = [value for (value,) in self._db.execute(query, (name,))]
        return b"".join(parts) if parts else None

    def __getitem__(self, name: str) -> bytes:
        value = self.get(name)
        if value is None:
            raise KeyError(name)
        return value

    def put(self, name: str, value: bytes, urgent: bool = False) -> None:
        """An urgent value is committed with the step that made it, not at the next checkpoint."""
        self.delete(name)
        self._changed.setdefault(name, 0)
        for part, start in enumerate(range(0, len(value) or 1, PART_BYTES)):
            row = name, part, memoryview(value)[start : start + PART_BYTES]
            self._db.execute("INSERT INTO parts VALUES (?, ?, ?)", row)
        if urgent:
            self._urgent.add(name)

    def delete(self, name: str) -> None:
        removed = self._db.execute("DELETE FROM parts WHERE name = ?", (name,)).rowcount
        if shipped := self._changed.pop(name, removed):
            self._changed[name] = shipped
        self._urgent.discard(name)

    def names(self, prefix: str) -> list[str]:
        query = "SELECT name FROM parts WHERE name >= ? AND name < ? AND part = 0 ORDER BY name"
        return [name for (name,) in self._db.execute(query, (prefix, prefix + "\U0010ffff"))]

    def get_json(self, name: str, default: Any = None) -> Any:
        value = self.get(name)
        return default if value is None else json.loads(value)

    def put_json(self, name: str, value: Any, urgent: bool = False) -> None:
        """An unchanged value costs no traffic."""
        if (text := json.dumps(value).encode()) != self.get(name):
            self.put(name, text, urgent)

    def changes(self, checkpoint: bool) -> list[Change]:
        """The records to send to the state topic: all at a checkpoint, else the urgent ones."""
        records: list[Change] = []
        for name in list(self._changed) if checkpoint else self._urgent:
            query = "SELECT part, value FROM parts WHERE name = ?"
            parts, before = dict(self._db.execute(query, (name,))), self._changed.pop(name)
            records += [(f"{name}#{n}", parts.get(n)) for n in range(max(len(parts), before))]
            self.shipped += len(parts) - before
        self._urgent = set()
        return records

    def restore(self, key: str, value: bytes | None) -> None:
        """Applies one record of the state topic."""
        name, _, part = key.rpartition("#")
        where = name, int(part)
        query = "DELETE FROM parts WHERE name = ? AND part = ?"
        self.shipped -= self._db.execute(query, where).rowcount
        if value is not None:
            self._db.execute("INSERT INTO parts VALUES (?, ?, ?)", (*where, value))
            self.shipped += 1

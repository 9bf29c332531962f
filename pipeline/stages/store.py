"""A stage's named values, on local disk. It is only a cache: the state topic can rebuild it.

Each checkpoint is a generation. It writes its values under keys of its own, and only its last
transaction deletes those that they replace. So one that a crash cuts short harms nothing.
"""

import json
import os
import re
import sqlite3
from abc import ABC, abstractmethod
from typing import Any

from pipeline.errors import Refusal

PART_BYTES = 512 * 1024  # a value travels in parts that fit in a Kafka record
KEY = re.compile(r"(.*?)(?:@(\d+))?#(\d+)")  # a name, its generation and the part
AT_ONCE = 0  # the generation of values that wait for no checkpoint
ASIDE = "~"  # before the name of a value that was replaced before it could be sent
DISK_FAULTS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)

type Change = tuple[str, bytes | None]


class Values(ABC):
    @abstractmethod
    def get(self, name: str) -> bytes | None: ...

    @abstractmethod
    def put(self, name: str, value: bytes, urgent: bool = False) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def names(self, prefix: str) -> list[str]: ...

    def __getitem__(self, name: str) -> bytes:
        value = self.get(name)
        if value is None:
            raise KeyError(name)
        return value

    def get_json(self, name: str, default: Any = None) -> Any:
        value = self.get(name)
        return default if value is None else json.loads(value)

    def put_json(self, name: str, value: Any, urgent: bool = False) -> None:
        """An unchanged value costs no traffic."""
        if (text := json.dumps(value).encode()) != self.get(name):
            self.put(name, text, urgent)


class Folder(Values):
    """Those of a store's values whose names have one prefix."""

    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self._prefix = store, prefix

    def get(self, name: str) -> bytes | None:
        return self._store.get(self._prefix + name)

    def put(self, name: str, value: bytes, urgent: bool = False) -> None:
        self._store.put(self._prefix + name, value, urgent)

    def delete(self, name: str) -> None:
        self._store.delete(self._prefix + name)

    def names(self, prefix: str) -> list[str]:
        return [
            name.removeprefix(self._prefix) for name in self._store.names(self._prefix + prefix)
        ]


class Store(Values):
    """Values by name, which remembers what the state topic has not been told yet."""

    def __init__(self) -> None:
        # The empty path gives a private file that the system frees even after a kill.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript("""
            PRAGMA page_size = 16384;
            PRAGMA journal_mode = OFF;
            PRAGMA secure_delete = OFF;
            CREATE TABLE parts (
                name TEXT, generation INTEGER, part INTEGER, value BLOB,
                PRIMARY KEY (name, generation, part)
            );
        """)
        self.generation = 0
        """Of the last checkpoint that `changes` has given whole."""
        self.shipped = 0
        """How many parts the state topic holds."""
        self.saving = False
        """Whether `changes` has more of a checkpoint to give."""
        # Names to write and keys to delete: at once, in the sealed checkpoint, and in the next.
        self._urgent, self._abandoned = dict[str, str](), list[str]()
        self._sealed, self._doomed = dict[str, str](), list[str]()
        self._new, self._replaced = dict[str, str](), list[str]()

    def get(self, name: str) -> bytes | None:
        parts = self._run("SELECT value FROM parts WHERE name = ? ORDER BY generation, part", name)
        return b"".join([value for (value,) in parts]) if parts else None

    def newest(self, name: str) -> bytes | None:
        """For one who follows the state topic, where a value stays until its checkpoint ends."""
        latest = "generation = (SELECT max(generation) FROM parts WHERE name = ?1)"
        parts = self._run(
            f"SELECT value FROM parts WHERE name = ?1 AND {latest} ORDER BY part", name
        )
        return b"".join([value for (value,) in parts]) if parts else None

    def put(self, name: str, value: bytes, urgent: bool = False) -> None:
        """An urgent value is committed with the step that made it. Its name must be a new one."""
        self.delete(name)
        (self._urgent if urgent else self._new)[name] = name
        generation = AT_ONCE if urgent else self.generation + self.saving + 1
        for part, start in enumerate(range(0, len(value) or 1, PART_BYTES)):
            row = name, generation, part, memoryview(value)[start : start + PART_BYTES]
            self._run("INSERT INTO parts VALUES (?, ?, ?, ?)", *row)

    def delete(self, name: str) -> None:
        change = "DELETE FROM parts"
        for unsent in (self._urgent, self._sealed):
            if unsent.get(name) == name:
                unsent[name], change = ASIDE + name, f"UPDATE parts SET name = '{ASIDE}' || name"
        gone = self._run(f"{change} WHERE name = ? RETURNING generation, part", name)
        if not self._new.pop(name, None):
            self._replaced += [_key(name, *place) for place in gone]

    def names(self, prefix: str) -> list[str]:
        query = "SELECT name FROM parts WHERE name >= ? AND name < ? AND part = 0 ORDER BY name"
        return [name for (name,) in self._run(query, prefix, prefix + "\U0010ffff")]

    def seal(self) -> None:
        """Makes a checkpoint of the values as they are now. They may go on changing."""
        assert not self.saving
        self._sealed, self._doomed, self.saving = self._new, self._replaced, True
        self._new, self._replaced = {}, []

    def changes(self, room: float = float("inf")) -> list[Change]:
        """The records for one commit: the urgent ones, and about `room` bytes of a checkpoint."""
        deleted, self._abandoned = self._abandoned, []
        written = [change for names in self._urgent.items() for change in self._records(*names)]
        self._urgent = {}
        while self._sealed and room > 0:
            written += (records := self._records(*self._sealed.popitem()))
            room -= size(records)
        ended: list[str] = []
        if self.saving and not self._sealed:
            ended, self._doomed, self.saving = self._doomed, [], False
            self.generation += 1
        self.shipped += len(written) - len(deleted) - len(ended)
        return [*dict.fromkeys(deleted).items(), *written, *dict.fromkeys(ended).items()]

    def restore(self, key: str, value: bytes | None) -> None:
        """Applies one record of the state topic."""
        if not (found := KEY.fullmatch(key)):
            raise Refusal("the state topic holds a record that Weakstream did not write")
        name, generation, part = found.groups()
        where = name, int(generation or AT_ONCE), int(part)
        query = "DELETE FROM parts WHERE name = ? AND generation = ? AND part = ? RETURNING 1"
        self.shipped -= len(self._run(query, *where))
        if value is not None:
            self._run("INSERT INTO parts VALUES (?, ?, ?, ?)", *where, value)
            self.shipped += 1

    def resume(self, generation: int) -> None:
        """Ends the restoring. Drops what a later checkpoint, which was cut short, had written."""
        self.generation = generation
        query = "DELETE FROM parts WHERE rowid IN (SELECT rowid FROM parts WHERE generation > ?)"
        gone = self._run(f"{query} RETURNING name, generation, part", generation)
        self._abandoned = [_key(*place) for place in gone]

    def _records(self, name: str, kept_as: str) -> list[Change]:
        rows = self._run("SELECT generation, part, value FROM parts WHERE name = ?", kept_as)
        if kept_as != name:
            self._run("DELETE FROM parts WHERE name = ?", kept_as)
        return [(_key(name, generation, part), value) for generation, part, value in rows]

    def _run(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in DISK_FAULTS:
                raise
            raise Refusal(
                f"cannot write the disk cache in {_folder()}: {error}; nothing is lost, so make "
                "room there or name another folder in SQLITE_TMPDIR, and start again"
            ) from None


def size(changes: list[Change]) -> int:
    return sum(len(key) + len(value or b"") for key, value in changes)


def _key(name: str, generation: int, part: int) -> str:
    return f"{name}@{generation}#{part}" if generation else f"{name}#{part}"


def _folder() -> str:
    """Where SQLite puts a private file, by its documented order."""
    named = map(os.environ.get, ("SQLITE_TMPDIR", "TMPDIR"))
    folders = filter(None, (*named, "/var/tmp", "/usr/tmp", "/tmp"))
    return next((folder for folder in folders if os.access(folder, os.W_OK | os.X_OK)), ".")

"""Every label in a recording, matched to its event however late it came.

The join under test drops labels that miss its window. Scoring only the others would give each
window a different test, so the scores come from here. It is kept on disk.
"""

import sqlite3
from collections.abc import Iterable, Mapping
from itertools import batched, chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import Spellings
from pipeline.recording.timeline import Timed
from pipeline.settings import INPUTS
from pipeline.simulation.delays import Delays

TABLES = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE features (id, stream, timestamp);
    CREATE TABLE labels (id, stream, timestamp, label);
    CREATE TABLE answers (id, stream, timestamp, label);
    CREATE TABLE truth (
        id, stream, timestamp, label, labelled, delay, PRIMARY KEY (id, stream, timestamp)
    ) WITHOUT ROWID;
"""
# If an id is used again, a label is for the last event before it, or else the first after. The
# later of two labels wins, but no answer replaces a label.
MATCH = """
    INSERT INTO truth
    SELECT e.id, e.stream, e.timestamp, l.label, l.timestamp, {delay}
    FROM {role} l JOIN features e ON e.rowid = coalesce(
        (SELECT rowid FROM features WHERE id = l.id AND {same_stream} AND timestamp <= l.timestamp
         ORDER BY timestamp DESC LIMIT 1),
        (SELECT rowid FROM features WHERE id = l.id AND {same_stream} ORDER BY timestamp LIMIT 1))
    WHERE {which} AND is_class(l.label) ORDER BY l.rowid
    ON CONFLICT DO UPDATE SET label = excluded.label, labelled = excluded.labelled
    WHERE excluded.labelled >= labelled AND (excluded.delay NOT NULL OR delay IS NULL)
"""
LOOK_UP = """
    WITH asked (place, id, stream, timestamp) AS (VALUES {rows})
    SELECT place, label FROM asked CROSS JOIN truth USING (id, stream, timestamp)
    WHERE delay NOT NULL OR ?
"""
COMPLETE_UNTIL = """
    SELECT max(timestamp) - (SELECT max(coalesce(max(delay), 0), 0) FROM truth)
    FROM (SELECT timestamp FROM features UNION ALL SELECT timestamp FROM labels)
"""
LOOK_UP_ROWS = 200


class Truth:
    def __init__(self, stretches: Iterable[Mapping[str, Timed]], classes: list[str]) -> None:
        """`classes` are known to be such, even if they look blank."""
        self._db = db = sqlite3.connect("")  # a private file, freed even after a kill
        db.executescript(TABLES)
        spellings = Spellings(classes)
        db.create_function("is_class", 1, lambda label: spellings.add(label) is not None)
        for stretch in stretches:
            for role in INPUTS:
                rows = stretch[role].rows
                columns = _keys(rows) + ([] if role == "features" else [rows["label"].to_pylist()])
                marks = ", ".join("?" * len(columns))
                db.executemany(f"INSERT INTO {role} VALUES ({marks})", zip(*columns, strict=True))
        db.execute("CREATE INDEX identity ON features (id, stream, timestamp)")
        for role, delay in (("labels", "l.timestamp - e.timestamp"), ("answers", "NULL")):
            for which, same in (("l.stream != ''", "stream = l.stream"), ("l.stream = ''", "1")):
                db.execute(MATCH.format(role=role, delay=delay, which=which, same_stream=same))

        self.delays = Delays.in_time()
        found = db.execute("SELECT delay FROM truth WHERE delay NOT NULL")
        while delays := found.fetchmany(10_000):
            self.delays.add(np.array(delays).ravel())
        [[self._complete_until]] = db.execute(COMPLETE_UNTIL)

    def with_silence(self, events: pa.RecordBatch, silence: str) -> pa.Array:
        """The last events are left out, since their labels may have come after the recording."""
        is_complete = events["timestamp"].to_numpy() <= self._complete_until
        return pc.if_else(is_complete, self.of(events).fill_null(silence), None)

    def of(self, events: pa.RecordBatch, with_answers: bool = False) -> pa.Array:
        """Each event's label, or null. Answers are a biased sample, so they are left out."""
        labels: list[str | None] = [None] * len(events)
        keys = zip(range(len(events)), *_keys(events), strict=True)
        for some in batched(keys, LOOK_UP_ROWS, strict=False):
            query = LOOK_UP.format(rows=", ".join(["(?, ?, ?, ?)"] * len(some)))
            for place, label in self._db.execute(query, (*chain(*some), with_answers)):
                labels[place] = label
        return pa.array(labels, pa.string())

    def close(self) -> None:
        self._db.close()


def _keys(rows: pa.RecordBatch) -> list[list[str | int]]:
    columns = rows["id"], rows["stream"].fill_null(""), rows["timestamp"]
    return [column.to_numpy(zero_copy_only=False).tolist() for column in columns]

"""Intake: decodes and checks input records, and says how far each source has come."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import learners
from learners import Array
from pipeline.limits import MAX_RECORD_BYTES
from pipeline.records import formats
from pipeline.records.mapped import without_filtered
from pipeline.records.raw import Unread
from pipeline.settings import INPUTS, Settings, kind_of
from pipeline.stages import batch as batches
from pipeline.stages import controls, packing
from pipeline.stages.batch import ANSWER, EVENT, LABEL, MAX_AHEAD, NEVER, Batch, Output
from pipeline.stages.dead_letters import dead_letter
from pipeline.stages.intake.checks import faults
from pipeline.stages.layouts import Layouts
from schemas import Record

KINDS = {"features": EVENT, "labels": LABEL, "answers": ANSWER}

type Letters = dict[tuple[str, int, int], dict[str, Any]]
"""By topic, partition and offset, since features and labels may both refuse one record."""


@dataclass
class Source:
    """One partition of an input topic."""

    role: str
    partition: int
    watermark: int = NEVER
    recent: list[int] = field(default_factory=lambda: [NEVER, NEVER])
    counts: dict[str, int] = field(default_factory=dict)

    def advance(self, times: Array, wall: int) -> None:
        """The watermark is the latest time that three records in a row have reached.

        So one or two stamps far ahead cannot flush the window. If more are ahead of the wall
        clock, the watermark comes back to it when they stop.
        """
        if not len(times):
            return
        times = np.concatenate((self.recent, times))
        reached = batches.reached(times)
        self.watermark = int(reached.max(initial=min(self.watermark, wall)))
        self.recent = times[-2:].tolist()

    def count(self, **more: int) -> None:
        self.counts = dict(Counter(self.counts) + Counter(more))

    def metric(self) -> dict[str, Any]:
        names = {"good": (kind := kind_of(self.role)), "filtered": f"{kind}_filtered"}
        values = {names.get(name, name): n for name, n in self.counts.items()}
        if kind == "labels" and (refused := values.get("dead_letters")):
            values["labels_unread"] = refused
        name = f"{self.role}/{self.partition}"
        return {"source": "intake", "name": name, "values": values, "classes": {}}


class Read(NamedTuple):
    """What one fetch found in a source, which may be nothing."""

    source: Source
    records: Sequence[Any]
    """Each is a `RawRecord` or `Unread`."""
    caught_up: bool
    """Whether nothing is left in Kafka behind these records."""
    decoded: pa.RecordBatch | None = None
    """In place of `records`: our own feature or label records, from a table."""


class Intake:
    """Turns reads of any of the sources into `arrivals`. Its only state is in the sources."""

    def __init__(self, settings: Settings, partitions: Mapping[str, int]) -> None:
        self._settings = settings
        name = settings.features.text_model
        self._embed = learners.open_text_model(name) if name else None
        settings.refuse_if_unmapped()
        self._readers = {role: formats.reader(settings, role) for role in settings.roles(*INPUTS)}
        self._layouts = Layouts(settings)
        timed = settings.roles("features", "labels")
        self._partitions = {role: partitions[role] for role in timed if role in partitions}
        features = {settings.topic(role): role for role in settings.roles("features")}
        self._twins = {
            r: features[t] for r in timed if features.get(t := settings.topic(r), r) != r
        }
        """For labels that share a topic with features, the role of those."""

    def process(self, reads: Sequence[Read], wall: int) -> Output:
        timed = [read for read in reads if read.source.role in self._partitions]
        before = [_report(read.source, caught_up=False) for read in timed]
        dead_letters: Letters = {}
        inputs = [read for read in reads if read.source.role in self._readers]
        rows = batches.concat([self._admit(read, wall, dead_letters) for read in inputs])
        self._keep_up([read.source for read in timed])
        after = [_report(read.source, read.caught_up) for read in timed]

        # Until the last piece the sources are behind, so the join waits for all of the pieces.
        *early, last = batches.pieces(batches.sort_by(rows, rows["timestamp"].to_numpy()))
        header = {"wall": wall, "partitions": self._partitions}
        output = Output([Batch(header | {"sources": before}, piece) for piece in early])
        output.arrivals.append(Batch(header | {"sources": after}, last))
        for read in reads:
            if read.source.role not in self._readers:
                output.arrivals += self._controls(read, wall, dead_letters)
        if dead_letters:
            output.records.append(("dead_letters", Record.DEAD_LETTER.batch(dead_letters.values())))
        return output

    def _keep_up(self, sources: Sequence[Source]) -> None:
        """Labels among events have been read as far as those, however few they are."""
        marks = {(source.role, source.partition): source.watermark for source in sources}
        for source in sources:
            twin = self._twins.get(source.role, ""), source.partition
            source.watermark = max(source.watermark, marks.get(twin, NEVER))

    def _controls(self, read: Read, wall: int, dead_letters: Letters) -> Iterator[Batch]:
        for record in read.records:
            try:
                entry = controls.read(value := record.value or b"")
            except ValueError as error:
                where = self._settings.topic("control"), read.source.partition, record.offset
                dead_letters[where] = dead_letter(*where, wall, str(error), value)
                read.source.count(dead_letters=1)
                continue
            if isinstance(entry, controls.Control):
                yield Batch({"control": entry.model_dump_json(), "offset": record.offset})

    def _admit(self, read: Read, wall: int, dead_letters: Letters) -> pa.RecordBatch:
        source, refused = read.source, dict[int, str]()
        if read.decoded is not None:
            good = read.decoded
            offsets = (
                np.arange(len(good))
                + source.counts.get("good", 0)
                + source.counts.get("dead_letters", 0)
            )
        elif read.records:
            good, offsets = self._decode(read, refused)
        else:
            return batches.NO_ROWS
        if broken := faults(good, source.watermark, wall):
            refused |= {int(offsets[index]): cause for index, cause in broken.items()}
            sound = np.delete(np.arange(len(good)), list(broken))
            good, offsets = good.take(sound), offsets[sound]
        letters = len(dead_letters)
        if refused:
            values = {record.offset: record.value for record in read.records}
            for offset, cause in sorted(refused.items()):
                where = self._settings.topic(source.role), source.partition, offset
                letter = dead_letter(*where, wall, cause, values.get(offset) or b"")
                dead_letters.setdefault(where, letter)
        source.advance(times := good["timestamp"].to_numpy(), wall)
        ahead = int((times > wall + MAX_AHEAD).sum())
        source.count(good=len(good), dead_letters=len(dead_letters) - letters, ahead_of_clock=ahead)

        columns = dict(zip(good.schema.names, good.columns, strict=True))
        if (kind := kind_of(source.role)) == "features":
            columns["features"] = self._layouts.stored(packing.pack(good, self._embed))
        return batches.make_rows(
            len(good),
            kind=KINDS[kind],
            partition=batches.home(source.role, source.partition),
            offset=offsets,
            **columns,
        )

    def _decode(self, read: Read, refused: dict[int, str]) -> tuple[pa.RecordBatch, Array]:
        """The records that decode, with their offsets. The others go into `refused`."""
        records = [
            r for r in read.records if (v := r.value) is not None and len(v) <= MAX_RECORD_BYTES
        ]
        if left_out := len(read.records) - len(records):
            oversize = [r.offset for r in read.records if len(r.value or b"") > MAX_RECORD_BYTES]
            cause = f"the record is over the limit of {MAX_RECORD_BYTES:,} bytes"
            refused |= dict.fromkeys(oversize, cause)
            refused |= {r.offset: r.cause for r in read.records if isinstance(r, Unread)}
            if read.source.role not in self._twins:
                read.source.count(tombstones=left_out - len(refused))
        good, errors = self._readers[read.source.role](records)
        causes = without_filtered(errors)
        refused |= {records[index].offset: cause for index, cause in causes.items()}
        if filtered := len(errors) - len(causes):
            read.source.count(filtered=filtered)
        offsets = np.array([r.offset for r in records], np.int64)
        return good, np.delete(offsets, list(errors)) if errors else offsets


def _report(source: Source, caught_up: bool) -> list[Any]:
    return [source.role, source.partition, source.watermark, caught_up]

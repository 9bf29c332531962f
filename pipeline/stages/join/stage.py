"""Join: orders arrivals by event time, gives each label its event, and routes both to a model."""

from collections import Counter
from collections.abc import Sequence
from itertools import batched, chain, groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import Array
from pipeline.records import formats
from pipeline.settings import SECOND, Settings
from pipeline.stages import batch as batches
from pipeline.stages import controls, packing
from pipeline.stages.batch import (
    ANSWER,
    ASKED,
    CLOSED,
    EVENT,
    FOREVER,
    LABEL,
    NEVER,
    Batch,
    Output,
)
from pipeline.stages.controls import Piece
from pipeline.stages.dead_letters import dead_letter
from pipeline.stages.intake import KINDS
from pipeline.stages.join import matching
from pipeline.stages.join.clock import Clock, EarlierClock
from pipeline.stages.join.deferral import Deferral
from pipeline.stages.join.forgetting import Forgotten
from pipeline.stages.join.sequencer import Sequencer
from pipeline.stages.join.streams import Streams
from pipeline.stages.join.window import Window
from pipeline.stages.store import Store
from schemas import Record

TICK = 30 * SECOND  # the longest that the learn stage goes without hearing the wall time
STEP_OUTPUT_BYTES, STEP_MODELS = 4_000_000, 1024
CONTROL_MODELS = 32  # in one step; each may have its snapshots rewritten
NEAR_EDGE = 0.8  # of the window
ROLES = {kind: role for role, kind in KINDS.items()}
SEVERAL = "it names no stream, and events of several streams have its id"
COUNTED = {
    matching.REPEATED: "repeated_events",
    matching.EARLY: "labels_early",
    matching.PAIRED: "labels_paired",
    matching.LATE: "labels_late",
    matching.DUPLICATE: "labels_duplicate",
    matching.CONFLICT: "labels_conflicting",
    matching.CORRECTED: "labels_corrected",
}


class Join:
    """There is one, so every model sees its events and labels in one order."""

    def __init__(self, store: Store, settings: Settings, partitions: int) -> None:
        """`partitions` is how many the samples log has."""
        self._store, self._settings = store, settings
        clock, self._widest = store.get_json("clock", {}), store.get_json("widest", 0)
        """The most bytes that a batch's events have had on average, which labels gain."""
        # A replay must decide as the first run did, so today's rules wait for a checkpoint.
        is_earlier = bool(clock) and store.get("widest") is None
        self._clock = (EarlierClock if is_earlier else Clock)(**clock)
        self._sequencer = Sequencer(store)
        self._streams = Streams(store, settings, partitions)
        self._window = Window(store, settings.join.window, settings.join.grace)
        self._window.corrects = self._streams.spells = store.get_json("corrects", not clock)
        self._deferral = Deferral(store, settings, self._window, self._streams)
        self._asked: dict[str, list[str | None]] = store.get_json("asked", {})
        """The streams that take an answer for each id."""
        self._next_tick: int = store.get_json("tick", NEVER)
        self._counts = Counter[str](store.get_json("counts", {}))
        self._dead_letters: list[dict[str, Any]] = []

    def process(self, batch: Batch, journal: Sequence[Any] | None = None) -> Output:
        if "control" in batch.header:
            return Output(samples=self._control(batch.header))
        clock, window, output = self._clock, self._window, Output()
        clock.hear(batch.header, has_events=EVENT in batch.rows["kind"].to_numpy())
        rows = self._refuse(batch.rows, self._streams.blanks(batch.rows["label"]))
        kinds = rows["kind"].to_numpy()
        header = self._header

        answers = self._route_answers(batches.select(rows, kinds >= ANSWER))
        samples = batches.concat([answers, self._match(self._sequence(rows, kinds))])
        passed = clock.passed(self._settings.join.max_label_lag)
        window.advance(min(passed, self._sequencer.earliest))
        now = min(clock.now, self._sequencer.earliest)
        samples, silent = self._deferral.settle(samples, now, self._widest)
        self._counts["events_silent"] += silent
        output.samples = self._deal(samples, header)
        if self._sequencer.more or window.has_closed:
            output.arrivals.append(Batch())  # a nudge, to release the rest in a step of its own
        if self._dead_letters:
            output.records.append(("dead_letters", Record.DEAD_LETTER.batch(self._dead_letters)))
            self._dead_letters = []
        return output

    def checkpoint(self) -> None:
        for part in (self._sequencer, self._streams, self._window, self._deferral):
            part.checkpoint()
        self._window.corrects = self._streams.spells = True
        self._store.put_json("corrects", True)
        self._clock = Clock(**vars(self._clock))
        self._store.put_json("clock", vars(self._clock))
        self._store.put_json("widest", self._widest)
        self._store.put_json("asked", self._asked)
        self._store.put_json("tick", self._next_tick)
        self._store.put_json("counts", self._counts)

    def metrics(self, most: int | None = None) -> list[dict[str, Any]]:
        values = {**self._counts, "streams": len(self._streams), "held": len(self._window)}
        return [{"source": "join", "name": None, "values": values, "classes": {}}]

    @property
    def _is_earlier(self) -> bool:
        return isinstance(self._clock, EarlierClock)

    @property
    def _header(self) -> dict[str, Any]:
        window, wall = self._window, self._clock.wall
        return {"wall": wall, "time": window.time, "expired_before": window.settled_before}

    def _control(self, header: dict[str, Any]) -> list[tuple[int, Batch]]:
        """Deals a control to the partitions of its streams, or to all, a few streams at a time."""
        control, untagged = controls.control_in(header), list[int]()
        homes = self._streams.by_partition(control.streams)
        shares = [
            (partition, list(some))
            for partition, names in homes.items()
            for some in batched(names, CONTROL_MODELS, strict=False)
        ]
        idle = [partition for partition, names in homes.items() if not names]
        shares += [(n, []) for n in (idle if control.streams is None else idle[: not shares])]
        if isinstance(control, controls.Forget):
            forgotten = Forgotten(control)
            self._sequencer.forget(forgotten.among_rows)
            untagged = self._window.forget(forgotten.among_entries)
            if control.ids is None:
                untagged = []
                for name in chain.from_iterable(homes.values()):
                    self._streams.forget(name)
        header = self._header | header
        return [
            (partition, Batch(header | {"piece": Piece(names, number, len(shares), untagged)}))
            for number, (partition, names) in enumerate(shares)
        ]

    def _sequence(self, rows: pa.RecordBatch, kinds: Array) -> pa.RecordBatch:
        """Queues the new events and labels, and returns the rows whose turn has come."""
        clock, sequencer = self._clock, self._sequencer
        labels_until = FOREVER if clock.idle else clock.feature_time
        if len(events := batches.select(rows, kinds == EVENT)):
            if not self._is_earlier:
                self._widest = max(self._widest, events["features"].nbytes // len(events))
            sequencer.push(events, EVENT)
            sequencer.push(self._window.wake(events), LABEL, self._widest)
            labels_until = int(events["timestamp"].to_numpy().max(initial=labels_until))
        sequencer.push(batches.select(rows, kinds == LABEL), LABEL, self._widest)
        return sequencer.release(clock.horizon, min(clock.horizon, labels_until))

    def _match(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        if len(at := np.flatnonzero(rows["kind"].to_numpy() == EVENT)):
            idle_before = NEVER if self._is_earlier else self._window.expired_before
            now = min(max(self._clock.feature_time, self._window.time), self._clock.wall)
            streams, widths = rows["stream"].take(at), batches.widths(rows)[at]
            unfit = self._streams.admit_events(streams, widths, now, idle_before)
            rows = self._refuse(rows, {int(at[index]): cause for index, cause in unfit.items()})
        if not len(rows):
            return rows
        numbers = self._streams.numbers(rows["stream"])
        outcomes, samples, events = self._window.match(rows, numbers, self._clock.wall)
        tally = np.bincount(outcomes, minlength=matching.AMBIGUOUS + 1).tolist()
        self._counts.update({name: tally[outcome] for outcome, name in COUNTED.items()})
        self._counts["labels_conflicting"] += tally[matching.CORRECTED]
        met = np.flatnonzero((outcomes == matching.JOINED) | (outcomes == matching.PAIRED))
        strays = np.count_nonzero(outcomes[met[-1] if len(met) else 0 :] == matching.EARLY)
        self._counts["stray_run"] = int(strays) + self._counts["stray_run"] * (not len(met))
        ambiguous = np.flatnonzero(outcomes == matching.AMBIGUOUS).tolist()
        self._refuse(rows, dict.fromkeys(ambiguous, SEVERAL))
        if not tally[matching.JOINED] + tally[matching.PAIRED] + tally[matching.CORRECTED]:
            return samples
        return self._teach(samples, events, batches.select(rows, outcomes == matching.CONFLICT))

    def _teach(
        self, samples: pa.RecordBatch, events: Array, losers: pa.RecordBatch
    ) -> pa.RecordBatch:
        """The samples less the labels that are refused or deferred, with retractions added."""
        numbers = np.ascontiguousarray(events["stream"])
        samples = batches.replace(samples, stream=self._streams.names(numbers))
        samples, refused = self._streams.admit_labels(samples, numbers)
        if indexes := list(refused):
            corrections = int(np.count_nonzero(events["label"][indexes]))
            self._counts.subtract(["labels_conflicting", "labels_corrected"] * corrections)
            self._window.undo(samples, events, refused)
            to_refused = pc.is_in(losers["id"], samples["id"].take(indexes))
            self._sequencer.push(losers.filter(to_refused), LABEL)
            samples, events = self._refuse(samples, refused), np.delete(events, indexes)

        is_label = samples["kind"].to_numpy() == LABEL
        corrects = is_label & (events["label"] != 0)
        delays = samples["timestamp"].to_numpy() - events["time"]
        names, codes = batches.distinct(samples["label"])
        self._deferral.provisional.hear(
            names, codes[is_label], corrects[is_label], delays[is_label]
        )
        delays = delays[is_label & ~corrects]
        near_edge = int((delays > NEAR_EDGE * self._settings.join.window).sum())
        self._counts.update(labels_joined=len(delays), labels_near_edge=near_edge)
        wanted = ~(is_label & self._window.waiting(events))
        if not len(at := np.flatnonzero(corrects & wanted)):
            return batches.select(samples, wanted)

        before = self._streams.classes(events["stream"][at], events["label"][at])
        differs = pc.not_equal(before, samples["label"].take(at)).fill_null(False)
        wanted[at] = differs.to_numpy(zero_copy_only=False)
        kept = np.flatnonzero(wanted)
        return batches.with_retractions(samples, kept, at[wanted[at]], before.filter(differs))

    def _route_answers(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Notes which queries take answers, and returns their answers, each with its stream."""
        if not len(rows):
            return rows
        answers = []
        for row in rows.to_pylist():
            asking = [name for name in self._asked.pop(row["id"], ()) if name in self._streams]
            others = [stream for stream in asking if stream != row["stream"]]
            if row["kind"] in (ASKED, CLOSED):
                asking = [*others, row["stream"]] if row["kind"] == ASKED else others
            elif row["stream"] is None and len(asking) > 1:
                self._refuse(batches.rows_of([row]), {0: SEVERAL})
            elif row["stream"] is None and asking:
                answers.append(row | {"stream": asking[0]})
            elif row["stream"] in asking:
                answers.append(row)
            else:
                self._counts["answers_unasked"] += 1
            if asking:
                self._asked[row["id"]] = asking
        if not len(rows := batches.rows_of(answers)):
            return rows
        numbers = self._streams.numbers(rows["stream"])
        return self._refuse(*self._streams.admit_labels(rows, numbers))

    def _deal(self, samples: pa.RecordBatch, header: dict[str, Any]) -> list[tuple[int, Batch]]:
        """Sends samples to their streams' partitions, and now and then the time to all of them."""
        shares: dict[int, pa.RecordBatch] = {}
        if not self._next_tick - TICK <= self._clock.wall < self._next_tick:
            self._next_tick = self._clock.wall + min(TICK, self._settings.queries.expiry // 2)
            shares = dict.fromkeys(self._streams.homes, batches.NO_ROWS)
        if len(samples):
            homes = self._streams.partitions(samples["stream"])
            samples = batches.sort_by(samples, homes)
            shares |= {home: samples[a:b] for home, a, b in batches.groups(np.sort(homes))}
        return [
            (partition, Batch(header, piece))
            for partition, rows in shares.items()
            for piece in batches.pieces(rows, self._most_rows(rows))
        ]

    def _most_rows(self, samples: pa.RecordBatch) -> int:
        """For one step of the learn stage, which must end soon and with little output."""
        most = STEP_OUTPUT_BYTES // self._streams.probabilities_bytes
        if len(samples) > STEP_MODELS and len(samples["stream"].unique()) > STEP_MODELS:
            return min(most, STEP_MODELS)
        return most

    def _refuse(self, rows: pa.RecordBatch, causes: dict[int, str]) -> pa.RecordBatch:
        """Sends some rows to the dead letters, encoded again, and returns the others."""
        if not causes:
            return rows
        refused = rows.take(list(causes)).to_pylist()
        for row, cause in zip(refused, causes.values(), strict=True):
            row.update(packing.unpack(row["features"] or b""), cause=cause)
        for kind, same in groupby(refused, itemgetter("kind")):
            role, found = ROLES[kind], list(same)
            codec = formats.codec(self._settings, role)
            for row, value in zip(found, codec.encode(codec.record.batch(found)), strict=True):
                own, partition = batches.from_home(role, row["partition"])
                own = own if own in self._settings.roles(role) else role  # it may have been dropped
                where = self._settings.topic(own), partition, row["offset"]
                self._dead_letters.append(
                    dead_letter(*where, self._clock.wall, row["cause"], value)
                )
            self._counts[f"{role}_refused"] += len(found)
        return rows.take(np.delete(np.arange(len(rows)), list(causes)))

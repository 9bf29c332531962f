"""Everything around the pipeline in the demo: producers, an annotator and a scorekeeper."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any

import numpy as np
import pyarrow as pa

from learners import Spellings
from pipeline.clock import now_ms
from pipeline.kafka import clients
from pipeline.kafka.group import Group
from pipeline.records import formats
from pipeline.records.mapped import event_columns
from pipeline.settings import DAY
from pipeline.simulation.annotator import Annotator
from pipeline.tables import Chunk
from schemas import Record, as_dicts

WATCHED = ("predictions", "queries", "dead_letters", "metrics")
MAX_IN_FLIGHT = 4000  # events; more would only make the annotator's answers later
MAX_IN_FLIGHT_BYTES = 1_500_000  # the embedded broker drops all but a partition's last 5 MiB


@dataclass
class Tally:
    events: int = 0
    predictions: int = 0
    labels: int = 0
    labels_joined: int = 0
    queries: int = 0
    answers: int = 0
    dead_letters: int = 0
    outcomes: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    """How often each true class got each guess."""

    @property
    def accuracy(self) -> float:
        """Over every prediction whose true class is known; abstaining counts as wrong."""
        right = sum(count for (truth, guess), count in self.outcomes.items() if truth == guess)
        return right / max(self.outcomes.total(), 1)

    @property
    def rare_class(self) -> dict[str, Any] | None:
        """How well the class with the fewest events is found."""
        truths, guesses = Counter[str](), Counter[str | None]()
        for (truth, guess), count in self.outcomes.items():
            truths[truth] += count
            guesses[guess] += count
        if len(truths) < 2:
            return None
        name, events = truths.most_common()[-1]
        found = self.outcomes[name, name]
        shares = {"recall": found / events, "precision": found / max(guesses[name], 1)}
        return {"name": name, "events": events} | shares


class World:
    """Event n happens at millisecond n, so a label that is 100 ms late is 100 events late."""

    def __init__(self, group: Group, labelled: float, delay: int, seed: int) -> None:
        settings = self._settings = group.settings
        self._labelled, self._delay, self._rng = labelled, delay, np.random.default_rng(seed)
        self._producer = clients.producer(settings)
        self._roles = {settings.topic(role): role for role in WATCHED}
        watched = [p for topic in self._roles for p in clients.partitions(group.admin, topic)]
        self._news = clients.follow(settings, dict.fromkeys(watched, 0))
        self._start = now_ms() - 30 * DAY  # it runs faster than the clock, and must stay behind
        self._truths: list[str | None] = []
        self._coming: list[tuple[int, int]] = []  # a heap of labels, as (when, of which event)
        self._annotator, self._spellings = Annotator(), Spellings(settings.labels.declared)
        self._refused = Counter[str]()
        self.tally = Tally()
        self.first_refusal: str | None = None

    def play(self, chunks: Iterable[Chunk]) -> Iterator[None]:
        """Sends the stream no faster than it is predicted. Yields often, until all is settled."""
        for chunk in chunks:
            room = min(MAX_IN_FLIGHT, MAX_IN_FLIGHT_BYTES // (_row_bytes(chunk) + 100))
            step = max(room // 3, 1)
            for start in range(0, len(chunk), step):
                while self._unpredicted + step > room:
                    self._watch()
                    yield
                self._send(chunk[start : start + step])
        self._send_labels(until=float("inf"))
        tally, labels = self.tally, self._settings.topic("labels")
        while self._unpredicted or tally.labels_joined + self._refused[labels] < tally.labels:
            self._watch()
            yield

    @property
    def _unpredicted(self) -> int:
        refused = self._refused[self._settings.topic("features")]
        return self.tally.events - self.tally.predictions - refused

    def _send(self, chunk: Chunk) -> None:
        numbers = np.arange(len(chunk)) + self.tally.events
        self.tally.events += len(chunk)
        silence = self._settings.labels.silence
        truths = [None] * len(chunk) if chunk.labels is None else chunk.labels.to_pylist()
        self._truths += [self._spellings.add(truth) if truth else silence for truth in truths]
        lucky = numbers[self._rng.random(len(chunk)) < self._labelled]
        delays = np.rint(self._rng.uniform(0.8, 1.2, len(lucky)) * self._delay).astype(int)
        for number, delay in zip(lucky.tolist(), delays.tolist(), strict=True):
            if self._truths[number] not in (None, silence):
                heappush(self._coming, (number + delay, number))
        self._send_labels(until=self.tally.events)
        keys = {"id": numbers.astype(str), "timestamp": numbers + self._start}
        self._produce("features", Record.FEATURE.columns(**keys, **event_columns(chunk.events)))

    def _send_labels(self, until: float) -> None:
        labels = []
        while self._coming and self._coming[0][0] < until:
            labels.append(self._label(*heappop(self._coming)))
        self.tally.labels += len(labels)
        self._produce("labels", Record.LABEL.batch(labels))

    def _label(self, when: int, number: int) -> dict[str, Any]:
        return {"id": str(number), "timestamp": self._start + when, "label": self._truths[number]}

    def _produce(self, role: str, records: pa.RecordBatch) -> None:
        topic = self._settings.topic(role)
        for value in formats.codec(self._settings, role).encode(records):
            self._producer.produce(topic, value, partition=0)
        self._producer.flush()

    def _watch(self) -> None:
        values: dict[str, list[bytes]] = {}
        for message in next(self._news):
            values.setdefault(self._roles[message.topic() or ""], []).append(message.value() or b"")
        for role, found in values.items():
            getattr(self, f"_on_{role}")(formats.codec(self._settings, role).decode(found).batch)

    def _on_predictions(self, predictions: pa.RecordBatch) -> None:
        self.tally.predictions += len(predictions)
        ids, guesses = predictions["id"].to_pylist(), predictions["label"].to_pylist()
        for id_, guess in zip(ids, guesses, strict=True):
            if (truth := self._truths[int(id_)]) is not None:
                self.tally.outcomes[truth, guess] += 1

    def _on_queries(self, queries: pa.RecordBatch) -> None:
        now = self._start + self.tally.events
        truths = [self._truths[int(id_)] for id_ in queries["id"].to_pylist()]
        self._annotator.ask(queries, pa.array(truths, pa.string()), now)
        answers = self._annotator.answers(now)
        self._produce("answers", answers)
        self.tally.queries += len(queries)
        self.tally.answers += len(answers)

    def _on_dead_letters(self, dead_letters: pa.RecordBatch) -> None:
        self.tally.dead_letters += len(dead_letters)
        self._refused.update(dead_letters["topic"].to_pylist())
        self.first_refusal = self.first_refusal or dead_letters["cause"][0].as_py()

    def _on_metrics(self, metrics: pa.RecordBatch) -> None:
        for metric in as_dicts(metrics):
            if metric["source"] == "join":
                self.tally.labels_joined = int(metric["values"].get("labels_joined", 0))


def _row_bytes(chunk: Chunk) -> int:
    """Twice the mean of the named values, since a run of rows may be longer than most."""
    named: int = 0 if chunk.named is None else 2 * chunk.named.nbytes // len(chunk)
    return chunk.X[:1].nbytes + named

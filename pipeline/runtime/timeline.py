"""What a worker writes down for the charts of the last hour, day and week.

Each span is a ring of keys in the compacted metrics topic, so that it outlasts restarts and never
grows. A record holds one worker's means over one step of time.
"""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pipeline.settings import DAY, HOUR, MINUTE, SECOND

SOURCE = "timeline"
SPANS = {"hour": (HOUR, MINUTE), "day": (DAY, 15 * MINUTE), "week": (7 * DAY, 2 * HOUR)}
WRITES_A_STEP, LONGEST_UNWRITTEN = 12, MINUTE
MOST_BYTES = 50_000  # of one record's streams and marks
RATE_SPAN, SLOW_SPAN, FEW_EVENTS = 10 * SECOND, 5 * MINUTE, 10

type Metric = dict[str, Any]


class Rate:
    """Events a second, over a span that stretches until it holds a few of them."""

    def __init__(self) -> None:
        self._counts: dict[str, float] = {}
        self._totals: deque[tuple[int, float]] = deque()

    def hear(self, sources: Mapping[str, float], now: int) -> float:
        """Takes the count of each of the worker's sources. One that is new has not grown."""
        grown = sum(max(n - self._counts.get(name, n), 0) for name, n in sources.items())
        total = grown + (self._totals[-1][1] if self._totals else 0)
        self._counts = dict(sources)
        self._totals.append((now, total))
        while self._totals[0][0] < now - SLOW_SPAN:
            self._totals.popleft()
        later = now
        for time, then in reversed(self._totals):
            if now - time >= RATE_SPAN and total - then >= FEW_EVENTS:
                break
            later = time
        # If the span had to stretch to reach a rush, that rush is over.
        events = total - then if now - later < RATE_SPAN else min(total - then, FEW_EVENTS)
        return events * SECOND / max(now - time, SECOND)


@dataclass
class _Step:
    start: int
    written_at: int = 0
    sums: dict[str, float] = field(default_factory=dict)
    samples: Counter[str] = field(default_factory=Counter)
    marks: dict[str, float] = field(default_factory=dict)

    def values(self) -> dict[str, float]:
        """If not all streams fit, those with the lowest accuracy do."""
        means = {name: total / self.samples[name] for name, total in self.sums.items()}
        kept = {name: means.pop(name) for name in list(means) if "/" not in name}
        room = MOST_BYTES
        marks = sorted(self.marks.items(), key=lambda mark: not mark[0].startswith("rollback/"))
        for name, value in [*marks[:200], *sorted(means.items(), key=lambda pair: pair[1])]:
            if (room := room - len(name.encode()) - 12) > 0:
                kept[name] = value
        return kept | {"start": self.start}


class Timeline:
    def __init__(self, worker: str) -> None:
        # A worker that takes over in the middle of a step must not overwrite the last one's part.
        self._turn = worker[-1:]
        self._steps: dict[str, _Step] = {}
        self._drifts: dict[str, float] = {}
        self._heard_at = 0

    def add(
        self, metrics: Sequence[Metric], own: Mapping[str, float], lead: str, now: int, final: bool
    ) -> list[Metric]:
        """The records that are due. `lead` names a partition that only this worker has."""
        sample, marks = self._sample(metrics, now)
        sample |= {
            n: own[n]
            for n in ("events_per_second", "lag_features", "latency_median_ms")
            if n in own
        }
        due = []
        for span, (_, size) in SPANS.items():
            step = self._steps.get(span)
            if step is None or step.start != now - now % size:
                due += [(span, step)] if step else []
                step = self._steps[span] = _Step(now - now % size)
            for name, value in sample.items():
                step.sums[name] = step.sums.get(name, 0) + value
            step.samples.update(sample.keys())
            step.marks |= marks
            patience = min(size // WRITES_A_STEP, LONGEST_UNWRITTEN)
            is_urgent = final or any(name.startswith("rollback/") for name in marks)
            if is_urgent or now >= step.written_at + patience:
                step.written_at = now
                due.append((span, step))
        return list(self._records(due, lead))

    def _records(self, steps: list[tuple[str, _Step]], lead: str) -> Iterator[Metric]:
        for span, step in steps:
            length, size = SPANS[span]
            name = f"{span}/{step.start % length // size}/{self._turn}/{lead}"
            yield {"source": SOURCE, "name": name, "values": step.values(), "classes": {}}

    def _sample(
        self, metrics: Sequence[Metric], now: int
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Accuracy is sampled only where labels have come, so that a gap in them shows as one."""
        sample, marks = dict[str, float](), dict[str, float]()
        # Some times are those at which intake read a record, which is a little before we hear.
        since, self._heard_at = (self._heard_at or now) - RATE_SPAN, now
        for metric in (m for m in metrics if m["source"] == "learn" and m["values"]):
            values, stream = metric["values"], metric["name"] or ""
            if values.get("scored_at", 0) >= since and values.get("lately_scored", 0) >= 1:
                sample[f"accuracy/{stream}"] = values["lately_right"] / values["lately_scored"]
                for name in ("recent_right", "recent_scored"):
                    sample[name] = sample.get(name, 0) + values[name]
            for kind in ("snapshot", "rollback"):
                if values.get(f"{kind}_at", 0) >= since:
                    marks[f"{kind}/{stream}"] = values[f"{kind}_at"]
            drifts = values.get("model_drifts", 0)
            if drifts > self._drifts.get(stream, drifts):
                marks[f"drift/{stream}"] = now
            self._drifts[stream] = drifts
        return sample, marks

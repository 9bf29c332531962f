"""The last hour, day and week, from what the workers have written down."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache, partial
from statistics import mean
from typing import Any, NamedTuple

from pipeline.kafka.feed import Item
from pipeline.runtime.timeline import SOURCE, SPANS
from pipeline.web.monitor.history import share
from schemas import Codec, as_dicts

PREFIX = f"{SOURCE}/".encode()
MARKS = ("rollback", "drift", "snapshot")


class Step(NamedTuple):
    """One worker's part of a step."""

    lead: str
    """The partition that the worker went by."""
    values: dict[str, float]
    marks: list[tuple[str, str, float]]
    """Each with its kind, its stream and its time."""


class Past:
    """One thread may `hear` while another asks."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._held: dict[bytes, Callable[[], list[Step]]] = {}
        """Each key's last record, which is decoded only once it is asked for."""

    def hear(self, items: list[Item]) -> list[Item]:
        """Keeps those that are the timeline's, and returns the others."""
        ours = {key: value for _, key, _, value in items if key and key.startswith(PREFIX)}
        self._held |= {key: cache(partial(self._decode, value)) for key, value in ours.items()}
        return [item for item in items if item.key not in ours]

    def curves(self, span: str, now: int, streams: Collection[str | None] = ()) -> dict[str, Any]:
        """A value, or None, for each step of the span."""
        length, size = SPANS[span]
        times = list(range(now - now % size - length + size, now + 1, size))
        steps = self._steps(span)
        workers = [list(steps.get(time, {}).values()) for time in times]

        def curve(name: str, combine: Any = sum) -> list[float | None]:
            """A worker's place may have been held by several in turn."""
            found = (
                [[s.values[name] for s in turns if name in s.values] for turns in step]
                for step in workers
            )
            return [combine(map(mean, filter(None, own))) if any(own) else None for own in found]

        pairs = zip(curve("recent_right"), curve("recent_scored"), strict=True)
        marks: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)
        for time, step in zip(times, workers, strict=True):
            for kind, stream, at in (mark for turns in step for own in turns for mark in own.marks):
                marks[time, kind][stream] = at
        return {
            "span": span,
            "time": times,
            "accuracy": [share(right or 0, scored or 0) for right, scored in pairs],
            "events_per_second": curve("events_per_second"),
            "lag": curve("lag_features"),
            "latency_ms": curve("latency_median_ms", max),
            "streams": {name or "": curve(f"accuracy/{name or ''}", mean) for name in streams},
            "marks": [
                {"time": min(own.values()), "kind": kind, "models": len(own)}
                | {"streams": [name or "" for name in streams if (name or "") in own]}
                for (_, kind), own in marks.items()
            ],
        }

    def fell_at(self, usual: float, now: int, stream: str | None = None) -> int | None:
        """The end of the last step in which accuracy, a stream's if one is named, was usual."""
        for span, (_, size) in SPANS.items():
            found = self.curves(span, now, [] if stream is None else [stream])
            values = found["accuracy"] if stream is None else found["streams"][stream]
            points = zip(found["time"], values, strict=True)
            if good := [time for time, value in points if value is not None and value >= usual]:
                return int(min(good[-1] + size, now))
        return None

    def _steps(self, span: str) -> dict[int, dict[str, list[Step]]]:
        """By when each began, and by its lead."""
        steps = defaultdict[int, dict[str, list[Step]]](lambda: defaultdict(list))
        for key, decoded in self._held.copy().items():
            for step in decoded() if key.startswith(PREFIX + span.encode()) else ():
                steps[int(step.values["start"])][step.lead].append(step)
        return steps

    def _decode(self, value: bytes) -> list[Step]:
        """Nothing, if it is damaged."""
        steps = []
        for metric in as_dicts(self._codec.decode([value]).batch):
            named = ((*name.partition("/"), at) for name, at in metric["values"].items())
            marks = [(kind, stream, at) for kind, _, stream, at in named if kind in MARKS]
            steps.append(Step(metric["name"].split("/", 3)[3], metric["values"], marks))
        return steps

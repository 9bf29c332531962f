"""The last hour, day and week, from what the workers have written down."""

from collections import defaultdict
from collections.abc import Collection
from statistics import mean
from typing import Any

from pipeline.kafka.feed import Item
from pipeline.runtime.timeline import SOURCE, SPANS
from pipeline.web.monitor.history import share
from schemas import Codec, as_dicts

PREFIX = f"{SOURCE}/".encode()
MARKS = ("rollback", "drift", "snapshot")

type Values = dict[str, float]


class Past:
    """One thread may `hear` while another asks."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._held: dict[bytes | None, bytes | dict[str, Any]] = {}
        """Each key's last record, which is decoded only once it is asked for."""

    def hear(self, items: list[Item]) -> list[Item]:
        """Keeps those that are the timeline's, and returns the others."""
        ours = {item.key: item.value for item in items if (item.key or b"").startswith(PREFIX)}
        self._held.update(ours)
        return [item for item in items if item.key not in ours]

    def curves(self, span: str, now: int, streams: Collection[str | None] = ()) -> dict[str, Any]:
        """A value, or None, for each step of the span."""
        length, size = SPANS[span]
        times = list(range(now - now % size - length + size, now + 1, size))
        steps = self._steps(span)
        workers = [list(steps.get(time, {}).values()) for time in times]

        def curve(name: str, combine: Any = sum) -> list[float | None]:
            """A worker's place may have been held by several in turn."""
            found = ([[v[name] for v in turns if name in v] for turns in step] for step in workers)
            return [combine(map(mean, filter(None, own))) if any(own) else None for own in found]

        pairs = zip(curve("recent_right"), curve("recent_scored"), strict=True)
        marks: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)
        for time, step in zip(times, workers, strict=True):
            for name, at in (pair for turns in step for values in turns for pair in values.items()):
                if (kind := name.partition("/")[0]) in MARKS:
                    marks[time, kind][name.partition("/")[2]] = at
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

    def _steps(self, span: str) -> dict[int, dict[str, list[Values]]]:
        """By when each began, and by the partition that its worker went by."""
        steps = defaultdict[int, dict[str, list[Values]]](lambda: defaultdict(list))
        prefix = PREFIX + span.encode()
        for key, held in list(self._held.items()):
            if not (key or b"").startswith(prefix):
                continue
            decoded = as_dicts(self._codec.decode([held]).batch) if type(held) is bytes else [held]
            for metric in decoded:
                assert isinstance(metric, dict)
                if self._held[key] is held:
                    self._held[key] = metric
                lead = metric["name"].split("/", 3)[3]
                steps[int(metric["values"]["start"])][lead].append(metric["values"])
        return steps

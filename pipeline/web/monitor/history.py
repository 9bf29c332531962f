"""Each source's latest figures, and how they have moved in the last minutes."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pipeline.kafka.feed import Item
from pipeline.settings import MINUTE, SECOND
from pipeline.stages.batch import FOREVER
from schemas import Codec, as_dicts

SPAN = 10 * MINUTE
STEP = 2 * SECOND
MAX_DECODED = 4000  # records for one update; with many models, it looks less far back
MIN_LOOK_BACK = 20 * SECOND
QUIET = 5 * SECOND  # without a record, after which nothing is taken to have happened
WORKER_GONE = 18 * SECOND  # an idle worker reports every 5 s
WORKER_MISSED = 5 * MINUTE  # for which one that fell silent is named

type Metric = dict[str, Any]


class Point(NamedTuple):
    time: int
    grown: Counter[str]
    """How much each figure has grown since the point before."""
    classes: Counter[str]
    """The predictions of each class since then."""
    accuracy: float | None
    lag: float
    latency: float | None
    rate: float


class History:
    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self.latest: dict[tuple[str, str | None], Metric] = {}
        self.points: deque[Point] = deque()
        self.heard_at = 0
        """When the newest record was written."""

    def update(self, items: Sequence[Item], now: int) -> None:
        """Decodes only the last record of each source in each step of time."""
        sources = len({item.key for item in items}) or 1
        steps = min(max(MAX_DECODED // sources, 2), SPAN // STEP)
        step = max(STEP, MIN_LOOK_BACK // steps)
        by_age: dict[int, dict[bytes | None, bytes]] = defaultdict(dict)
        for _, key, timestamp, value in items:
            by_age[min(max(now - timestamp, 0) // step, steps)][key] = value
        for age in sorted(by_age, reverse=True):
            self._add(as_dicts(self._codec.decode(list(by_age[age].values())).batch))
        if self.points and now - QUIET > self.points[-1].time + STEP:
            self._mark(now - QUIET, Counter(), Counter())
        while len(self.points) > 2 and self.points[0].time < now - SPAN:
            self.points.popleft()

    def of(self, source: str) -> list[Metric]:
        return [metric for (kind, _), metric in self.latest.items() if kind == source]

    def workers(self, now: int) -> list[Metric]:
        return self._running(now - WORKER_GONE, FOREVER)

    def silent_workers(self, now: int) -> list[Metric]:
        return self._running(now - WORKER_MISSED, now - WORKER_GONE)

    def _running(self, after: int, until: int) -> list[Metric]:
        """Those that were last heard in this time, and did not say that they were stopping."""
        heard = (worker for worker in self.of("worker") if after < worker["timestamp"] <= until)
        return [worker for worker in heard if "stopped" not in worker["values"]]

    def recent(self, span: int) -> list[Point]:
        """The last points that cover about this long."""
        points: list[Point] = []
        for point in reversed(self.points):
            points.append(point)
            if point.time <= points[0].time - span:
                break
        return points[:-1]

    def _add(self, metrics: list[Metric]) -> None:
        grown, classes = Counter[str](), Counter[str]()
        for metric in metrics:
            key = metric["source"], metric["name"]
            # Compaction may have taken the record before, so a first one shows no growth.
            before, self.latest[key] = self.latest.get(key, metric), metric
            for change, part in ((grown, "values"), (classes, "classes")):
                change.update(metric[part])
                change.subtract(before[part])
            self.heard_at = max(self.heard_at, metric["timestamp"])
        if metrics:
            self._mark(self.heard_at, grown, classes)

    def _mark(self, time: int, grown: Counter[str], classes: Counter[str]) -> None:
        time = max(time, self.points[-1].time) if self.points else time
        workers = self.workers(time)
        scores = total(self.latest.values(), "recent_right", "recent_scored")
        lag = total(workers, "lag_features")["lag_features"]
        accuracy = share(scores["recent_right"], scores["recent_scored"])
        latency = worst(workers, "latency_median_ms")
        rate = total(workers, "events_per_second")["events_per_second"]
        self.points.append(Point(time, grown, classes, accuracy, lag, latency, rate))


def total(metrics: Iterable[Metric], *names: str) -> dict[str, float]:
    """Each of these figures, added up over the sources."""
    values = [metric["values"] for metric in metrics]
    return {name: sum(each.get(name, 0) for each in values) for name in names}


def worst(metrics: Iterable[Metric], name: str) -> float | None:
    return max((m["values"][name] for m in metrics if name in m["values"]), default=None)


def share(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None


def added(counts: Iterable[dict[str, Any]]) -> Counter[str]:
    """Unlike a sum of Counters, this takes linear time."""
    result = Counter[str]()
    for each in counts:
        result.update(each)
    return result

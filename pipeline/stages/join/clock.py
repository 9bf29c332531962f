"""Event time, as the join knows it from what intake reports of each source."""

from dataclasses import dataclass, field
from typing import Any

from pipeline.settings import MINUTE, SECOND, kind_of
from pipeline.stages.batch import FOREVER, NEVER

IDLE = SECOND  # with no event for this long, labels stop waiting for the feature time
STALE = 10 * SECOND  # a source unheard of for this long may have unread records
SKEW = MINUTE  # workers' clocks may differ by this; further back, a clock has been put right


@dataclass
class Clock:
    wall: int = NEVER
    last_event: int = NEVER
    """The wall time at which an event last arrived."""
    expected: list[str] = field(default_factory=list)
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)

    def hear(self, header: dict[str, Any], has_events: bool) -> None:
        self._read(header.get("wall", self.wall))
        if has_events or self.last_event == NEVER:
            self.last_event = self.wall
        for role, partition, watermark, caught_up in header.get("sources", ()):
            self.sources[f"{role}/{partition}"] = {
                "role": kind_of(role),
                "watermark": watermark,
                "fresh_until": self.wall + STALE if caught_up else NEVER,
            }
        if counts := header.get("partitions"):
            self.expected = [f"{role}/{n}" for role, count in counts.items() for n in range(count)]
            self.sources = {
                name: self.sources[name] for name in self.expected if name in self.sources
            }

    @property
    def horizon(self) -> int:
        """Everything in Kafka up to this time has been read, so rows up to it can be ordered."""
        if not self.sources or len(self.sources) < len(self.expected):
            return NEVER
        behind = (s["watermark"] for s in self.sources.values() if s["fresh_until"] < self.wall)
        return min(behind, default=FOREVER)

    @property
    def feature_time(self) -> int:
        features = (s["watermark"] for s in self.sources.values() if s["role"] == "features")
        return max(features, default=NEVER)

    @property
    def idle(self) -> bool:
        return self.wall - self.last_event >= IDLE

    @property
    def now(self) -> int:
        """The events' time, which runs on with the wall's while they have stopped."""
        idle = self.wall - self.last_event
        newest = max(self._watermarks) + idle if idle >= IDLE else self.feature_time
        return min(newest, self.horizon, self.wall)

    def passed(self, max_lag: int) -> int:
        """The time before which nothing more is awaited.

        It is always `max_lag` behind: a partition that keeps up may have a second producer, which
        has stalled.
        """
        # A producer whose clock runs ahead must not take the time past the wall's.
        return max(min(self.horizon, self.wall, self._newest(max_lag)) - max_lag, NEVER)

    def _newest(self, max_lag: int) -> int:
        """When features have stopped for that long, labels set the pace, or they would pile up."""
        if self.wall - self.last_event <= max_lag:
            return self.feature_time
        return max(self._watermarks)

    @property
    def _watermarks(self) -> list[int]:
        return [source["watermark"] for source in self.sources.values()] or [NEVER]

    def _read(self, wall: int) -> None:
        if wall < self.wall - SKEW:
            self.last_event = min(self.last_event, wall)
            for source in self.sources.values():
                source["fresh_until"] = min(source["fresh_until"], wall + STALE)
        elif wall < self.wall:
            return
        self.wall = wall


class EarlierClock(Clock):
    """The rules of state formats 1 and 2, by which the log that follows such a checkpoint ran."""

    def passed(self, max_lag: int) -> int:
        silent = min(self._newest(max_lag), self.wall) - max_lag
        return min(self.horizon, self.wall, max(min(self._watermarks), silent))

    def _read(self, wall: int) -> None:
        self.wall = max(self.wall, wall)

"""Reads the metrics topic into the pipeline's view, and samples what that topic cannot say."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pipeline.clock import now_ms
from pipeline.errors import ERRORS
from pipeline.kafka.feed import Feed, Sampler
from pipeline.records import formats
from pipeline.settings import Settings
from pipeline.web.monitor import advice, inputs
from pipeline.web.monitor.history import History
from pipeline.web.monitor.past import Past
from pipeline.web.monitor.view import View, curves, view
from schemas import as_dicts

DEAD_LETTERS = 8
SOON, SELDOM = 10.0, 60.0  # seconds before a sample is taken again
OF_IDS = {"no_label_joins", "labels_unmatched"}


class Observer:
    """Each `look` reads what is new. One thread at a time may use it."""

    def __init__(self, settings: Settings, samples: bool = True) -> None:
        """Without `samples`, it reads no topic but that of the metrics."""
        self._settings, self._samples = settings, samples
        codec = formats.codec(settings, "metrics")
        self._history, self.past = History(codec), Past(codec)
        self._feed = Feed(settings, ["metrics"])
        self._sampled: dict[str, tuple[float, object, Any]] = {}

    def look(self) -> View:
        items = self.past.hear([item for items in self._feed.drain() for item in items])
        now = now_ms()
        self._history.update(items, now)
        known: View = {"brokers_down": self._feed.brokers_down}
        events = sum(source["values"].get("features", 0) for source in self._history.of("intake"))
        if events >= 2 * inputs.FEWEST:
            known["input"] = self._sample("input", events, SELDOM, inputs.changes)
        figures = view(self._settings, self._history, now, **known)
        if OF_IDS & {problem["kind"] for problem in figures["problems"]}:
            ids = self._sample("ids", figures["labels"]["read"], SOON, _example_ids)
            figures = view(self._settings, self._history, now, **known, example_ids=ids or {})
        count = figures["dead_letters"]["count"]
        figures["dead_letters"]["recent"] = (
            count and self._sample("letters", count, SOON, _letters)
        ) or []
        for problem in figures["problems"]:
            problem["since"] = problem["since"] or self._fell_at(problem["kind"], figures)
        return figures | {"curves": curves(self._history)}

    def close(self) -> None:
        self._feed.close()

    def _fell_at(self, kind: str, figures: View) -> int | None:
        if kind not in ("accuracy_fell", "stream_fell"):
            return None
        usual, stream = figures["accuracy"]["overall"], None
        if kind == "stream_fell":
            usual, stream = figures["streams"][0]["usual"], figures["streams"][0]["name"] or ""
        return self.past.fell_at(usual - advice.ACCURACY_FALL, figures["time"], stream)

    def _sample(self, name: str, state: object, age: float, take: Callable[[Settings], Any]) -> Any:
        """Only once `state` has changed. The view does without one that cannot be taken."""
        due, then, found = self._sampled.get(name, (0.0, None, None))
        if self._samples and state != then and time.monotonic() >= due:
            with suppress(*ERRORS):
                found = take(self._settings)
            self._sampled[name] = time.monotonic() + (age if found else SOON), state, found
        return found


def _example_ids(settings: Settings) -> dict[str, str]:
    ids = {role: inputs.last_id(settings, role) for role in ("features", "labels")}
    return {role: id_ for role, id_ in ids.items() if id_ is not None}


def _letters(settings: Settings) -> list[dict[str, Any]]:
    """Only the topic's end is read, since a flood of them would be costly to follow."""
    records = Sampler(settings, "dead_letters").newest(2 * DEAD_LETTERS)
    batch = formats.reader(settings, "dead_letters")(records).batch
    letters = as_dicts(batch.drop_columns(["value", "truncated"]))
    return sorted(letters, key=lambda letter: letter["timestamp"])[::-1][:DEAD_LETTERS]

"""Reads the metrics topic into the pipeline's view."""

import time
from typing import Any

from pipeline.clock import now_ms
from pipeline.kafka.feed import Feed, last_values
from pipeline.records import formats
from pipeline.settings import Settings
from pipeline.web.monitor.history import History
from pipeline.web.monitor.view import View, curves, view
from schemas import as_dicts

DEAD_LETTERS = 8
DEAD_LETTERS_AGE = 10.0  # seconds before they are read again


class Observer:
    """Each `look` reads what is new. One thread at a time may use it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._history = History(formats.codec(settings, "metrics"))
        self._feed = Feed(settings, ["metrics"])
        self._dead_letters: list[dict[str, Any]] = []
        self._letters_counted, self._letters_due = 0, 0.0

    def look(self) -> View:
        items = [item for items in self._feed.drain() for item in items]
        now = now_ms()
        self._history.update(items, now)
        figures = view(self._settings, self._history, now)
        figures["dead_letters"]["recent"] = self._recent_letters(figures["dead_letters"]["count"])
        return figures | {"curves": curves(self._history)}

    def close(self) -> None:
        self._feed.close()

    def _recent_letters(self, count: int) -> list[dict[str, Any]]:
        """Only the topic's end is read, since a flood of them would be costly to follow."""
        if count != self._letters_counted and time.monotonic() >= self._letters_due:
            values = last_values(self._settings, "dead_letters", offsets=2 * DEAD_LETTERS)
            batch = formats.codec(self._settings, "dead_letters").decode(values).batch
            dead_letters = as_dicts(batch.drop_columns(["value", "truncated"]))
            self._dead_letters = sorted(dead_letters, key=lambda letter: letter["timestamp"])[::-1][
                :DEAD_LETTERS
            ]
            self._letters_counted, self._letters_due = count, time.monotonic() + DEAD_LETTERS_AGE
        return self._dead_letters

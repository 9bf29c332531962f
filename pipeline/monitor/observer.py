"""Reads the metrics topic, and only while somebody is looking."""

import asyncio
import time
from typing import Any

from pipeline import formats
from pipeline.clock import now_ms
from pipeline.errors import Outage, Refusal
from pipeline.kafka.feed import Feed, last_values
from pipeline.monitor.history import History
from pipeline.monitor.view import View, curves, view
from pipeline.settings import Settings
from schemas import as_dicts

LETTERS = 8
MIN_AGE = 0.9  # seconds for which a view is good
MAX_SHARE = 0.01  # of a core; a costly view is kept for longer
MAX_AGE = 10.0
PATIENCE = 4.0  # seconds that a request waits for Kafka
FORGET_AFTER = 150.0  # longer than a scrape interval


class Observer:
    """Each `look` reads what is new. One thread at a time may use it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._history = History(formats.codec(settings, "metrics"))
        self._feed = Feed(settings, ["metrics"])
        self._letters: list[dict[str, Any]] = []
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
            values = last_values(self._settings, "dead_letters", offsets=2 * LETTERS)
            batch = formats.codec(self._settings, "dead_letters").decode(values).batch
            letters = as_dicts(batch.drop_columns(["value", "truncated"]))
            self._letters = sorted(letters, key=lambda letter: letter["timestamp"])[::-1][:LETTERS]
            self._letters_counted, self._letters_due = count, time.monotonic() + MAX_AGE
        return self._letters


class Watch:
    """An observer that a site's requests share. It lets go of Kafka when they stop coming."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._observer: Observer | None = None
        self._looking: asyncio.Task[None] | None = None
        self._forgetting: asyncio.TimerHandle | None = None
        self._good_until = 0.0
        self.latest: View | None = None
        self.error: str | None = None
        """Why `latest` is old or missing, if Kafka cannot be read."""

    def refresh(self) -> asyncio.Task[None]:
        """Starts a look, unless the last is fresh or has not ended."""
        if not self._looking or (self._looking.done() and time.monotonic() >= self._good_until):
            self._looking = asyncio.create_task(asyncio.to_thread(self._look))
            if self._forgetting:
                self._forgetting.cancel()
            self._forgetting = asyncio.get_running_loop().call_later(FORGET_AFTER, self._forget)
        return self._looking

    async def view(self) -> View | None:
        done, _ = await asyncio.wait([self.refresh()], timeout=PATIENCE)
        for look in done:
            look.result()
        return self.latest

    async def close(self, app: object = None) -> None:
        if self._looking:
            await asyncio.wait([self._looking])
        self._forget()

    def _look(self) -> None:
        started, is_first = time.thread_time(), self._observer is None
        try:
            self._observer = self._observer or Observer(self._settings)
            self.latest, self.error = self._observer.look(), None
        except (Refusal, Outage) as error:
            self.error = str(error)
            self._disconnect()
        cost = 0 if is_first else time.thread_time() - started
        self._good_until = time.monotonic() + min(max(cost / MAX_SHARE, MIN_AGE), MAX_AGE)

    def _forget(self) -> None:
        if self._looking and self._looking.done():
            self._disconnect()
            self.latest = self._looking = None

    def _disconnect(self) -> None:
        if self._observer:
            self._observer.close()
        self._observer = None

"""Keeps the pipeline's view fresh for a site, and only while somebody is looking."""

import asyncio
import time

from pipeline.errors import Outage, Refusal
from pipeline.settings import Settings
from pipeline.web.monitor.observer import Observer
from pipeline.web.monitor.past import Past
from pipeline.web.monitor.view import View

MIN_AGE = 0.9  # seconds for which a view is good
MAX_SHARE = 0.01  # of a core; a costly view is kept for longer
MAX_AGE = 6.0
PATIENCE = 4.0  # seconds that a request waits for Kafka
FORGET_AFTER = 150.0  # longer than a scrape interval


class Watch:
    """An observer that a site's requests share. It lets go of Kafka when they stop coming."""

    def __init__(self, settings: Settings, samples: bool = True) -> None:
        self._settings, self._samples = settings, samples
        self.past: Past | None = None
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
            self._observer = self._observer or Observer(self._settings, self._samples)
            self.latest, self.error = self._observer.look(), None
            self.past = self._observer.past
        except (Refusal, Outage) as error:
            self.error = str(error)
            self._disconnect()
        cost = 0 if is_first else time.thread_time() - started
        self._good_until = time.monotonic() + min(max(cost / MAX_SHARE, MIN_AGE), MAX_AGE)

    def _forget(self) -> None:
        if self._looking and self._looking.done():
            self._disconnect()
            self.latest = self.past = self._looking = None

    def _disconnect(self) -> None:
        if self._observer:
            self._observer.close()
        self._observer = None

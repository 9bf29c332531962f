"""A worker's chores, on a thread of their own so that no slow broker holds up a cycle."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from confluent_kafka import KafkaException

from pipeline.errors import Outage, Refusal
from pipeline.kafka.clients import Partition
from pipeline.kafka.group import Group

INTERVAL = 5.0  # seconds
WARNING_INTERVAL = 600.0

log = logging.getLogger("weakstream")


class Housekeeper:
    """Trims the internal logs, and looks out for a topic that is deleted and made again."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self.topic_ids: Mapping[str, str] = {}
        """As last seen."""
        self._cuts: dict[Partition, int] = {}
        self._trimmed: dict[Partition, int] = {}
        self._warn_at = 0.0
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def trim(self, checkpoints: Mapping[Partition, int]) -> None:
        """Has what lies before these committed checkpoints deleted soon."""
        self._cuts = self._cuts | dict(checkpoints)

    def finish(self) -> None:
        self._ending.set()
        self._thread.join(INTERVAL)

    def _run(self) -> None:
        while not self._ending.wait(INTERVAL):
            self._trim()
            with suppress(KafkaException, TimeoutError):
                self.topic_ids = self._group.topic_ids()
        self._trim()

    def _trim(self) -> None:
        """A failure only postpones it."""
        cuts = self._cuts
        if due := dict(cuts.items() - self._trimmed.items()):
            try:
                self._group.trim(due)
                self._trimmed = cuts
            except (Refusal, Outage, TimeoutError) as error:
                if time.monotonic() >= self._warn_at:
                    self._warn_at = time.monotonic() + WARNING_INTERVAL
                    log.warning("Will try again: %s", error)

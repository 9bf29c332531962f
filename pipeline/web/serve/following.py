"""Follows a live pipeline's models through its checkpoints, so that no row is learned twice."""

import json
import logging
import threading
import time
from collections import OrderedDict, defaultdict
from contextlib import closing

from learners import ActiveLearner
from pipeline.errors import ERRORS
from pipeline.kafka import clients
from pipeline.kafka.refusals import trying_to
from pipeline.kafka.topics import FIRST_LEARN_STATE
from pipeline.runtime.committed import Committed
from pipeline.runtime.tasks import PROGRESS, read_progress
from pipeline.stages import initial_model
from pipeline.stages.learn import cache
from pipeline.stages.learn.models import Figures, figures_name
from pipeline.stages.store import KEY, Change, Store
from pipeline.web.serve.served import Served

WANTED = ("model/", "figures/")
LOOK_SECONDS = 5.0  # between checks that the state topic is still the same one

log = logging.getLogger("weakstream")


class Follower:
    """It reads what is there at once, and what comes later on a thread of its own."""

    def __init__(self, pipeline: Committed) -> None:
        self._group, self._settings = pipeline.group, pipeline.settings
        self._newcomer = Served(
            ActiveLearner(initial_model.new_learner(self._settings)), self._settings
        )
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._catch_up()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __call__(self, stream: str | None) -> Served:
        """A stream with no model gets what its first event would get from the pipeline."""
        with self._lock:
            if stream in self._held:
                self._held.move_to_end(stream)
                return self._held[stream][0]
            for store in self._stores.values():
                if data := store.newest(cache.model_name(stream)):
                    return self._hold(
                        stream, cache.unpacked(data), store.newest(figures_name(stream))
                    )
            return self._newcomer

    def close(self) -> None:
        self._stopped.set()
        self._thread.join(1)

    def _hold(self, stream: str | None, model: bytes, figures: bytes | None) -> Served:
        served = Served(cache.restored(model, self._settings), self._settings)
        if figures:
            *_, thresholds, life = Figures(*json.loads(figures))
            served.thresholds, served.snapshot = (
                thresholds or {},
                life["snapshot"] if life else None,
            )
        room = self._settings.learner.memory_mb * 10**6 / cache.OVERHEAD - len(model)
        held = sum(size for _, size in self._held.values())
        while self._held and held > room:
            held -= self._held.popitem(last=False)[1][1]
        self._held[stream] = served, len(model)
        return served

    def _topic(self) -> tuple[dict[str, str], int]:
        return self._group.topic_ids(["state"]), self._group.partition_counts().get("samples", 0)

    def _catch_up(self) -> None:
        identity = self._topic()
        numbers = range(FIRST_LEARN_STATE, FIRST_LEARN_STATE + identity[1])
        spans = clients.spans(self._settings, [(self._settings.topic("state"), n) for n in numbers])
        stores = {number: Store() for number in numbers}
        for message in clients.read(self._settings, spans):
            if (key := clients.key(message)).startswith(WANTED):
                stores[clients.position(message)[0][1]].restore(key, message.value())
        with self._lock:
            self._stores, self._held = stores, OrderedDict[str | None, tuple[Served, int]]()
        self._identity, self._starts = identity, {where: span.stop for where, span in spans.items()}

    def _run(self) -> None:
        is_current = True
        while not self._stopped.is_set():
            try:
                with trying_to("follow the pipeline"):
                    if not is_current:
                        self._catch_up()
                    is_current = False
                    self._follow()
            except ERRORS as error:
                log.warning("Serving the models as they were, since: %s", error)
                self._stopped.wait(LOOK_SECONDS)

    def _follow(self) -> None:
        """Until the topic is made again. Each commit ends with its progress, and comes whole."""
        commits, look_at = defaultdict[int, list[Change]](list), time.monotonic() + LOOK_SECONDS
        with closing(clients.follow(self._settings, self._starts)) as fetches:
            while not self._stopped.is_set():
                for message in next(fetches):
                    (_, number), _ = clients.position(message)
                    if (key := clients.key(message)).startswith(WANTED):
                        commits[number].append((key, message.value()))
                    elif key == PROGRESS and commits[number]:
                        read_progress(message.value() or b"")  # refuses a later format
                        self._apply(self._stores[number], commits.pop(number))
                if time.monotonic() > look_at:
                    if self._topic() != self._identity:
                        return
                    look_at = time.monotonic() + LOOK_SECONDS

    def _apply(self, store: Store, commit: list[Change]) -> None:
        with self._lock:
            for key, value in commit:
                store.restore(key, value)
                if found := KEY.fullmatch(key):
                    self._held.pop(json.loads(found[1].partition("/")[2]), None)

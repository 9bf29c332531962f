"""A worker: the three Faust agents, and the cycle that feeds them and commits their output."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import AsyncIterable, Callable
from typing import Any, NamedTuple

import aiokafka.errors
from confluent_kafka import KafkaError, KafkaException

from pipeline.errors import Outage, Refusal
from pipeline.kafka.clients import Partition
from pipeline.kafka.group import Group
from pipeline.runtime.faust_batches import BatchApp, BatchConsumer
from pipeline.runtime.fetching import Fetch, Wanted
from pipeline.runtime.ration import Ration
from pipeline.runtime.runner import Abandoned, Runner
from pipeline.runtime.transactions import Membership
from pipeline.settings import INPUTS, ROLES, SOURCES

AGENTS = {"intake": SOURCES, "join": ("arrivals",), "learn": ("samples",)}
RETRY_SECONDS, BRIEF_SECONDS, LEAVE_SECONDS = 1.0, 0.02, 5.0
MAX_LAG = 100  # offsets of an internal partition, each up to a megabyte
PERMANENT = {  # trying again would fail again
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}

log = logging.getLogger("weakstream")


class Assignment(NamedTuple):
    membership: Membership
    partitions: frozenset[Partition]


class Worker:
    """Runs its share of every stage until told to stop."""

    def __init__(self, group: Group) -> None:
        self._group, self._settings = group, group.settings
        self._runner = Runner(group)
        self.reporter = self._runner.reporter
        self._roles = {topic: kind for kind in ROLES for topic in self._settings.topics_of(kind)}
        self._assigned: Assignment | None = None
        self._ready: Assignment | None = None
        """The assignment that the runner's tasks are for."""
        self._failure: BaseException | None = None
        self._paused = False
        self._backed_up = False
        self._ration = Ration(())
        self._stop = threading.Event()
        self._committing = asyncio.Lock()
        self._undone, self._done = 0, asyncio.Event()
        """How many of the last fetch's events the agents have yet to handle."""

    def stop(self) -> None:
        """Asks `run` to commit, leave the group and return. Any thread may call it."""
        self._stop.set()

    def run(self) -> None:
        """Raises what stopped it, if that was an error. Nothing is committed after one."""
        asyncio.run(self._serve())
        if self._failure:
            raise self._failure

    async def _serve(self) -> None:
        app = BatchApp(self._settings.name, self, self._consumer_options())
        for name, roles in AGENTS.items():
            step = self._runner.intake if name == "intake" else self._runner.advance
            topics = [topic for topic, role in self._roles.items() if role in roles]
            app.agent(app.batches(*topics), name=name)(self._agent(step))
        app.on_partitions_assigned.connect(self._on_assigned)
        app.on_partitions_revoked.connect(self._on_revoked)

        starting = asyncio.create_task(app.start())
        while not self._stop.is_set():
            await asyncio.sleep(0.2)
            if crash := app.crash_reason or (starting.done() and starting.exception()):
                self._fail(crash)
            elif app.rebalancing:
                try:
                    await app.check_membership()
                except aiokafka.errors.KafkaError as error:
                    await self._after_consumer_error(error)
        self.reporter.beat("stopping")
        await self._release(final=True)
        await asyncio.to_thread(self._runner.close)
        await asyncio.wait([asyncio.create_task(app.stop())], timeout=LEAVE_SECONDS)

    def _agent(self, step: Callable[[Fetch], None]) -> Any:
        async def agent(stream: AsyncIterable[Fetch]) -> None:
            async for fetch in stream:
                try:
                    if self._ready and self._assigned:
                        step(fetch)
                except Outage as outage:
                    log.warning("Input waits: %s", outage)
                    self._runner.forget_sources()
                    self._paused = True
                except Exception as error:  # Faust would restart the agent and skip the batch
                    self._fail(error)
                for fetched in fetch.values():
                    fetched.records.clear()  # Faust keeps its event until a full collection
                self._undone -= 1
                if self._undone <= 0:
                    self._done.set()

        return agent

    async def next_events(self, consumer: BatchConsumer) -> list[Fetch]:
        """Relays what the agents made of the last fetch, commits it all, and fetches again."""
        try:
            if self._undone > 0:
                await self._done.wait()
            async with self._committing:
                if self._ready and (relayed := self._runner.next_hop()):
                    return self._share_out(relayed)
                if self._ready:
                    await self._commit()
            if self._paused:
                self._ready, self._paused = None, False
                await asyncio.sleep(RETRY_SECONDS)
            if not (assigned := self._assigned) or self._stop.is_set():
                await asyncio.sleep(0.05)
            elif self._ready is not assigned:
                await self._recover(assigned, consumer)
            elif remade := self._runner.remade_topics:  # recovery will say what was lost
                self._start_over(Outage(f"{min(remade)} was deleted and made again"))
            elif not self._runner.relay.has_more:
                fetch = await self._fetch(consumer)
                if self._ready is assigned:
                    return self._share_out(fetch)
        except aiokafka.errors.KafkaError as error:
            await self._after_consumer_error(error)
        except Exception as error:
            self._fail(error)
        return []

    async def _fetch(self, consumer: BatchConsumer) -> Fetch:
        runner, relay = self._runner, self._runner.relay
        read, held = runner.partitions - relay.logs, set(self._ration.waiting)
        if self._backed_up:
            held = {partition for partition in read if self._roles[partition[0]] in INPUTS}
        wait = BRIEF_SECONDS if held else runner.until_heartbeat
        fetch = await consumer.fetch(Wanted(read - held, held, runner.just_written, wait))
        fetch = self._ration.serve(fetch)
        lag = Counter({self._roles[topic]: 0 for topic, _ in relay.logs})
        for partition, fetched in fetch.items():
            lag[self._roles[partition[0]]] += fetched.lag or 0
            relay.read_to(partition, fetched.offset)
        self.reporter.lag = dict(lag)
        # Back-pressure: input stays in its own topics while our later stages are far behind.
        lags = (f.lag or 0 for p, f in fetch.items() if self._roles[p[0]] not in SOURCES)
        self._backed_up = relay.catching_up or max(lags, default=0) > MAX_LAG
        return fetch

    def _share_out(self, fetch: Fetch) -> list[Fetch]:
        self.reporter.beat("running")
        shares = (
            {partition: f for partition, f in fetch.items() if self._roles[partition[0]] in roles}
            for roles in AGENTS.values()
        )
        events: list[Fetch] = [share for share in shares if share]
        self._undone = len(events)
        self._done.clear()
        return events

    async def _recover(self, assigned: Assignment, consumer: BatchConsumer) -> None:
        def check() -> None:
            self.reporter.beat("recovering")
            if self._assigned is not assigned or self._stop.is_set():
                raise Abandoned

        started = time.monotonic()
        try:
            check()
            offsets = await asyncio.to_thread(self._runner.take_over, *assigned, check)
            await consumer.start_at(offsets)
            check()
        except Abandoned:
            await asyncio.sleep(0.1)
        except (KafkaException, TimeoutError, Outage) as error:
            self._start_over(error)
            await asyncio.sleep(RETRY_SECONDS)
        else:
            self._ready, self._backed_up = assigned, False
            embeds = self._settings.features.text_model
            self._ration = Ration(self._settings.topics_of("features") if embeds else ())
            log.info("Running %d tasks, ready in %.1f s", len(offsets), time.monotonic() - started)

    async def _commit(self, final: bool = False) -> None:
        try:
            await asyncio.to_thread(self._runner.finish if final else self._runner.commit)
        except (KafkaException, TimeoutError) as error:
            self._start_over(error)
        except Exception as error:
            self._fail(error)

    async def _release(self, final: bool = False) -> None:
        """Commits what is done and processes no more, as the assignment ends."""
        self._assigned = None
        if self._undone > 0:  # the rest will be fetched again
            self._undone = 0
            self._done.set()
        async with self._committing:
            ready, self._ready = self._ready, None
            if ready:
                await self._commit(final)

    async def _on_assigned(self, app: Any, /, *partitions: Any, **signal: Any) -> None:
        self._assigned = Assignment(app.membership, frozenset(*partitions))

    async def _on_revoked(self, *ignored: Any, **signal: Any) -> None:
        await self._release()

    async def _after_consumer_error(self, error: Exception) -> None:
        """If offsets are gone, the recovery that follows will say what was lost."""
        if type(error) is aiokafka.errors.KafkaError and error.__cause__:
            self._fail(error)  # one of its tasks has died
            return
        async with self._committing:
            self._start_over(error)
        await asyncio.sleep(RETRY_SECONDS)

    def _start_over(self, error: Exception) -> None:
        """Drops what may not have been committed, so that the next cycle recovers."""
        cause = error.args[0] if isinstance(error, KafkaException) else error
        if isinstance(cause, aiokafka.errors.BrokerResponseError) and cause.errno in PERMANENT:
            cause = KafkaError(cause.errno, str(cause))
        if isinstance(cause, KafkaError) and cause.code() in PERMANENT:
            self._fail(Refusal(f"Kafka refused the worker: {cause.str()}"))
            return
        log.warning("Recovering from Kafka after: %r", cause)
        self._ready = None
        self._runner.forget()

    def _fail(self, error: BaseException) -> None:
        self._failure, self._ready = self._failure or error, None
        self._stop.set()

    def _consumer_options(self) -> dict[str, Any]:
        session = self._settings.kafka.session_timeout
        return {
            "client_id": self._runner.id,
            "session_timeout_ms": session,
            "heartbeat_interval_ms": min(session // 5, 2000),
            "rebalance_timeout_ms": 6 * session,
            # Soon, to give up on a frozen broker. A wait to join that outlasts it is begun again.
            "request_timeout_ms": session + 5000,
            "max_poll_interval_ms": 3_600_000,  # a long recovery polls nothing
            "metadata_max_age_ms": 10_000,
        } | self._group.consumer_options()

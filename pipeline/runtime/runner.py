"""The one runner: it gives every stage its transaction, its checkpoints and its recovery."""

import gc
import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from uuid import uuid4

from pipeline import process
from pipeline.clock import now_ms
from pipeline.errors import Refusal
from pipeline.kafka import clients, control_topic, topics
from pipeline.kafka.clients import Partition
from pipeline.kafka.group import Group
from pipeline.records import formats
from pipeline.runtime.fetching import Fetch
from pipeline.runtime.housekeeping import Housekeeper
from pipeline.runtime.outbound import Outbound
from pipeline.runtime.recovery import Known, recover
from pipeline.runtime.relay import Entry, Relay
from pipeline.runtime.reporter import Reporter
from pipeline.runtime.tasks import SourceTask, StageTask, Task
from pipeline.runtime.transactions import Membership, Transactions, Write
from pipeline.settings import OUTPUTS, READ, Settings
from pipeline.stages import initial_model, store
from pipeline.stages.batch import Batch, Output
from pipeline.stages.intake import Intake, Read
from pipeline.stages.join.clock import IDLE
from pipeline.stages.learn import Learn, Memory

HEARTBEAT = IDLE / 1000  # seconds between reports on sources that are silent
MAX_REPLAY = 3.0  # seconds of work that a recovery of this whole worker may have to replay
REPLAY_PER_COST = 10  # a checkpoint must save this many times what it costs
CHECKPOINT_BYTES = 32_000_000  # in one transaction; a larger checkpoint takes several
FINISH_SECONDS = 8.0

log = logging.getLogger("weakstream")


class Abandoned(Exception):
    """The assignment ended while its tasks were being recovered."""


class Runner:
    """A cycle is `intake` and `advance` over one fetch and what it relays, then one `commit`."""

    def __init__(self, group: Group) -> None:
        self._group, self._settings = group, group.settings
        self.id = f"{self._settings.name}-{uuid4().hex[:12]}"
        self.reporter = Reporter(self.id)
        self._transactions = Transactions(self._settings, self.id)
        self._codecs = {role: formats.codec(self._settings, role) for role in OUTPUTS}
        self._tasks: dict[Partition, Task] = {}
        self._membership = Membership(self._settings.name, -1, "")
        self._memory, self._housekeeper = Memory(self._settings), Housekeeper(group)
        self._outbound, self._cut_short = Outbound(), False
        self.relay = Relay((), {})
        self._caught_up: list[bool] = []
        self._reported_at = 0.0
        self.just_written: set[Partition] = set()
        """The internal logs that the last `commit` wrote to, and that we must fetch."""

    def take_over(
        self, membership: Membership, assigned: Collection[Partition], check: Callable[[], None]
    ) -> dict[Partition, int]:
        """Readies a task for each partition, and returns the offsets to read from."""
        # Nobody else can have owned a partition that we hold in two generations in a row.
        unbroken = self._membership._replace(generation=self._membership.generation + 1)
        kept = self._tasks if membership in (self._membership, unbroken) else {}
        self._tasks = {partition: task for partition, task in kept.items() if partition in assigned}
        self._membership, self._caught_up = membership, []
        del kept
        process.free_memory()  # an error's traceback holds the producer and tasks that it ended

        counts, limits = self._group.partition_counts(), self._group.size_limits()
        self._transactions.open(topics.batch_bytes(limits.values()))
        letters = limits.get(self._settings.topic("dead_letters"), self._transactions.batch_bytes)
        self._letter_bytes = topics.batch_bytes([letters])
        if missing := [self._settings.topic(r) for r in self._settings.roles() if r not in counts]:
            raise TimeoutError(f"Kafka does not list {', '.join(missing)}")
        self._settings = control_topic.with_origin(self._group.admin, self._settings)
        self._intake = Intake(self._settings, counts)
        self._housekeeper.topic_ids = ids = self._group.topic_ids()
        if new := [partition for partition in assigned if partition not in self._tasks]:
            self._tasks |= self._recover(new, Known(counts, ids, ()), check)
        logs = [self._settings.topic(role) for role in ("samples", "arrivals")]
        self.relay = Relay(logs, self._private_logs(counts))
        return {partition: task.offset for partition, task in self._tasks.items()}

    def forget(self) -> None:
        """Drops all state, when it may differ from what Kafka has committed."""
        self._tasks, self._outbound = {}, Outbound()

    def forget_sources(self) -> None:
        """Drops intake's state alone, after a read that it could not finish."""
        self._tasks = dict(self._stages)

    @property
    def remade_topics(self) -> set[str]:
        """Those that have been deleted and made again since their tasks were recovered."""
        ids = self._housekeeper.topic_ids
        return {
            t for (t, _), task in self._tasks.items() if ids.get(t) not in (None, task.topic_id)
        }

    @property
    def partitions(self) -> set[Partition]:
        return set(self._tasks)

    @property
    def until_heartbeat(self) -> float:
        """Seconds that a fetch may wait."""
        if any(task.saving for task in self._stages.values()):
            return 0
        waited = time.monotonic() - self._reported_at if self._caught_up else 0
        return max(HEARTBEAT - waited, 0.01)

    def intake(self, fetch: Fetch) -> None:
        """Takes a fetch of all this worker's input partitions."""
        reads = []
        for partition, (records, offset, lag) in fetch.items():
            task = self._tasks[partition]
            assert isinstance(task, SourceTask)
            reads += [Read(source, records, caught_up=lag == 0) for source in task.sources]
            task.offset = offset
        caught_up = [read.caught_up for read in reads]
        is_news = caught_up != self._caught_up or any(read.records for read in reads)
        if is_news or time.monotonic() - self._reported_at >= HEARTBEAT:
            self._queue(self._intake.process(reads, wall=now_ms()))
            self._caught_up, self._reported_at = caught_up, time.monotonic()

    def advance(self, fetch: Fetch) -> None:
        """Takes a fetch of an internal log through its stage, as far as the cycle has room."""
        for partition, (records, offset, _) in fetch.items():
            task = self._tasks[partition]
            assert isinstance(task, StageTask)
            for done, record in enumerate(records):
                if self._outbound.full or task.paused:
                    self.relay.put_back(partition, records[done:])
                    self._cut_short = True
                    break
                self._queue(task.process(record))
            else:
                task.offset = max(task.offset, offset)

    def next_hop(self) -> Fetch:
        """What waits for our own stages, while this cycle has room."""
        return {} if self._cut_short else self.relay.take()

    def commit(self, final: bool = False) -> None:
        """Commits the cycle's output with every task's progress. `final` checkpoints them all."""
        stages = self._stages
        for due in _due_for_checkpoint(stages.values(), final):
            due.checkpoint()
        saving = {p: task for p, task in stages.items() if task.saving}
        if self._tasks and (metrics := self.reporter.due(self._tasks, final)):
            self._outbound.publish("metrics", metrics, {})
        outbound, self._outbound, self._cut_short = self._outbound, Outbound(), False
        self.just_written = (stages.keys() & dict(outbound.entries)) - self.relay.logs
        if not (outbound or saving):
            return  # progress that made no output can wait: doing it again changes nothing

        with self._transactions.begin() as transaction:
            for log, entry in outbound.entries:
                transaction.append(log, entry)
            transaction.write(outbound.writes(self._settings, self._codecs, self._letter_bytes))
            transaction.await_offsets(e for log, e in outbound.entries if log in self.relay.logs)
            for stage in stages.values():
                stage.settle()
            moved = {p: t for p, t in self._tasks.items() if t.offset != t.committed or p in saving}
            moved = moved or dict([next(iter(self._tasks.items()))])
            transaction.write(self._progress(moved.values()))
            transaction.commit({p: task.offset for p, task in moved.items()}, self._membership)
        self.reporter.committed()
        saved = {p: task.checkpointed for p, task in saving.items() if not task.saving}
        if cuts := {p: offset for p, offset in saved.items() if offset}:
            self._housekeeper.trim(cuts)
            gc.collect(1)  # the collector counts objects, and a few can hold a whole fetch

    def finish(self) -> None:
        """The last commits, which spare the next owner a replay if there is time for them."""
        deadline = time.monotonic() + FINISH_SECONDS
        self.commit(final=True)
        while time.monotonic() < deadline and any(
            task.saving or task.replay_seconds for task in self._stages.values()
        ):
            self.commit(final=True)

    def close(self) -> None:
        self._housekeeper.finish()

    @property
    def _stages(self) -> dict[Partition, StageTask]:
        return {p: task for p, task in self._tasks.items() if isinstance(task, StageTask)}

    def _progress(self, tasks: Iterable[Task]) -> Iterator[Write]:
        """The tasks share the transaction's room for checkpoints, and the join comes first."""
        room = CHECKPOINT_BYTES
        for task in sorted(tasks, key=lambda task: task.state_partition):
            changes, task.committed = task.changes(room), task.offset
            room -= store.size(changes)
            keys, values = zip(*changes, strict=True)
            yield Write(self._settings.topic("state"), values, keys, task.state_partition)

    def _private_logs(self, counts: Mapping[str, int]) -> dict[Partition, int]:
        """Our internal logs that no other worker writes, each with its end offset."""
        topic = self._settings.topic
        if (arrivals := (topic("arrivals"), 0)) not in self._tasks:
            return {}
        private = [log for log in self._tasks if log[0] == topic("samples")]
        if len(self._tasks) == sum(
            {topic(r): counts[r] for r in self._settings.roles(*READ)}.values()
        ):
            private.append(arrivals)
        return {log: held.stop for log, held in clients.spans(self._settings, private).items()}

    def _recover(
        self, partitions: list[Partition], known: Known, check: Callable[[], None]
    ) -> dict[Partition, Task]:
        # A worker that died in a transaction would hold up every reader until its timeout.
        writers = self._group.last_writers(partitions)
        ours = {name for name in writers.values() if name.startswith(f"{self._settings.name}-")}
        for worker in ours - self._group.members() - {self.id}:
            self._transactions.fence(worker)
        try:
            known = known._replace(begun=writers)
            tasks = recover(self._settings, known, partitions, self._memory, check)
        except Refusal:
            check()
            if writers and self.id not in self._group.members():
                raise Abandoned from None  # we froze, and the new owner has trimmed what we read
            raise
        for task in tasks.values():
            if isinstance(task, StageTask):
                task.take_over(self._settings)
        _say_if_moot(self._settings, tasks.values())
        return tasks

    def _queue(self, output: Output) -> None:
        for batch in output.arrivals:
            self._append("arrivals", 0, batch)
        for partition, batch in output.samples:
            self._append("samples", partition, batch)
        for role, records in output.records:
            self._outbound.publish(role, records, output.snapshots)
        self._outbound.receipts += output.receipts
        if output.began is not None:
            self.reporter.predicted(output.began)

    def _append(self, role: str, partition: int, batch: Batch) -> None:
        log, entry = (self._settings.topic(role), partition), Entry(batch.to_bytes())
        self._outbound.append(log, entry)
        self.relay.write(log, entry)


def _say_if_moot(settings: Settings, tasks: Iterable[Task]) -> None:
    if settings.learner.start_from:
        stages = (task.stage for task in tasks if isinstance(task, StageTask))
        if count := sum(len(own.models.streams()) for own in stages if isinstance(own, Learn)):
            log.warning("%s. This worker has %d.", initial_model.MOOT, count)


def _due_for_checkpoint(tasks: Collection[StageTask], final: bool) -> list[StageTask]:
    """Beyond those that cannot wait, at most one a cycle, which keeps the pause short."""
    tasks = [task for task in tasks if not task.saving]
    due = [task for task in tasks if task.overdue or (final and task.replay_seconds)]
    if not due and sum(task.replay_seconds for task in tasks) > MAX_REPLAY:
        worth_it = [task for task in tasks if task.replay_seconds > REPLAY_PER_COST * task.cost]
        return sorted(worth_it, key=lambda task: task.replay_seconds)[-1:]
    return due

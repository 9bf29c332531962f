"""Rebuilds tasks from Kafka: their last checkpoint, then their log up to the last commit."""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaException

from pipeline.errors import Refusal
from pipeline.kafka import clients
from pipeline.kafka.clients import Partition
from pipeline.kafka.refusals import trying_to
from pipeline.kafka.topics import INTAKE_STATE
from pipeline.runtime.tasks import WAY_OUT, SourceTask, StageTask, Task
from pipeline.settings import ROLES, SOURCES, Settings
from pipeline.stages.batch import Stage
from pipeline.stages.intake import Source
from pipeline.stages.join import Join
from pipeline.stages.learn import Learn, Memory
from pipeline.stages.store import Store

log = logging.getLogger("weakstream")


class Known(NamedTuple):
    """What the cluster says of a pipeline."""

    counts: Mapping[str, int]
    """The partitions of each role's topic."""
    ids: Mapping[str, str]
    """The ids of the topics, by name."""
    begun: Collection[Partition]
    """The partitions that have commits, so that their state must be there."""


def recover(
    settings: Settings,
    known: Known,
    wanted: Collection[Partition],
    memory: Memory | None = None,
    check: Callable[[], None] = lambda: None,
) -> dict[Partition, Task]:
    """A task for each wanted partition that is in use, as of its last commit.

    `check` may raise to give up.
    """
    tasks = at_checkpoint(settings, known, wanted, memory, check)
    stages = {where: task for where, task in tasks.items() if isinstance(task, StageTask)}
    unsaved = {where: range(task.checkpointed, task.offset) for where, task in stages.items()}
    for message in clients.read(settings, unsaved, check):
        check()
        partition, _ = clients.position(message)
        stages[partition].process(clients.raw(message), replaying=True)
    return tasks


def at_checkpoint(
    settings: Settings,
    known: Known,
    wanted: Collection[Partition],
    memory: Memory | None = None,
    check: Callable[[], None] = lambda: None,
) -> dict[Partition, Task]:
    """The first half of `recover`, which makes all of its refusals."""
    roles, inputs = {settings.topic(role): role for role in ROLES}, settings.roles(*SOURCES)
    makers: dict[str, Callable[[Store, Settings], Stage]] = {
        "arrivals": partial(Join, partitions=known.counts["samples"]),
        "samples": partial(Learn, memory=memory),
    }
    sources: dict[Partition, SourceTask] = {}
    stages: dict[Partition, StageTask] = {}
    for topic, number in wanted:
        if own := [Source(role, number) for role in inputs if settings.topic(role) == topic]:
            start = settings.origin.offsets.get(key := f"{topic}/{number}", 0)
            sources[topic, number] = SourceTask(key, own, start)
        elif number < known.counts[role := roles[topic]]:
            stages[topic, number] = StageTask(role, number, makers[role])
    tasks: dict[Partition, Task] = {**sources, **stages}

    _read_state(settings, sources.values(), stages.values(), check)
    held = clients.spans(settings, list(tasks))  # after the state, which may be newer than we knew
    for partition, task in tasks.items():
        if task.committed is None and partition in known.begun:
            raise Refusal(
                f"{settings.topic('state')} has lost the progress of {partition[0]}, partition "
                f"{partition[1]}, or another program uses the group {settings.name}; {WAY_OUT}"
            )
        topic_id = known.ids.get(partition[0])
        if loss := _loss(partition, task, held[partition], topic_id):
            _skip(settings, task, loss)
            task.offset = held[partition].start
        if task.topic_id != topic_id:
            task.topic_id, task.committed = topic_id, None  # so that the next commit stores it
    for task in stages.values():
        task.load(settings)
    return tasks


def beside_workers[T](attempt: Callable[[], T]) -> T:
    """For one who recovers only to look: a worker may trim a log while it is being read."""
    for _ in range(4):
        with suppress(Refusal, KafkaException):
            return attempt()
    with trying_to("read the pipeline's state"):
        return attempt()


def _read_state(
    settings: Settings,
    sources: Collection[SourceTask],
    stages: Collection[StageTask],
    check: Callable[[], None],
) -> None:
    by_partition = {task.state_partition: task for task in stages}
    numbers = [*by_partition, INTAKE_STATE] if sources else list(by_partition)
    everything = clients.spans(settings, [(settings.topic("state"), n) for n in numbers])
    latest: dict[str, bytes | None] = {}
    for message in clients.read(settings, everything, check):
        if (number := message.partition()) in by_partition:
            by_partition[number].restore(clients.key(message), message.value())
        else:
            latest[clients.key(message)] = message.value()
    for task in sources:
        if value := latest.get(task.key):
            task.restore(value)


def _loss(partition: Partition, task: Task, held: range, topic_id: str | None) -> str | None:
    """Says so if a partition lacks what the task needs."""
    where = f"{partition[0]}, partition {partition[1]},"
    if task.offset and None not in (task.topic_id, topic_id) and task.topic_id != topic_id:
        return (
            f"{where} was deleted and made again, when this pipeline had read it to {task.offset}"
        )
    first = task.offset if isinstance(task, SourceTask) else task.checkpointed
    if held.start <= first and task.offset <= held.stop:
        return None
    return (
        f"{where} holds offsets {held.start} to {held.stop}, "
        f"but this pipeline needs it from {first} and had read it to {task.offset}"
    )


def _skip(settings: Settings, task: Task, loss: str) -> None:
    """Only a source may start at its earliest offset instead: if it is new, or is allowed to."""
    if isinstance(task, StageTask):
        raise Refusal(f"{loss}; {WAY_OUT}")
    if task.committed is not None:
        if not settings.topics.skip_lost:
            raise Refusal(f"{loss}; to go on from what it holds now, set topics.skip_lost = true")
        log.warning("Skipping lost input: %s", loss)

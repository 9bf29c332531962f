"""Rebuilds tasks from Kafka: their last checkpoint, then their log up to the last commit."""

import logging
from collections.abc import Callable, Collection, Mapping
from functools import partial

from confluent_kafka import Message

from pipeline.errors import Refusal
from pipeline.kafka import clients
from pipeline.kafka.clients import Partition
from pipeline.kafka.topics import INTAKE_STATE
from pipeline.runtime.tasks import WAY_OUT, SourceTask, StageTask, Task, read_progress
from pipeline.settings import INPUTS, ROLES, Settings
from pipeline.stages.intake import Source
from pipeline.stages.join import Join
from pipeline.stages.learn import Learn

log = logging.getLogger("weakstream")


def recover(
    settings: Settings,
    counts: Mapping[str, int],
    wanted: Collection[Partition],
    begun: Collection[Partition] = (),
    check: Callable[[], None] = lambda: None,
) -> dict[Partition, Task]:
    """A task for each wanted partition that is in use, as of its last commit.

    `counts` are the topics' partition counts. The `begun` partitions are known to have commits,
    so their state must be there. `check` may raise to give up.
    """
    roles = {settings.topic(role): role for role in ROLES}
    sources: dict[Partition, SourceTask] = {}
    stages: dict[Partition, StageTask] = {}
    for topic, number in wanted:
        if (role := roles[topic]) in INPUTS:
            sources[topic, number] = SourceTask(f"{topic}/{number}", Source(role, number), 0)
        elif number < counts[role]:
            make = partial(Join, partitions=counts["samples"]) if role == "arrivals" else Learn
            stages[topic, number] = StageTask(role, number, make)
    tasks: dict[Partition, Task] = {**sources, **stages}

    _read_state(settings, sources.values(), stages.values(), check)
    held = clients.spans(settings, list(tasks))  # after the state, which may be newer than we knew
    for partition, task in tasks.items():
        if task.committed is None and partition in begun:
            raise Refusal(
                f"{settings.topic('state')} has lost the progress of {partition[0]}, partition "
                f"{partition[1]}, or another program uses the group {settings.name}; {WAY_OUT}"
            )
        _check_range(settings, partition, task, held[partition])

    for task in stages.values():
        task.load(settings)
    unsaved = {where: range(task.checkpointed, task.offset) for where, task in stages.items()}
    for message in clients.read(settings, unsaved, check):
        partition, _ = clients.position(message)
        stages[partition].process(clients.raw(message), replaying=True)
    return tasks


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
            by_partition[number].restore(_key(message), message.value())
        else:
            latest[_key(message)] = message.value()
    for task in sources:
        if value := latest.get(task.key):
            progress = read_progress(value)
            task.offset = task.committed = progress["offset"]
            task.source = Source(**progress["source"])


def _key(message: Message) -> str:
    return (message.key() or b"").decode()


def _check_range(settings: Settings, partition: Partition, task: Task, held: range) -> None:
    """Refuses a log that lacks what the task needs. A new source starts at its earliest offset."""
    first = task.offset if isinstance(task, SourceTask) else task.checkpointed
    if held.start <= first and task.offset <= held.stop:
        return
    loss = (
        f"{partition[0]}, partition {partition[1]}, holds offsets {held.start} to {held.stop}, "
        f"but this pipeline needs it from {first} and had read it to {task.offset}"
    )
    if isinstance(task, StageTask):
        raise Refusal(f"{loss}; {WAY_OUT}")
    if task.committed is not None:
        if not settings.topics.skip_lost:
            raise Refusal(f"{loss}; to go on without those records, set topics.skip_lost = true")
        log.warning("Skipping lost input: %s", loss)
    task.offset = held.start

"""Writes controls, waits for their receipts, and reads what earlier ones have fixed."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

from confluent_kafka.admin import AdminClient

from pipeline.errors import Refusal
from pipeline.kafka import clients, topics
from pipeline.kafka.clients import Partition
from pipeline.settings import INPUTS, SECOND, Origin, Settings
from pipeline.stages import controls
from pipeline.stages.controls import ChangeFeatures, Receipt, Start


def write(settings: Settings, entry: controls.AnyEntry) -> int:
    """Returns its offset."""
    value = entry.model_dump_json(exclude_none=True).encode()
    if len(value) > controls.MAX_BYTES:
        raise Refusal(f"a control may have {controls.MAX_BYTES:,} bytes; do it in several parts")
    [offset] = clients.write(settings, _partition(settings), {None: value})
    return offset


def outcome(settings: Settings, offset: int, seconds: float) -> int | None:
    """How many models a control changed, or None if the workers are silent for so long."""
    changed, deadline = dict[int, int](), time.monotonic() + seconds
    with closing(clients.follow(settings, {_partition(settings): offset})) as fetches:
        while time.monotonic() < deadline:
            for entry in _entries(message.value() for message in next(fetches)):
                if isinstance(entry, Receipt) and entry.of == offset:
                    changed[entry.piece], deadline = entry.models, time.monotonic() + seconds
                    if len(changed) == entry.pieces:
                        return sum(changed.values())
    return None


def with_origin(admin: AdminClient, settings: Settings) -> Settings:
    """The settings, with where the pipeline began and each layout that its features have had."""
    origin = Origin()
    if "control" in topics.partition_counts(admin, settings):
        held = clients.spans(settings, [_partition(settings)])
        # These records are in no transaction, so there is no cause to wait for an open one.
        messages = clients.read(settings, held, isolation="read_uncommitted")
        for entry in _entries(message.value() for message in messages):
            if isinstance(entry, Start) and not origin.offsets:
                origin.offsets, origin.history = entry.offsets, entry.history
            elif isinstance(entry, ChangeFeatures):
                origin.layouts += entry.layouts
    return settings.with_origin(origin)


def fix_start(admin: AdminClient, settings: Settings) -> None:
    """Turns `[start]` into offsets once, so that no crash can move "latest". The first stands."""
    at, features = settings.start.at, settings.topics_of("features")
    names = dict.fromkeys(map(settings.topic, settings.roles(*INPUTS)))
    wanted = [where for name in names for where in clients.partitions(admin, name)]
    held = clients.spans(settings, wanted)
    if isinstance(at, str):
        offsets = {
            where: span.stop if at == "latest" else span.start for where, span in held.items()
        }
    else:
        offsets = clients.offsets_at(settings, round(at.timestamp() * SECOND), held)
    ends = {where: span.stop for where, span in held.items() if where[0] in features}
    history = {} if settings.start.publish_history else ends
    write(settings, Start(offsets=_by_name(offsets), history=_by_name(history)))


def _by_name(offsets: dict[Partition, int]) -> dict[str, int]:
    return {f"{topic}/{number}": offset for (topic, number), offset in offsets.items()}


def _partition(settings: Settings) -> Partition:
    return settings.topic("control"), 0


def _entries(values: Iterator[bytes | None]) -> Iterator[controls.AnyEntry]:
    """Intake makes dead letters of the others."""
    for value in values:
        with suppress(ValueError):
            yield controls.read(value or b"")

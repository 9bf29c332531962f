"""A topic's records as JSON lines."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import batched

from confluent_kafka import Message
from pydantic_core import to_json

from pipeline.errors import Refusal
from pipeline.kafka import clients
from pipeline.records import formats
from pipeline.records.mapped import without_filtered
from pipeline.settings import INPUTS, ROLES, Settings, kind_of
from pipeline.stages import packing
from pipeline.stages.batch import KIND_NAMES, Batch
from schemas import JsonCodec, as_dicts

log = logging.getLogger("weakstream")


def json_lines(settings: Settings, topic: str, follow: bool, only_new: bool) -> Iterator[bytes]:
    """`topic` is a name or a role. Of a role's several topics, it is the first."""
    readable = [role for role in ROLES if role != "state"]
    roles = {role.replace("_", "-"): role for role in readable} | {role: role for role in readable}
    role = (roles | {settings.topic(r): r for r in reversed(settings.roles(*readable))}).get(topic)
    if role is None:
        raise Refusal(f"{topic} is none of this pipeline's topics: {', '.join(readable)}")
    wanted = clients.partitions(clients.admin(settings), settings.topic(role))
    held = clients.spans(settings, wanted)
    chunks: Iterable[Iterable[Message]]
    if follow:
        starts = {where: span.stop if only_new else span.start for where, span in held.items()}
        chunks = clients.follow(settings, starts)
    else:
        chunks = batched(clients.read(settings, held), 2000, strict=False)
    decode = _decoder(settings, role)
    for chunk in chunks:
        if records := [clients.raw(message) for message in chunk if message.value() is not None]:
            yield from decode(records)


def _decoder(settings: Settings, role: str) -> Callable[[list[clients.Raw]], Iterable[bytes]]:
    if role == "control":
        return lambda records: (record.value for record in records)
    if kind_of(role) not in formats.RECORDS:
        return _internal_rows
    codec = formats.codec(settings, role)
    read = formats.reader(settings, role) if kind_of(role) in INPUTS else None

    def decode(records: list[clients.Raw]) -> list[bytes]:
        batch, errors = read(records) if read else codec.decode([r.value for r in records])
        for index, cause in without_filtered(errors).items():
            record = records[index]
            log.warning(
                "Skipped partition %d, offset %d: %s", record.partition, record.offset, cause
            )
        return JsonCodec(codec.record).encode(batch)

    return decode


def _internal_rows(records: list[clients.Raw]) -> Iterator[bytes]:
    for record in records:
        for row in as_dicts(Batch.from_bytes(record.value).rows):
            event = {} if row["features"] is None else packing.unpack(row["features"])
            yield to_json(row | event | {"kind": KIND_NAMES[row["kind"]]}, inf_nan_mode="null")

"""Requests to a group's coordinator or a partition's leader, either of which may move at any time.

librdkafka's admin calls can crash the process when a coordinator moves, and keep asking a leader
that has moved. So these go through aiokafka, on a new connection for each attempt.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from aiokafka import errors
from aiokafka.client import AIOKafkaClient, CoordinationType
from aiokafka.protocol.admin import (
    DeleteGroupsRequest,
    DeleteRecordsRequest,
    DescribeGroupsRequest,
)
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.group import JoinGroupRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.structs import TopicPartition

from pipeline.errors import Refusal
from pipeline.kafka.clients import TIMEOUT, Partition
from pipeline.kafka.connection import aiokafka_options
from pipeline.settings import Settings

PATIENCE = 2 * TIMEOUT
FIRST_TIMEOUT = 2.0  # seconds, after which another broker is tried in case this one is frozen
NO_SUCH_GROUP = errors.GroupIdNotFound.errno
BAD_TIMEOUT = errors.InvalidSessionTimeoutError.errno
DENIED = errors.GroupAuthorizationFailedError.errno
LONGEST_SESSION = 2**31 - 1


def members(settings: Settings) -> set[str]:
    """The client ids of those that are in the group now."""

    async def ask(client: AIOKafkaClient) -> set[str]:
        request = DescribeGroupsRequest([settings.name], False)
        [group] = (await _to_coordinator(client, settings, request))["groups"]
        _check(group["error_code"], NO_SUCH_GROUP)
        return {member["client_id"] for member in group["members"]}

    return _asking(settings, f"describe the group {settings.name}", ask)


def commit_notes(settings: Settings, partitions: Collection[Partition]) -> dict[Partition, str]:
    """The metadata of the group's offset in each of these partitions that has one."""

    async def ask(client: AIOKafkaClient) -> dict[Partition, str]:
        request = OffsetFetchRequest(settings.name, [(topic, [n]) for topic, n in partitions])
        response = await _to_coordinator(client, settings, request)
        _check(response.get("error_code", 0))
        found = {
            (t["topic"], p["partition"]): p for t in response["topics"] for p in t["partitions"]
        }
        for each in found.values():
            _check(each["error_code"])
        notes = {where: p["metadata"] or "" for where, p in found.items() if p["offset"] >= 0}
        return {where: note.rstrip("\0") for where, note in notes.items()}  # as librdkafka ends it

    return _asking(settings, f"read the offsets of the group {settings.name}", ask)


def delete_group(settings: Settings) -> None:
    async def ask(client: AIOKafkaClient) -> None:
        response = await _to_coordinator(client, settings, DeleteGroupsRequest([settings.name]))
        _check(response["results"][0]["error_code"], NO_SUCH_GROUP)

    _asking(settings, f"delete the group {settings.name}", ask)


def nearest_session_timeout(settings: Settings) -> int:
    """Of those that the coordinator allows, the nearest to ours.

    Reading its limits takes a right on the whole cluster. But it judges the timeout of a member
    that it does not know, and then turns that member away with no effect on the group.
    """

    async def allows(client: AIOKafkaClient, ms: int) -> bool:
        request = JoinGroupRequest(settings.name, ms, ms, "nobody", None, "consumer", [("", b"")])
        code = (await _to_coordinator(client, settings, request))["error_code"]
        if code == DENIED or errors.for_code(code).retriable:
            _check(code)
        return bool(code != BAD_TIMEOUT)

    async def ask(client: AIOKafkaClient) -> int:
        refused = settings.kafka.session_timeout
        for allowed in (min(refused, LONGEST_SESSION), 45_000, *(2**n for n in range(10, 22))):
            if await allows(client, allowed):
                break
        while abs(allowed - refused) > 1:
            middle = (allowed + refused) // 2
            is_allowed = middle <= LONGEST_SESSION and await allows(client, middle)
            allowed, refused = (middle, refused) if is_allowed else (allowed, middle)
        return allowed

    return _asking(settings, f"join the group {settings.name}", ask)


def delete_records(settings: Settings, ends: Mapping[Partition, int], before: int | None) -> None:
    """Deletes up to these offsets, and only what is stamped `before` a time, if one is given."""

    async def cut(client: AIOKafkaClient, topic: str, number: int, end: int) -> None:
        leader = client.cluster.leader_for_partition(TopicPartition(topic, number))
        if leader in (None, -1):
            raise errors.LeaderNotAvailableError
        if before is not None:
            newer = await _about(
                client, leader, OffsetRequest(-1, 0, [(topic, [(number, before)])])
            )
            end = end if newer["offset"] < 0 else min(end, newer["offset"])
        request = DeleteRecordsRequest([(topic, [(number, end)])], int(FIRST_TIMEOUT * 500))
        await _about(client, leader, request)

    async def ask(client: AIOKafkaClient) -> None:
        await client.force_metadata_update()
        for partition, end in ends.items():
            await cut(client, *partition, end)

    _asking(settings, "trim an internal log", ask)


async def _to_coordinator(client: AIOKafkaClient, settings: Settings, request: Any) -> Any:
    coordinator = await client.coordinator_lookup(CoordinationType.GROUP, settings.name)
    return (await client.send(coordinator, request)).to_object()


async def _about(client: AIOKafkaClient, leader: int, request: Any) -> Any:
    """The answer to a request about one partition."""
    [answer] = (await client.send(leader, request)).to_object()["topics"][0]["partitions"]
    _check(answer["error_code"])
    return answer


def _check(code: int, harmless: int = 0) -> None:
    if code not in (0, harmless):
        raise errors.for_code(code)


def _asking[T](settings: Settings, what: str, ask: Callable[[AIOKafkaClient], Awaitable[T]]) -> T:
    """Raises `TimeoutError` if the cluster keeps failing, and `Refusal` if it says no."""

    async def attempt(seconds: float) -> T:
        options = aiokafka_options(settings.kafka)
        client = AIOKafkaClient(request_timeout_ms=seconds * 1000, **options)
        try:
            await client.bootstrap()
            return await ask(client)
        finally:
            await client.close()

    started = time.monotonic()
    while True:
        try:
            return asyncio.run(attempt(min(FIRST_TIMEOUT + time.monotonic() - started, TIMEOUT)))
        except errors.GroupAuthorizationFailedError:
            cure = "grant Read on it, and for a reset Delete"
            raise Refusal(f"Kafka denies access to the group {settings.name}; {cure}") from None
        except (errors.KafkaError, OSError) as error:
            is_final = isinstance(error, errors.BrokerResponseError) and not error.retriable
            if is_final and not isinstance(error, errors.UnknownError):
                raise Refusal(f"cannot {what}: {error}") from None
            if time.monotonic() - started > PATIENCE:
                raise TimeoutError(f"cannot {what}: {error}") from None
        time.sleep(0.2)

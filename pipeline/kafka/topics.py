"""What the cluster says of a pipeline's topics."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, ConfigResource

from pipeline.kafka.clients import BATCH_BYTES, TIMEOUT
from pipeline.kafka.refusals import trying_to
from pipeline.settings import INTERNAL, Settings

# The state topic has a partition for intake, one for the join, then one for each learn task.
INTAKE_STATE, JOIN_STATE, FIRST_LEARN_STATE = range(3)
MODEST_BATCH = 16_384  # Java's producers' default, which any topic in use takes


def partition_counts(admin: AdminClient, settings: Settings) -> dict[str, int]:
    """For each role whose topic exists, how many of its partitions are used."""
    topics = admin.list_topics(timeout=TIMEOUT).topics
    found = {role: topics.get(settings.topic(role)) for role in settings.roles()}
    counts = {role: len(t.partitions) for role, t in found.items() if t and t.partitions}
    if counts.keys() >= set(INTERNAL):
        counts["samples"] = min(counts["samples"], counts["state"] - FIRST_LEARN_STATE)
        counts["arrivals"] = 1
    return counts


def ids(admin: AdminClient, names: Iterable[str]) -> dict[str, str]:
    """A topic that is deleted and made again has a new id. A broker that has none gives zeros."""
    described = admin.describe_topics(TopicCollection(list(set(names))), request_timeout=TIMEOUT)
    found = {name: topic.result(2 * TIMEOUT).topic_id for name, topic in described.items()}
    return {name: str(id_) for name, id_ in found.items() if id_.get_least_significant_bits()}


def configuration(admin: AdminClient, topic: str) -> Mapping[str, str]:
    with trying_to(f"read the settings of {topic}"):
        return _values(_describe(admin, [topic])[topic])


def size_limits(admin: AdminClient, names: Iterable[str]) -> dict[str, int]:
    """The largest batch that each topic takes, where we may know it."""
    limits = {}
    for name, described in _describe(admin, names).items():
        with suppress(KafkaException, KeyError):
            limits[name] = int(_values(described)["max.message.bytes"])
    return limits


def batch_bytes(limits: Iterable[int]) -> int:
    """The size of a batch that fits all these limits, even if compression swells it.

    >>> batch_bytes([100_000, 2**20]), batch_bytes([])
    (96000, 1000000)
    """
    return min([BATCH_BYTES, *(max(int(0.96 * limit), 1) for limit in limits)])


def _describe(admin: AdminClient, names: Iterable[str]) -> dict[str, Future[Any]]:
    resources = [ConfigResource(ConfigResource.Type.TOPIC, name) for name in set(names)]
    described = admin.describe_configs(resources, request_timeout=TIMEOUT)
    return {resource.name: answer for resource, answer in described.items()}


def _values(described: Future[Any]) -> dict[str, str]:
    """Some services leave out the keys that mean nothing to them."""
    entries = described.result(2 * TIMEOUT).items()
    return {key: entry.value for key, entry in entries if entry.value is not None}

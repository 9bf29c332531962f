"""The settings that a pipeline's topics must have, and those that they had better have."""

from collections.abc import Iterator, Mapping

from confluent_kafka.admin import AdminClient, ClusterMetadata

from pipeline.kafka import topics
from pipeline.kafka.clients import BATCH_BYTES, TIMEOUT
from pipeline.kafka.topics import FIRST_LEARN_STATE
from pipeline.settings import DAY, EVERY_TOPIC, HOUR, INTERNAL, MINUTE, Settings

type Config = Mapping[str, object]

MOST_REPLICAS = 3
KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
CLEANUP = {
    "arrivals": KEPT,  # until a worker trims it
    "samples": KEPT,
    "state": {"cleanup.policy": "compact"},
}
CLEAN_ELECTIONS = {"unclean.leader.election.enable": "false"}
# Kafka neither compacts nor frees the segment that it is writing, so segments are kept small.
SMALL_SEGMENTS = {"segment.bytes": 64 * 2**20, "segment.ms": 10 * MINUTE}
TIDY: dict[str, Config] = {
    "arrivals": SMALL_SEGMENTS,
    "samples": SMALL_SEGMENTS,
    "state": SMALL_SEGMENTS | {"delete.retention.ms": 15 * MINUTE},
    "metrics": {"segment.bytes": 2**23, "segment.ms": HOUR},
}


def offers(settings: Settings, role: str, replicas: int) -> list[dict[str, str]]:
    """What to ask for a new topic, most first. A managed service fixes all but the last itself."""
    outlives_queries = {"retention.ms": settings.queries.expiry + DAY}
    needed: dict[str, Config] = {
        **CLEANUP,
        "control": KEPT,
        "metrics": {"cleanup.policy": "compact"},
        **dict.fromkeys(("queries", "closures", "answers"), outlives_queries),
    }
    safe = {
        "min.insync.replicas": _in_sync(replicas),
        "max.message.bytes": 2**20 + 12,
        **(CLEAN_ELECTIONS if role in INTERNAL else {}),
    }
    least = {**needed.get(role, {}), **given(settings, role)}
    configs = {**TIDY.get(role, {}), **safe, **least}, {**safe, **least}, least
    return [{key: str(value) for key, value in config.items()} for config in configs]


def given(settings: Settings, role: str) -> dict[str, str]:
    tables = settings.kafka.topic_settings
    return tables.get(EVERY_TOPIC, {}) | tables.get(role, {})


def least_replicas(settings: Settings, cluster: ClusterMetadata) -> int:
    """A broker that is down is missing from the list of brokers, but not from those of replicas."""
    partitions = (p for topic in cluster.topics.values() for p in topic.partitions.values())
    brokers = {broker for partition in partitions for broker in partition.replicas}
    return settings.kafka.replication or min(MOST_REPLICAS, len(brokers.union(cluster.brokers)))


def faults(admin: AdminClient, settings: Settings) -> Iterator[str]:
    """What is wrong with those of the internal topics that exist."""
    cluster = admin.list_topics(timeout=TIMEOUT)
    replicas = least_replicas(settings, cluster)
    for role in INTERNAL:
        if not (topic := cluster.topics.get(name := settings.topic(role))) or not topic.partitions:
            continue
        copies = min(len(partition.replicas) for partition in topic.partitions.values())
        for fault in unsafe(role, topics.configuration(admin, name), copies):
            yield f"topic {name} has {fault}"
        if copies < replicas:
            yield f"topic {name} has {copies} replicas, and kafka.replication asks for {replicas}"
        if role == "state" and len(topic.partitions) <= FIRST_LEARN_STATE:
            yield f"topic {name} needs {FIRST_LEARN_STATE + 1} partitions or more"


def unsafe(role: str, config: Mapping[str, str], replicas: int) -> Iterator[str]:
    """Each of these settings that would break a guarantee in a topic of this role.

    >>> list(unsafe("state", {"cleanup.policy": "delete"}, 3))
    ['cleanup.policy=delete, and needs compact to lose nothing']
    """
    exactly = CLEAN_ELECTIONS | CLEANUP.get(role, {})
    least = {"min.insync.replicas": _in_sync(replicas)}
    if role in INTERNAL:
        least["max.message.bytes"] = BATCH_BYTES
    for key, value in config.items():
        if key in exactly and value.strip().lower() != exactly[key]:
            yield f"{key}={value}, and needs {exactly[key]} to lose nothing"
        if key in least and not (value.isdigit() and int(value) >= least[key]):
            yield f"{key}={value}, and needs {least[key]} or more to lose nothing"


def _in_sync(replicas: int) -> int:
    return 2 if replicas >= 3 else 1

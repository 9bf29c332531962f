"""Creates the pipeline's topics, and refuses internal ones that would break its guarantees."""

import time
from collections.abc import Iterator, Mapping

from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from pipeline.errors import Refusal
from pipeline.kafka.clients import TIMEOUT
from pipeline.kafka.refusals import trying_to
from pipeline.settings import DAY, HOUR, INTERNAL, MINUTE, ROLES, Settings

# The state topic has a partition for intake, one for the join, then one for each learn task.
INTAKE_STATE, JOIN_STATE, FIRST_LEARN_STATE = range(3)
BROKER_DEFAULT = -1
LARGEST_RECORD = 1_000_000

SAFE = {"unclean.leader.election.enable": "false"}
TRIMMED_BY_US = SAFE | {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
REQUIRED = {
    "arrivals": TRIMMED_BY_US,
    "samples": TRIMMED_BY_US,
    "state": SAFE | {"cleanup.policy": "compact"},
}
# Kafka neither compacts nor frees the segment that it is writing, so segments are kept small.
SMALL_SEGMENTS = {"segment.bytes": 64 * 2**20, "segment.ms": 10 * MINUTE}
FULL_RECORDS = {"max.message.bytes": 2**20 + 12}


def create(admin: AdminClient, settings: Settings) -> None:
    """Creates the topics that are missing, and checks the internal ones."""
    cluster = admin.list_topics(timeout=TIMEOUT)
    replicas = settings.kafka.replication or min(3, len(cluster.brokers))
    missing = [role for role in ROLES if settings.topic(role) not in cluster.topics]
    if missing:
        wanted = [_new_topic(settings, role, replicas) for role in missing]
        for name, created in admin.create_topics(wanted, request_timeout=TIMEOUT).items():
            if (error := created.exception()) and _code(error) != KafkaError.TOPIC_ALREADY_EXISTS:
                raise Refusal(f"cannot create the topic {name}: {error.args[0].str()}")
    deadline = time.monotonic() + TIMEOUT  # a new topic takes a moment to reach every broker
    while len(partition_counts(admin, settings)) < len(ROLES):
        if time.monotonic() > deadline:
            raise Refusal("Kafka does not list the topics that it has just created")
        time.sleep(0.1)
    for fault in faults(admin, settings, replicas):
        raise Refusal(f"{fault}; alter the topic, or start again with `weakstream reset`")


def partition_counts(admin: AdminClient, settings: Settings) -> dict[str, int]:
    """For each role whose topic exists, how many of its partitions are used."""
    topics = admin.list_topics(timeout=TIMEOUT).topics
    found = {role: topics.get(settings.topic(role)) for role in ROLES}
    counts = {role: len(t.partitions) for role, t in found.items() if t and t.partitions}
    if counts.keys() >= set(INTERNAL):
        counts["samples"] = min(counts["samples"], counts["state"] - FIRST_LEARN_STATE)
        counts["arrivals"] = 1
    return counts


def faults(admin: AdminClient, settings: Settings, replicas: int) -> Iterator[str]:
    """What is wrong with the internal topics, all of which exist."""
    topics = admin.list_topics(timeout=TIMEOUT).topics
    for role, required in REQUIRED.items():
        name = settings.topic(role)
        actual = configuration(admin, name)
        for key, value in required.items():
            if actual[key] != value:
                yield f"topic {name} has {key}={actual[key]}, and needs {value} to lose nothing"
        if int(actual["max.message.bytes"]) < LARGEST_RECORD:
            yield f"topic {name} needs a max.message.bytes of {LARGEST_RECORD} or more"
        copies = min(len(partition.replicas) for partition in topics[name].partitions.values())
        if copies < replicas:
            yield f"topic {name} has {copies} replicas, and kafka.replication asks for {replicas}"
        if int(actual["min.insync.replicas"]) < _in_sync(copies):
            yield f"topic {name} needs min.insync.replicas={_in_sync(copies)} to lose nothing"
    if len(topics[settings.topic("state")].partitions) <= FIRST_LEARN_STATE:
        yield f"topic {settings.topic('state')} needs {FIRST_LEARN_STATE + 1} partitions or more"


def configuration(admin: AdminClient, topic: str) -> Mapping[str, str]:
    resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
    with trying_to(f"read the settings of {topic}"):
        entries = admin.describe_configs([resource], request_timeout=TIMEOUT)[resource].result()
    return {key: entry.value for key, entry in entries.items()}


def _new_topic(settings: Settings, role: str, replicas: int) -> NewTopic:
    learners = settings.kafka.partitions
    counts = {"arrivals": 1, "samples": learners, "state": FIRST_LEARN_STATE + learners}
    outlives_queries = {"retention.ms": settings.queries.expiry + DAY}
    particular: dict[str, Mapping[str, object]] = {
        "arrivals": SMALL_SEGMENTS,
        "samples": SMALL_SEGMENTS,
        "state": SMALL_SEGMENTS | {"delete.retention.ms": 15 * MINUTE},
        "metrics": {"cleanup.policy": "compact", "segment.ms": HOUR, "segment.bytes": 2**23},
        **dict.fromkeys(("queries", "closures", "answers"), outlives_queries),
    }
    config = {"min.insync.replicas": _in_sync(replicas), **FULL_RECORDS}
    merged = {**config, **particular.get(role, {}), **REQUIRED.get(role, {})}
    text = {key: str(value) for key, value in merged.items()}
    return NewTopic(settings.topic(role), counts.get(role, BROKER_DEFAULT), replicas, config=text)


def _in_sync(replicas: int) -> int:
    return 2 if replicas >= 3 else 1


def _code(error: BaseException) -> int:
    code: int = error.args[0].code()
    return code

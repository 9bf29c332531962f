"""Creates the pipeline's topics, as well as the cluster's policy allows."""

import time

from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient, NewTopic

from pipeline.errors import Refusal
from pipeline.kafka import requirements, topics
from pipeline.kafka.clients import TIMEOUT
from pipeline.kafka.topics import FIRST_LEARN_STATE
from pipeline.settings import ROLES, Settings, kind_of

BROKER_DEFAULT = -1
NOT_ALLOWED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)


def create(admin: AdminClient, settings: Settings, dry_run: bool = False) -> None:
    """Creates those that are missing, and refuses internal ones that would break a guarantee."""
    cluster = admin.list_topics(timeout=TIMEOUT)
    missing = [role for role in settings.roles() if settings.topic(role) not in cluster.topics]
    # Kafka places replicas on brokers that are down too, and refuses more than it has in all.
    least = requirements.least_replicas(settings, cluster)
    replicas = settings.kafka.replication or requirements.MOST_REPLICAS
    for role in ROLES:
        for fault in requirements.unsafe(role, requirements.given(settings, role), least):
            raise Refusal(f"kafka.topic_settings gives {role} {fault}; leave that out")
    for role in missing:
        while error := _create(admin, settings, role, replicas, dry_run):
            if error.code() != KafkaError.INVALID_REPLICATION_FACTOR or replicas <= least:
                raise Refusal(
                    f"cannot create the topic {settings.topic(role)}: {error.str()}; have an "
                    "administrator make it, or see kafka.replication and kafka.topic_settings"
                )
            replicas -= 1
    deadline = time.monotonic() + TIMEOUT  # a new topic takes a moment to reach every broker
    while not dry_run and len(topics.partition_counts(admin, settings)) < len(settings.roles()):
        if time.monotonic() > deadline:
            raise Refusal("Kafka does not list the topics that it has just created")
        time.sleep(0.1)
    for fault in requirements.faults(admin, settings):
        raise Refusal(f"{fault}; alter the topic, or start again with `weakstream reset`")


def _create(
    admin: AdminClient, settings: Settings, role: str, replicas: int, dry_run: bool
) -> KafkaError | None:
    name, learners = settings.topic(role), settings.kafka.partitions
    counts = {"samples": learners, "state": FIRST_LEARN_STATE + learners}
    counts |= {"arrivals": 1, "control": 1}
    for config in requirements.offers(settings, kind_of(role), replicas):
        topic = NewTopic(name, counts.get(role, BROKER_DEFAULT), replicas, config=config)
        made = admin.create_topics([topic], validate_only=dry_run, request_timeout=TIMEOUT)
        if not (failure := made[name].exception(2 * TIMEOUT)):
            return None
        error: KafkaError = failure.args[0]
        if error.code() not in NOT_ALLOWED:
            break
    return None if error.code() == KafkaError.TOPIC_ALREADY_EXISTS else error

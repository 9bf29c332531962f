"""What the cluster knows of a pipeline's workers, and the housekeeping that they do there."""

import logging
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from pipeline.clock import now_ms
from pipeline.errors import Refusal
from pipeline.kafka import clients, topics
from pipeline.kafka.clients import TIMEOUT, Partition
from pipeline.settings import INTERNAL, Settings

RESET = (*INTERNAL, "metrics")

log = logging.getLogger("weakstream")


class Group:
    """A pipeline's consumer group and topics on a real cluster."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.admin = clients.admin(settings)

    def reconnect(self) -> None:
        """A client that has lived through a broker's restart may never find the group again."""
        self.admin = AdminClient(clients.options(self.settings))

    def prepare(self) -> None:
        topics.create(self.admin, self.settings)
        try:
            self.members()
        except KafkaException as error:
            # aiokafka would wait in silence. Other errors are a coordinator that is still loading.
            if error.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                where = f"the group {self.settings.name}"
                raise Refusal(f"Kafka denies access to {where}; see `weakstream check`") from None

    def consumer_options(self) -> dict[str, Any]:
        """For the worker's aiokafka consumer."""
        return clients.aiokafka_options(self.settings)

    def partition_counts(self) -> dict[str, int]:
        return topics.partition_counts(self.admin, self.settings)

    def members(self) -> set[str]:
        """The workers that are in the group now."""
        name = self.settings.name
        described = self.admin.describe_consumer_groups([name], request_timeout=TIMEOUT)
        if (error := described[name].exception(2 * TIMEOUT)) and _is_unknown_group(error):
            return set()
        return {member.client_id for member in described[name].result().members}

    def refuse_if_running(self) -> None:
        if members := self.members():
            raise Refusal(
                f"{self.settings.name} has {len(members)} running worker(s); stop them first "
                "(one that was killed stays in the group until kafka.session_timeout)"
            )

    def reset(self) -> None:
        """Deletes the group, and the topics that only this pipeline writes and reads."""
        self.refuse_if_running()
        name, present = self.settings.name, self.partition_counts()
        self._confirm(self.admin.delete_consumer_groups([name], request_timeout=TIMEOUT))
        if doomed := [self.settings.topic(role) for role in RESET if role in present]:
            self._confirm(self.admin.delete_topics(doomed, request_timeout=TIMEOUT))

    @staticmethod
    def _confirm(deletions: Mapping[str, Future[Any]]) -> None:
        for name, deleted in deletions.items():
            if (error := deleted.exception()) and not _is_unknown_group(error):
                raise Refusal(f"cannot delete {name}: {error.args[0].str()}")

    def last_writers(self, partitions: Collection[Partition]) -> dict[Partition, str]:
        """For each of these partitions that has a commit, the worker that made the last."""
        name = self.settings.name
        asked = ConsumerGroupTopicPartitions(name, [TopicPartition(*p) for p in partitions])
        listed = self.admin.list_consumer_group_offsets([asked], request_timeout=TIMEOUT)
        found = listed[name].result(2 * TIMEOUT).topic_partitions
        return {(tp.topic, tp.partition): tp.metadata or "" for tp in found if tp.offset >= 0}

    def trim(self, checkpoints: Mapping[Partition, int]) -> None:
        """Deletes what lies before committed checkpoints. A failure only postpones that."""
        ends = dict(checkpoints)
        if keep := self.settings.kafka.keep_logs:
            since = OffsetSpec.for_timestamp(max(now_ms() - keep, 0))
            asked = {TopicPartition(*partition): since for partition in ends}
            for tp, found in self.admin.list_offsets(asked, request_timeout=TIMEOUT).items():
                if (offset := found.result(2 * TIMEOUT).offset) >= 0:
                    ends[tp.topic, tp.partition] = min(ends[tp.topic, tp.partition], offset)
        cuts = [TopicPartition(*partition, offset) for partition, offset in ends.items()]
        for deleted in self.admin.delete_records(cuts, request_timeout=TIMEOUT).values():
            deleted.add_done_callback(_warn_if_failed)


def _is_unknown_group(error: BaseException) -> bool:
    return bool(error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND)


def _warn_if_failed(deleted: Future[Any]) -> None:
    if error := deleted.exception():
        log.warning("Could not trim an internal log: %s", error)

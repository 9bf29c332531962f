"""What the cluster knows of a pipeline's workers, and the housekeeping that they do there."""

from collections.abc import Collection, Mapping
from typing import Any

from pipeline.clock import now_ms
from pipeline.errors import Refusal
from pipeline.kafka import clients, requests, topics
from pipeline.kafka.clients import TIMEOUT, Partition
from pipeline.kafka.connection import aiokafka_options, aiokafka_properties
from pipeline.settings import INTERNAL, OUTPUTS, READ, Settings

RESET = (*INTERNAL, "control", "metrics")


class Group:
    """A pipeline's consumer group and topics on a real cluster."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.admin = clients.admin(settings)

    def consumer_options(self) -> dict[str, Any]:
        """For the worker's aiokafka consumer."""
        return aiokafka_options(self.settings.kafka) | aiokafka_properties(self.settings.kafka)

    def partition_counts(self) -> dict[str, int]:
        return topics.partition_counts(self.admin, self.settings)

    def topic_ids(self, roles: Collection[str] = ()) -> dict[str, str]:
        return topics.ids(self.admin, map(self.settings.topic, roles or self.settings.roles(*READ)))

    def size_limits(self) -> dict[str, int]:
        """Of the output topics. The internal ones are known to take a full batch."""
        return topics.size_limits(self.admin, map(self.settings.topic, OUTPUTS))

    def members(self) -> set[str]:
        """The workers that are in the group now."""
        return requests.members(self.settings)

    def last_writers(self, partitions: Collection[Partition]) -> dict[Partition, str]:
        """For each of these partitions that has a commit, the worker that made the last."""
        return requests.commit_notes(self.settings, partitions)

    def trim(self, checkpoints: Mapping[Partition, int]) -> None:
        """Deletes what lies before committed checkpoints."""
        keep = self.settings.kafka.keep_logs
        before = max(now_ms() - keep, 0) if keep else None
        requests.delete_records(self.settings, checkpoints, before)

    def refuse_if_running(self) -> None:
        if members := self.members():
            raise Refusal(
                f"{self.settings.name} has {len(members)} running worker(s); stop them first "
                "(one that was killed stays in the group until kafka.session_timeout)"
            )

    def reset(self) -> None:
        """Deletes the group, and the topics that only this pipeline writes and reads."""
        self.refuse_if_running()
        present = self.partition_counts()
        requests.delete_group(self.settings)
        if doomed := [self.settings.topic(role) for role in RESET if role in present]:
            for name, deleted in self.admin.delete_topics(doomed, request_timeout=TIMEOUT).items():
                if error := deleted.exception():
                    raise Refusal(f"cannot delete {name}: {error.args[0].str()}")

"""Reads a model out of Kafka as a worker would, but commits nothing."""

from collections.abc import Mapping
from contextlib import suppress

from confluent_kafka import KafkaException

from learners import ActiveLearner
from pipeline.errors import Refusal
from pipeline.kafka.group import Group
from pipeline.runtime.recovery import recover
from pipeline.runtime.tasks import StageTask
from pipeline.settings import Settings
from pipeline.stages.learn import Learn
from pipeline.stages.learn.models import Models

LISTED = 10


def committed_model(settings: Settings, stream: str | None) -> ActiveLearner:
    counts = Group(settings).partition_counts()
    if not counts.keys() >= {"samples", "state"}:
        raise Refusal(f"the pipeline {settings.name} has not run on this cluster")
    others: list[str | None] = []
    for partition in range(counts["samples"]):
        models = _models(settings, counts, partition)
        if stream in models.streams():
            return models.peek(stream).active
        others += models.streams()
    if not others:
        raise Refusal(f"the pipeline {settings.name} has no model yet")
    some = ", ".join(repr(name) if name else "no --stream" for name in others[:LISTED])
    raise Refusal(f"choose one of the {len(others):,} models with --stream, such as {some}")


def _models(settings: Settings, counts: Mapping[str, int], partition: int) -> Models:
    def attempt() -> Models:
        [task] = recover(settings, counts, [(settings.topic("samples"), partition)]).values()
        assert isinstance(task, StageTask) and isinstance(task.stage, Learn)
        return task.stage.models

    for _ in range(4):
        with suppress(Refusal, KafkaException):  # a worker may trim the log while we read it
            return attempt()
    return attempt()

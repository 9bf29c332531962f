"""Reads a model out of Kafka as a worker would, but commits nothing."""

from functools import partial

from learners import ActiveLearner
from pipeline.errors import Refusal
from pipeline.kafka.group import Group
from pipeline.runtime.recovery import Known, beside_workers, recover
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
        models = beside_workers(partial(_models, settings, Known(counts, {}, ()), partition))
        if stream in models.streams():
            return models.peek(stream).active
        others += models.streams()
    if not others:
        raise Refusal(f"the pipeline {settings.name} has no model yet")
    some = ", ".join(repr(name) if name else "no --stream" for name in others[:LISTED])
    raise Refusal(f"choose one of the {len(others):,} models with --stream, such as {some}")


def _models(settings: Settings, known: Known, partition: int) -> Models:
    [task] = recover(settings, known, [(settings.topic("samples"), partition)]).values()
    assert isinstance(task, StageTask) and isinstance(task.stage, Learn)
    return task.stage.models

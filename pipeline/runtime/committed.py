"""Reads a pipeline's models out of Kafka as a worker would, but commits nothing."""

from collections.abc import Callable, Iterator
from copy import replace
from functools import partial

from pipeline.errors import Refusal
from pipeline.kafka import control_topic
from pipeline.kafka.group import Group
from pipeline.runtime.recovery import Known, at_checkpoint, beside_workers, recover
from pipeline.runtime.tasks import StageTask, Task
from pipeline.settings import Features, Settings
from pipeline.stages.learn import Learn, Memory
from pipeline.stages.learn.models import Model

LISTED = 10


class Committed:
    """The pipeline as of its last commits. Workers may keep running."""

    def __init__(self, settings: Settings) -> None:
        self.group = Group(settings)
        self._counts = self.group.partition_counts()
        if not self._counts.keys() >= {"samples", "state"}:
            raise Refusal(f"the pipeline {settings.name} has not run on this cluster")
        self.settings = control_topic.with_origin(self.group.admin, settings)

    @property
    def has_control_topic(self) -> bool:
        return "control" in self._counts

    def models(self, stream: str | None = None) -> list[tuple[Learn, Model]]:
        """Each with its stage. `stream` picks one, and is empty for the events that have none."""
        found = [
            (stage, stage.models.peek(name))
            for stage in self._stages()
            for name in stage.models.streams()
        ]
        if stream is None or (
            wanted := [own for own in found if own[1].stream == (stream or None)]
        ):
            return found if stream is None else wanted
        if not found:
            raise Refusal(f"the pipeline {self.settings.name} has no model yet")
        some = ", ".join(repr(m.stream) if m.stream else "no --stream" for _, m in found[:LISTED])
        raise Refusal(f"choose one of the {len(found):,} models with --stream, such as {some}")

    def layout(self) -> list[str] | None:
        """The features by position that the workers were last told of."""
        if layouts := self.settings.origin.layouts:
            return layouts[-1]
        anyhow = Features(text_model=self.settings.features.text_model)
        [join] = self._tasks(at_checkpoint, replace(self.settings, features=anyhow), "arrivals")
        return join.layout

    def _stages(self) -> Iterator[Learn]:
        for task in self._tasks(recover, self.settings, "samples"):
            assert isinstance(task.stage, Learn)
            yield task.stage

    def _tasks(
        self, rebuild: Callable[..., dict[tuple[str, int], Task]], settings: Settings, role: str
    ) -> list[StageTask]:
        logs = [(settings.topic(role), number) for number in range(self._counts[role])]
        attempt = partial(rebuild, settings, Known(self._counts, {}, ()), logs, Memory(settings))
        return [task for task in beside_workers(attempt).values() if isinstance(task, StageTask)]

"""Replays a pipeline's own samples log, which gives its live predictions again."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from pipeline.errors import Refusal
from pipeline.recording.file import Recorded, Recording, Track
from pipeline.runtime.tasks import PROGRESS, StageTask
from pipeline.settings import Settings
from pipeline.simulation.trial import Watcher
from pipeline.stages.learn import Learn


def replay_samples(
    recording: Recording, settings: Settings, checkpoints: Recording | None, watcher: Watcher
) -> dict[str, int]:
    """Starts from the checkpoints given, or else from the log's start, or else from its own.

    Returns how many predictions and queries were made.
    """
    counts = Counter(predictions=0, queries=0)
    for track in recording.tracks("samples"):
        task, held = StageTask("samples", track.partition, Learn), recording.offsets[track]
        if source := checkpoints or (recording if held.start else None):
            _restore(task, source)
        task.load(settings.with_origin(task.origin))
        if not held.start <= task.checkpointed <= held.stop:
            raise Refusal(
                f"samples partition {track.partition} was recorded from offset {held.start} to "
                f"{held.stop}, but its checkpoint is at {task.checkpointed}; "
                "kafka.keep_logs keeps the log for longer"
            )
        for record in _records(recording, track):
            if record.offset >= task.checkpointed:
                output = task.process(record, replaying=record.offset < task.offset)
                for role, batch in output.records:
                    if role in counts:
                        counts[role] += len(batch)
                    if role == "predictions":
                        watcher.publish(batch)
    return dict(counts)


def _restore(task: StageTask, recording: Recording) -> None:
    """Each commit ends with its progress. A recording of a live pipeline may end inside one."""
    track = Track("state", task.state_partition)
    if track not in recording.offsets:
        raise Refusal(
            f"{recording.path} holds no checkpoint; `weakstream record --samples` saves them"
        )
    commit: list[tuple[str, bytes | None]] = []
    for record in _records(recording, track):
        commit.append((key := (record.key or b"").decode(), record.value))
        if key == PROGRESS:
            for change in commit:
                task.restore(*change)
            commit = []


def _records(recording: Recording, track: Track) -> Iterator[Recorded]:
    return chain.from_iterable(recording.read(track))

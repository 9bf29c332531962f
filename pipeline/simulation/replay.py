"""Plays a recording's inputs through the stages, with event time as the clock."""

from collections.abc import Iterator
from copy import replace

import numpy as np
import pyarrow as pa

from pipeline.errors import Refusal
from pipeline.recording import timeline
from pipeline.recording.file import Recording
from pipeline.recording.timeline import Timed
from pipeline.settings import Settings, spelled
from pipeline.simulation.annotator import Annotator
from pipeline.simulation.trial import SIZE_POINTS, Result, Trial, Watcher
from pipeline.simulation.truth import Truth
from pipeline.stages.local import Records

MIN_STEP = 256  # events


class Replay:
    """`answer_every` replaces the recorded answers with an annotator who knows the labels."""

    def __init__(self, recording: Recording, settings: Settings, answer_every: int | None) -> None:
        self.recording, self.answer_every = recording, answer_every
        self.rows = recording.count("features")
        if not self.rows:
            raise Refusal(f"{recording.path} holds no features")
        stretches = timeline.decoded(recording, settings, refuse=lambda cause: None)
        self.truth = Truth(stretches, settings.labels.declared)

    def run(self, settings: Settings, window: int | None, watcher: Watcher) -> Result:
        if window is not None:
            join = replace(settings.join, window=window)
            settings = replace(settings, join=join)
        result = Result(settings, self.truth.delays, window=spelled(settings.join.window))
        player = _Player(self, Trial(result, watcher))
        for stretch in timeline.decoded(self.recording, settings, result.refuse):
            player.play(stretch)
        player.take(player.trial.drain())
        if not result.rows:
            raise Refusal(f"no event could be read: {next(iter(result.refused), 'all are empty')}")
        return player.trial.finish()

    def close(self) -> None:
        self.truth.close()


class _Player:
    def __init__(self, replay: Replay, trial: Trial) -> None:
        self._replay, self.trial = replay, trial
        self._step = max(replay.rows // SIZE_POINTS, MIN_STEP)
        self._annotator = Annotator()
        self._round = 0  # when it next answers

    def play(self, stretch: dict[str, Timed]) -> None:
        """An answer needs its query to have been made, so each one ends a step."""
        every = self._replay.answer_every
        for stop in self._stops(stretch):
            now = {}
            for role in stretch:
                (now[role], _), stretch[role] = stretch[role].cut(stop)
            answers = now.pop("answers")
            if every:
                self._answer(stop, every)
            self._feed(now, stop)
            if len(answers) and not every:
                self._feed({"answers": answers}, stop)

    def take(self, records: Records) -> None:
        classes, truth = self.trial.result.classes, self._replay.truth
        silence = self.trial.result.settings.labels.silence
        for role, batch in records:
            if role == "predictions":
                labels = truth.with_silence(batch, silence) if silence else truth.of(batch)
                self.trial.score(batch, classes.number(labels))
                continue
            labels = truth.of(batch, with_answers=True)
            labels = labels.fill_null(silence) if silence else labels
            self.trial.score_queries(batch, classes.number(labels))
            if self._replay.answer_every:
                self._annotator.ask(batch, labels, self._round)

    def _stops(self, stretch: dict[str, Timed]) -> Iterator[int]:
        events, every = stretch["features"].times, self._replay.answer_every
        end = max(part.times[-1] for part in stretch.values() if len(part.times))
        if every:
            rounds = np.unique(-(-np.append(events, stretch["labels"].times) // every)) * every
            answers = rounds[rounds < end]
        else:
            answers = stretch["answers"].times
        yield from np.unique(np.r_[events[self._step :: self._step], answers, end]).tolist()

    def _answer(self, time: int, every: int) -> None:
        """Gives what is owed, if a round has fallen due before this time."""
        last, self._round = self._round, -(-time // every) * every
        if time > last and len(answers := self._annotator.answers(last)):
            self._feed({"answers": answers}, last)

    def _feed(self, inputs: dict[str, pa.RecordBatch], time: int) -> None:
        # A last record stamped far ahead must not take the clock with it.
        self.take(self.trial.feed(inputs, wall=min(time, self._replay.recording.made_at)))

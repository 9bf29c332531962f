"""The paper's network as a member: with ReLU units, trained by replay on batches of 32 rows."""

from typing import TYPE_CHECKING, Self

import numpy as np

from learners.ensemble.context import RESCALED, Context, Spec, paused_for
from learners.ensemble.member import Lesson, Member
from learners.ensemble.members.network import hyperparameters, replay, unlabelled
from learners.ensemble.members.network.state import State
from learners.kernels.arrays import Array, Floats, as_record, record
from learners.parsnet import evolution
from learners.parsnet.buffer import Buffer, append, empty
from learners.parsnet.model import BATCH_ROWS, Model
from learners.parsnet.network import AVERAGE, classify, encode
from learners.rows import UNLABELLED, Change, Choice
from learners.storage.parts import require
from learners.tokens import Tokens

if TYPE_CHECKING:
    from torch import nn


class Network(State, Member):
    slow_to_adapt = True

    @classmethod
    def weight(cls, spec: Spec) -> float:
        return 0.8 if spec.embedded else 0.2 if spec.wide else 0.35

    @classmethod
    def new(cls, spec: Spec) -> Self:
        values, training = hyperparameters.choose(spec)
        return cls(
            model=Model.new(values, spec.features, spec.classes, spec.seed),
            buffer=Buffer.new(spec.features, BATCH_ROWS),
            backlog=record(untrained=int, credit=float),
            hyperparameters=as_record(training),
            scratch=np.zeros(spec.classes),
        )

    def score(self, context: Context, x: Floats, tokens: Tokens, logits: Floats) -> None:
        net, hidden = self.model.net, self.model.scratch.hidden
        encode(net, AVERAGE, context.scratch.x, hidden)
        classify(net, AVERAGE, hidden[0], logits)
        for unlearned in range(net.tally[0].classes, len(logits)):
            logits[unlearned] = 0

    def learn(self, context: Context, lesson: Lesson) -> None:
        clock = context.clock[0]
        self.model.net.tally[0].classes = clock.classes
        evolution.start(self.model)
        if lesson.label != UNLABELLED:
            replay.learn_label(self, context, lesson)
        wanted = BATCH_ROWS if context.hyperparameters[0].keeps_rows else 1
        # A new era puts off an update whose rows have come.
        has_room = self.buffer.tally[0].waiting < BATCH_ROWS
        if has_room and not lesson.late and clock.next_update - clock.rows < wanted:
            append(self.buffer, lesson.raw, lesson.label, False)

    def convert(self, change: Change) -> None:
        if (j := change.feature) is not None:
            self.buffer.rows[:, j] = change.convert(self.buffer.rows[:, j])

    def forget_rows(self, context: Context, slots: Array, chosen: Choice | None) -> None:
        self.buffer.erase()
        self.model.forget_rows()

    def maintain(self, context: Context) -> None:
        if paused_for(context, RESCALED):
            unlabelled.learn_buffer(self, context)
            empty(self.buffer)

    def check(self, context: Context) -> None:
        self.model.check()
        self.buffer.check(len(context.shares))
        require(self.backlog["credit"][0] < BATCH_ROWS, "the rows due to be replayed")

    def describe(self) -> dict[str, float]:
        return self.model.describe()

    def to_torch(self, context: Context) -> nn.Module:
        from learners.parsnet.export import classifier

        return classifier(self.model.net, AVERAGE)

"""One Gaussian for each class, which unlabelled rows pull along when the classes drift.

They pull only while the Gaussians classify about as well as the whole model, which is the
evidence that classes are clusters. If labels stop and the clusters then move clearly away from
where the last label left them, every other member is out of date and this one answers alone.
"""

import math
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from learners.ensemble import drift
from learners.ensemble.context import RESCALED, Context, Spec, paused_for
from learners.ensemble.member import Lesson, Member
from learners.features.scaling import CLIP, Scaler
from learners.kernels.arrays import Array, Floats, floats, record
from learners.kernels.compiler import kernel
from learners.kernels.vectors import copy, largest, softmax
from learners.rows import UNLABELLED, Change
from learners.storage.parts import require
from learners.tokens import Tokens

if TYPE_CHECKING:
    from torch import Tensor, nn

SPAN = 60  # rows that the position of the clusters averages over, if unlabelled
LABEL_SPAN = 50  # and labels of one class
TOLERANCE = 0.04  # how much more often than the model the clusters may be wrong
DEPARTURE = 0.5  # nats a row by which the moved clusters must fit better than the old
MOST_PERSISTENCE = 0.3  # where labels repeat more, the clusters' record cannot be believed
LEAST_VARIANCE = 1e-4

MEAN, VARIANCE, LAST_MEAN = range(3)
CLUSTER = record(labels=float, share=float, log_height=float).dtype


class _Clusters(NamedTuple):
    shapes: Floats
    """[MEAN, VARIANCE or LAST_MEAN, class, feature], under the scaling in `frame`."""
    frame: Floats
    classes: Array
    tally: Array


class Clusters(_Clusters, Member):
    @classmethod
    def weight(cls, spec: Spec) -> float:
        return 0.05 if spec.narrow else 0.0

    @classmethod
    def new(cls, spec: Spec) -> Self:
        tally = record(
            labels=int, error=float, model_error=float, trusted=bool, departure=float, alone=bool
        )
        shapes, frame = floats(3, spec.classes, spec.features), floats(2, spec.features)
        return cls(shapes, frame, np.zeros(spec.classes, CLUSTER), tally)

    def score(self, context: Context, x: Floats, tokens: Tokens, logits: Floats) -> None:
        _log_density(self, MEAN, x, logits, len(logits))

    def learn(self, context: Context, lesson: Lesson) -> None:
        clock, values = context.clock[0], context.hyperparameters[0]
        logits = context.scratch.work[0, : clock.classes]
        if lesson.judged:
            _teach(self, lesson.x, lesson.label, lesson.wrong, logits)
        elif lesson.label == UNLABELLED and values.uses_unlabelled and self.tally[0].trusted:
            may_lead = (
                drift.labels_have_stopped(clock)
                and drift.persistence(context.detector[0]) < MOST_PERSISTENCE
            )
            _follow(self, lesson.x, may_lead, logits)

    def unlearn(self, context: Context, lesson: Lesson) -> None:
        """Its means follow the last few labels, so it only waits until they have earned trust."""
        self.tally[0].trusted = self.tally[0].alone = False

    def maintain(self, context: Context) -> None:
        if paused_for(context, RESCALED):
            _reframe(self, context.scaler, context.clock[0].classes)

    def convert(self, change: Change) -> None:
        if (j := change.feature) is not None and (gain := self.frame[1, j]):
            low, middle, high = change.convert(self.frame[0, j] + np.array([-1, 0, 1], "f4") / gain)
            self.frame[:, j] = middle, 2 / (high - low) if high > low + 1e-30 else 0

    def overrules(self) -> bool:
        return bool(self.tally[0]["alone"])

    def check(self, context: Context) -> None:
        require(len(self.classes) or not self.tally["trusted"][0], "the trust in clusters")

    def to_torch(self, context: Context) -> nn.Module:
        from learners.parsnet.export import Formula

        return Formula(
            _frozen_log_density,
            means=self.shapes[MEAN],
            variances=self.shapes[VARIANCE] + LEAST_VARIANCE,
            log_heights=self.classes["log_height"].astype(np.float32),
        )


@kernel
def _log_density(clusters: Clusters, means: int, x: Floats, logits: Floats, classes: int) -> None:
    shapes = clusters.shapes
    for c in range(classes):
        distance = np.float32(0)
        for j in range(shapes.shape[2]):
            gap = x[j] - shapes[means, c, j]
            distance += gap * gap / (shapes[VARIANCE, c, j] + np.float32(LEAST_VARIANCE))
        logits[c] = clusters.classes[c].log_height - 0.5 * distance


@kernel
def _teach(clusters: Clusters, x: Floats, label: int, model_wrong: bool, logits: Floats) -> None:
    """Learn a label. `logits` is scratch space, as long as the classes known."""
    tally, classes, features = clusters.tally[0], len(logits), clusters.shapes.shape[2]
    _log_density(clusters, MEAN, x, logits, classes)
    tally.labels += 1
    rate = 2 / min(tally.labels + 1, 400)
    tally.error += rate * ((largest(logits, classes) != label) - tally.error)
    tally.model_error += rate * (model_wrong - tally.model_error)
    tally.departure, tally.alone = 0.0, False

    cluster, mean = clusters.classes[label], clusters.shapes[MEAN, label]
    variance = clusters.shapes[VARIANCE, label]
    cluster.labels += 1
    pull, blur = 1 / min(cluster.labels, LABEL_SPAN), 1 / min(cluster.labels + 1, 4 * LABEL_SPAN)
    for j in range(features):
        gap = x[j] - mean[j]
        mean[j] += pull * gap
        variance[j] += blur * (gap * gap - variance[j]) if cluster.labels > 1 else 1.0

    commonest = 0.0
    for c in range(classes):
        share = clusters.classes[c].share
        clusters.classes[c].share += ((c == label) - share) / min(tally.labels, 500)
        commonest = max(commonest, share)
        copy(clusters.shapes[MEAN, c], clusters.shapes[LAST_MEAN, c], features)
    _set_height(clusters, label)
    tally.trusted = tally.error < min(tally.model_error + TOLERANCE, 0.6 * (1 - commonest))


@kernel
def _follow(clusters: Clusters, x: Floats, may_lead: bool, logits: Floats) -> None:
    """One step of online EM on the means, for an unlabelled row."""
    tally, classes = clusters.tally[0], len(logits)
    _log_density(clusters, LAST_MEAN if may_lead else MEAN, x, logits, classes)
    if may_lead:
        old_fit = logits[largest(logits, classes)]
        _log_density(clusters, MEAN, x, logits, classes)
        gain = min(logits[largest(logits, classes)] - old_fit, 5.0)
        tally.departure += (gain - tally.departure) / 100
        tally.alone |= tally.departure > DEPARTURE
    softmax(logits, classes)
    for c in range(classes):
        mean = clusters.shapes[MEAN, c]
        pull = np.float32(logits[c] / max(SPAN * clusters.classes[c].share, 10))
        for j in range(len(mean)):
            mean[j] += pull * (x[j] - mean[j])


@kernel
def _reframe(clusters: Clusters, scaler: Scaler, classes: int) -> None:
    """Keep the clusters where they are among raw rows, now that the scaling has changed."""
    shapes, offset, gain = clusters.shapes, clusters.frame[0], clusters.frame[1]
    for j in range(shapes.shape[2]):
        stretch = np.float64(scaler.gain[j]) / gain[j] if gain[j] > 0 else 1.0
        shift = (np.float64(offset[j]) - scaler.offset[j]) * scaler.gain[j]
        for c in range(classes):
            for means in (MEAN, LAST_MEAN):
                shapes[means, c, j] = min(max(shapes[means, c, j] * stretch + shift, -CLIP), CLIP)
            shapes[VARIANCE, c, j] = min(shapes[VARIANCE, c, j] * stretch * stretch, 2.0)
        offset[j], gain[j] = scaler.offset[j], scaler.gain[j]
    for c in range(classes):
        _set_height(clusters, c)


@kernel
def _set_height(clusters: Clusters, c: int) -> None:
    volume = 1.0
    for j in range(clusters.shapes.shape[2]):
        volume *= clusters.shapes[VARIANCE, c, j] + LEAST_VARIANCE
    clusters.classes[c].log_height = math.log(
        (clusters.classes[c].share + 1e-3) / math.sqrt(volume)
    )


def _frozen_log_density(x: Tensor, means: Tensor, variances: Tensor, log_heights: Tensor) -> Tensor:
    return log_heights - 0.5 * ((x[:, None] - means).square() / variances).sum(2)

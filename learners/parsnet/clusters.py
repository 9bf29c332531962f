"""One Gaussian for each class, which unlabelled rows pull along when the classes drift.

They pull only while the Gaussians classify about as well as the whole model, which is the
evidence that classes are clusters. If labels stop and the clusters then move clearly away from
where the last label left them, every other head is out of date and this one answers alone.
"""

import math
from typing import NamedTuple

import numpy as np

from learners.compiled import Array, Floats
from learners.parsnet.arithmetic import copy, floats, kernel, largest, record, softmax
from learners.parsnet.standardise import CLIP, Scaler

SPAN = 60  # rows that the position of the clusters averages over, if unlabelled
LABEL_SPAN = 50  # and labels of one class
TOLERANCE = 0.04  # how much more often than the model the clusters may be wrong
DEPARTURE = 0.5  # nats a row by which the moved clusters must fit better than the old
LEAST_VARIANCE = 1e-4

CLUSTER = record(labels=float, share=float, log_height=float).dtype


class Clusters(NamedTuple):
    shapes: Floats
    """[MEAN, VARIANCE or LAST_MEAN, class, feature], under the scaling in `frame`."""
    frame: Floats
    classes: Array
    tally: Array


MEAN, VARIANCE, LAST_MEAN = range(3)


def new_clusters(features: int) -> Clusters:
    tally = record(
        labels=int, error=float, model_error=float, trusted=bool, departure=float, alone=bool
    )
    return Clusters(floats(3, 0, features), floats(2, features), np.zeros(0, CLUSTER), tally)


@kernel
def log_density(clusters: Clusters, means: int, x: Floats, logits: Floats, classes: int) -> None:
    shapes = clusters.shapes
    for c in range(classes):
        distance = np.float32(0)
        for j in range(shapes.shape[2]):
            gap = x[j] - shapes[means, c, j]
            distance += gap * gap / (shapes[VARIANCE, c, j] + np.float32(LEAST_VARIANCE))
        logits[c] = clusters.classes[c].log_height - 0.5 * distance


@kernel
def teach(clusters: Clusters, x: Floats, label: int, model_wrong: bool, logits: Floats) -> None:
    """Learn a label. `logits` is scratch space, as long as the classes known."""
    tally, classes, features = clusters.tally[0], len(logits), clusters.shapes.shape[2]
    log_density(clusters, MEAN, x, logits, classes)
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
def follow(clusters: Clusters, x: Floats, may_lead: bool, logits: Floats) -> None:
    """One step of online EM on the means, for an unlabelled row."""
    tally, classes = clusters.tally[0], len(logits)
    log_density(clusters, LAST_MEAN if may_lead else MEAN, x, logits, classes)
    if may_lead:
        old_fit = logits[largest(logits, classes)]
        log_density(clusters, MEAN, x, logits, classes)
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
def reframe(clusters: Clusters, scaler: Scaler, classes: int) -> None:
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

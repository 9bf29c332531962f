"""A stream with a plain rule, fed to a `Rig`."""

import numpy as np

from tests.support.stages import Rig, event, label

CLASSES = ["good", "faulty", "scrap"]


class Line(Rig):
    """Each class has its own high feature, and every second event is labelled at once."""

    def __init__(self, **sections):
        super().__init__(**sections)
        self.random, self.sent, self.truth = np.random.default_rng(0), 0, {}

    def run(self, count, labels=CLASSES, stream=None, wait=1000, shape=list, **named):
        """Returns the accuracy. `labels` are what each class is reported as, or None."""
        y = self.random.integers(3, size=count)
        X = self.random.normal(size=(count, 4)) + 5.0 * (np.arange(4) == y[:, None])
        ids, first = range(self.sent, self.sent + count), len(self.out["predictions"])
        self.truth |= {str(n): (x, c) for n, x, c in zip(ids, X, y, strict=True)}
        events = [
            event(n, n, shape(x), stream=stream, **named) for n, x in zip(ids, X, strict=True)
        ]
        told = [
            label(n, n, labels[c], stream=stream) for n, c in zip(ids, y, strict=True) if labels
        ]
        self.sent += count
        self.feed(events, told[::2], wait=wait)
        self.guesses = [p["label"] for p in self.out["predictions"][first:]]
        self.classes = y
        return self.accuracy() if len(self.guesses) == count else None

    def accuracy(self, names=CLASSES):
        return np.mean([g == names[c] for g, c in zip(self.guesses, self.classes, strict=True)])

    def snapshots(self, stream=None):
        return self.learn.stage.snapshots.of(stream)

    def stored(self):
        """Every value that the state topic holds after a checkpoint, by key."""
        self.checkpoint()
        return {k: v for host in self.hosts for k, v in host.topic.items() if v is not None}

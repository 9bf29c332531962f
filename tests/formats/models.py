"""Model files of every learner, at each width of row that changes what it holds.

`python -m tests.formats.models FILE` stores them. It uses documented names only, and each
release's file was written by that release's copy of it.
"""

import json
import sys
import tempfile
from pathlib import Path
from zipfile import ZIP_LZMA, ZipFile

import numpy as np

from learners import MPART, ParsNet
from tests.support.learners import orders


class Special(MPART):
    """A user's subclass."""


NAMED = None  # in place of a count of features
CASES = {  # a learner, and the features and rows that it has seen
    "unused": (ParsNet, 4, 0),
    "narrow": (ParsNet, 4, 1500),
    "no rows kept": (lambda **settings: ParsNet(keep_rows=False, **settings), 4, 1500),
    "medium": (ParsNet, 17, 300),
    "coded": (ParsNet, 33, 300),
    "wide": (ParsNet, 257, 60),
    "published": (ParsNet.published, 4, 1500),
    "warming up": (MPART, 4, 100),
    "projected": (MPART, 65, 600),
    "subclass": (Special, 4, 600),
    "named": (ParsNet, NAMED, 1500),
    "named view": (MPART, NAMED, 200),
}


def rows(features, count, seed):
    """Three classes, a fifth of them labelled."""
    if features is NAMED:
        return orders(count, seed)
    random = np.random.RandomState(seed)  # whose draws never change
    y = random.randint(3, size=count)
    X = random.normal(size=(count, features)) + 2.0 * (np.arange(features) % 3 == y[:, None])
    return X.round(1), ["abc"[label] if n % 5 == 0 else None for n, label in enumerate(y)]


def future(model, features):
    """Its probabilities now, and after more rows."""
    probes = rows(features, 20, seed=1)[0]
    now = model.predict_proba(probes).tolist()
    return now, model.partial_fit(*rows(features, 300, seed=2)).predict_proba(probes).tolist()


def store(path):
    with ZipFile(path, "x", ZIP_LZMA) as archive, tempfile.TemporaryDirectory() as folder:
        for name, (make, features, count) in CASES.items():
            model = make(random_state=0).partial_fit(*rows(features, count, seed=0))
            model.save(Path(folder, name))
            archive.write(Path(folder, name), name)
            archive.writestr(
                f"{name}.json", json.dumps([model.describe(), *future(model, features)])
            )


if __name__ == "__main__":
    store(sys.argv[1])

"""The member for free text, which the contract of members cannot reach with rows of numbers."""

import numpy as np
import pytest

from learners import ActiveLearner, Op, ParsNet
from tests.support.learners import rewrite, saved

SPELLINGS = np.random.default_rng(9).choice(list("abcdefghijklmnop"), (1200, 6))
WORDS = np.array(list(map("".join, SPELLINGS)))


def notes(n, seed=0):
    """Each class has 300 words of its own, far more than a few labels can show."""
    random = np.random.default_rng(seed)
    y = random.integers(3, size=n)
    topics = np.where(random.random((n, 8)) < 0.6, y[:, None], 3)
    rows = WORDS[300 * topics + random.integers(300, size=(n, 8))]
    return [{"note": " ".join(row)} for row in rows], y


def test_unlabelled_text_teaches_words_that_no_label_had():
    (X, y), probes = notes(4000), notes(500, seed=1)
    labels = np.where(np.arange(len(y)) % 100, np.nan, y)
    using, without = (
        ParsNet(random_state=0, use_unlabelled=use).partial_fit(X, labels).score(*probes)
        for use in (True, False)
    )
    assert using > without + 0.2


def test_text_that_comes_late_gets_the_member_however_the_model_is_stored(tmp_path):
    (X, y), states = notes(600), []
    X[:300] = [{"size": n % 7} for n in range(300)]
    for cuts in ([], [200, 301, 450]):
        model = ParsNet(random_state=0)
        for rows in np.split(np.arange(600), cuts):
            model.partial_fit([X[n] for n in rows], y[rows])
            model = ActiveLearner.from_bytes(ActiveLearner(model).to_bytes()).model
        states.append(saved(model, tmp_path))
    assert states[0] == states[1] and model._engine.members["words"].counts.any()


def test_a_label_that_is_taken_back_leaves_no_count():
    active, (X, _) = ActiveLearner(ParsNet(use_unlabelled=False)), notes(3)
    active.step(X, [Op.LABEL] * 3, ["a", "b", "a"], [0, 1, 2])
    active.step(X[1:2], [Op.RETRACT], ["b"], [1])
    assert active.model._engine.members["words"].counts.any(axis=0).tolist() == [True, False]


def test_a_file_with_too_few_buckets_is_refused():
    def shrink(meta, arrays):
        arrays["words.counts"] = arrays["words.counts"][:100]

    with pytest.raises(ValueError, match="not sound"):
        ActiveLearner.from_bytes(rewrite(ActiveLearner(ParsNet().partial_fit(*notes(9))), shrink))

"""The opening allowance: queries at a model's start, beside the budget."""

from itertools import pairwise

import numpy as np
import pytest

from learners import OPENING_SLOT, ActiveLearner, Budget, Op


def skewed(n=3000, classes=77):
    """The commonest class has a fifth of the rows, and the rarest one in 400."""
    random, shares = np.random.default_rng(0), 1 / np.arange(1, classes + 1)
    y = random.choice(classes, n, p=shares / shares.sum())
    return 2 * random.normal(size=(classes, 16))[y] + random.normal(size=(n, 16)), y


def ask(active, X, start=0):
    return active.step(X, [Op.EVENT] * len(X), [], start + np.arange(len(X))).queries


def test_it_finds_more_classes_than_chance_with_no_answer_yet(make):
    X, y = skewed()
    asked = [query.key for query in ask(ActiveLearner(make(), Budget(0, 1), opening=100), X)]
    assert len(asked) == 100 and max(asked) < 100 * OPENING_SLOT
    assert len(set(y[asked])) > 1.3 * len(set(y[:100]))


def test_it_tells_texts_apart(either):
    texts = ["my parcel never came"] * 400
    odd = {50: "please close my account", 170: "the card was declined", 290: "wrong colour sent"}
    rows = [{"note": odd.get(n, text)} for n, text in enumerate(texts)]
    asked = ask(ActiveLearner(either(), Budget(0, 1), opening=40), rows)
    assert {query.key for query in asked} >= odd.keys()


@pytest.mark.parametrize("strategy", ["explorer", "memory", "random"])
def test_it_is_counted_apart_from_the_budget(either, strategy):
    asked = ask(ActiveLearner(either(), Budget(1, 100), strategy, opening=40), skewed()[0])
    slots = [query.position // 100 for query in asked if not query.opening]
    assert len(asked) - len(slots) == 40 and len({query.key for query in asked}) == len(asked)
    assert len(set(slots)) == len(slots) >= 28


def test_there_is_none_unless_it_is_set(either):
    assert len(ask(ActiveLearner(either()), skewed()[0])) == 6


def test_splits_and_checkpoints_spend_it_once(either):
    X, asked = skewed()[0], []
    whole, active = (ActiveLearner(either(), opening=300) for _ in range(2))
    for start, stop in pairwise([0, 1, 2, 63, 64, 700, 1800, 2900, 3000]):
        asked += ask(active, X[start:stop], start)
        active = ActiveLearner.from_bytes(active.to_bytes())
    assert asked == ask(whole, X) and active.to_bytes() == whole.to_bytes()

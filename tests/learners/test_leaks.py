"""Columns that give the label away, and columns that only seem to."""

import numpy as np
import pyarrow as pa
import pytest

from learners import Features, leaking_columns

ROWS = 3000
RANDOM = np.random.default_rng(0)
NOISE, BAD = RANDOM.normal(size=ROWS), RANDOM.random(ROWS) < 0.05
SHOPS, SERIALS = RANDOM.integers(60, size=ROWS), np.arange(ROWS).astype(str)


def leaks(cells, labels=BAD):
    table = {"noise": NOISE, "x": cells}
    features = Features.infer(table)
    labels = pa.array(np.asarray(labels).astype(str), mask=np.arange(ROWS) % 3 == 0)
    return leaking_columns(features.encode(table), features.names, labels)


@pytest.mark.parametrize(
    ("cells", "how"),
    [
        (np.where(BAD, "refunded", "paid"), "its value"),
        (NOISE + 20 * BAD, "its value"),
        (1.7e9 + BAD, "its value"),
        (np.where(BAD, NOISE, np.nan), "whether it is filled"),
        (np.where(BAD, "2024-01-31", ""), "whether it is filled"),
        ("this is order " + SERIALS + np.where(BAD, ", Refunded", ""), "a word in it, such as 're"),
        ([["new", "lost"] if bad else ["new"] for bad in BAD], "a tag in it, such as 'lost'"),
    ],
)
def test_a_column_that_gives_the_label_away_is_found(cells, how):
    [(name, explanation)] = leaks(cells).items()
    assert (name, explanation[: len(how)]) == ("x", how)


def test_one_of_many_classes_may_be_given_away_each():
    assert list(leaks("queue" + SHOPS.astype(str), SHOPS)) == ["x"]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (NOISE + 4 * BAD, BAD),
        ("u" + SERIALS, BAD),
        ("shop" + SHOPS.astype(str), SHOPS % 2),
        (SHOPS, SHOPS % 2),
        (NOISE > 3, NOISE > 3),
        (SHOPS, NOISE > 2.2),
        (SHOPS, np.zeros(ROWS)),
    ],
    ids=["strong", "unique", "shops", "shop numbers", "too rare", "rare", "one class"],
)
def test_an_honest_column_raises_no_alarm(cells, labels):
    assert "x" not in leaks(cells, labels)

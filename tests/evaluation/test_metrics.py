import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from pipeline.simulation.metrics import CURVE_BINS, NONE, Confusion, Scores, Tally

pairs = st.lists(st.tuples(st.integers(0, 4), st.integers(NONE, 5)), min_size=1, max_size=60)


@given(pairs, st.integers(0, 60))
def test_metrics_are_scikit_learns(pairs, cut):
    truth, guesses = np.array(pairs).T
    confusion = Confusion()
    confusion.add(truth[:cut], guesses[:cut])
    confusion.add(truth[cut:], guesses[cut:])

    classes = np.arange(len(confusion.matrix))
    with warnings.catch_warnings(action="ignore"):
        precision, recall, _, support = sk.precision_recall_fscore_support(
            truth, guesses, labels=classes, zero_division=np.nan
        )
        balanced = sk.balanced_accuracy_score(truth, guesses)
        kappa = sk.cohen_kappa_score(truth, guesses)
        matrix = sk.confusion_matrix(truth, guesses, labels=classes)
    assert confusion.accuracy == pytest.approx(sk.accuracy_score(truth, guesses))
    assert confusion.balanced_accuracy == pytest.approx(balanced)
    assert confusion.kappa == (None if np.isnan(kappa) else pytest.approx(kappa))
    np.testing.assert_allclose(confusion.precision, precision)
    np.testing.assert_allclose(confusion.recall, recall)
    np.testing.assert_array_equal(confusion.support, support)
    np.testing.assert_array_equal(confusion.matrix, matrix)


def test_nothing_scored_is_no_figure():
    empty = Confusion()
    assert [empty.accuracy, empty.balanced_accuracy, empty.kappa, empty.majority] == [None] * 4


def test_baselines_skip_unlabelled_rows_and_keep_streams_apart():
    scores = Scores()
    for stream, truth in [("a", [0, 0, NONE]), ("b", [1]), ("a", [0, 1]), ("b", [1, 1])]:
        scores.add(np.arange(len(truth)), np.array(truth), np.zeros(len(truth), int), stream)
    assert (scores.no_change, scores.confusion.majority) == (4 / 7, 4 / 7)


@given(st.integers(1, 5000), st.integers(1, 700))
def test_a_tally_loses_nothing_as_its_bins_widen(rows, step):
    tally = Tally()
    for start in range(0, rows, step):
        tally.add(np.arange(start, min(start + step, rows)))
    expected = np.bincount(np.arange(rows) // tally.width, minlength=CURVE_BINS)
    np.testing.assert_array_equal(tally.sums, expected)

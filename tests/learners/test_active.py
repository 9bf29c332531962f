"""The budget, the strategies and checkpoints, over every learner."""

import subprocess
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learners import KINDS, MPART, ActiveLearner, Budget, Op
from learners.queries.budget import STRATEGIES
from learners.queries.sampler import QUERY, SAMPLER, offer

budgets = st.integers(1, 40).flatmap(lambda w: st.builds(Budget, st.integers(0, w), st.just(w)))
strategies = st.sampled_from(STRATEGIES)


def events(active, X):
    keys = active.events + np.arange(len(X))
    return active.step(X, np.full(len(X), Op.EVENT), [], keys)


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=(n, 2))


def mixed_stream(n, seed):
    """Events, late labels and repeats, with a third class that comes late."""
    random = np.random.default_rng(seed)
    ops = random.choice([Op.EVENT, Op.LABEL, Op.PREDICT], n, p=[0.7, 0.25, 0.05])
    keys = np.where(
        ops == Op.EVENT, np.arange(n), np.maximum(np.arange(n) - random.integers(30, size=n), 0)
    )
    X = random.normal(size=(n, 3)).astype(np.float32)
    X[random.random(X.shape) < 0.02] = np.nan
    labels = np.where(X[:, 0] > 0, "up", np.where(np.arange(n) > n // 2, "late", "down"))
    return X[keys], ops, labels[keys], keys


def feed(active, stream, span=slice(None)):
    X, ops, labels, keys = (column[span] for column in stream)
    return active.step(X, ops, labels[ops == Op.LABEL].tolist(), keys)


@pytest.mark.parametrize("kind", sorted(KINDS))
@settings(max_examples=12)
@given(budgets, strategies, st.lists(st.integers(0, 1500), max_size=8), st.integers(0, 99))
def test_splits_and_checkpoints_change_nothing(kind, budget, strategy, cuts, seed):
    stream = mixed_stream(1500, seed)
    whole, active = (ActiveLearner(KINDS[kind](random_state=1), budget, strategy) for _ in "ab")
    expected, queries = feed(whole, stream), []
    for start, stop in pairwise([0, *sorted(cuts), 1500]):
        step = feed(active, stream, slice(start, stop))
        shown = stream[1][start:stop] != Op.LABEL
        wanted = expected.proba[start:stop, : step.proba.shape[1]]
        np.testing.assert_array_equal(step.proba[shown], wanted[shown])
        np.testing.assert_array_equal(step.known, expected.known[start:stop])
        np.testing.assert_array_equal(step.version, expected.version[start:stop])
        queries += step.queries
        active = ActiveLearner.from_bytes(active.to_bytes())
    assert queries == expected.queries
    assert active.to_bytes() == whole.to_bytes()


def test_a_label_never_shows_in_an_earlier_row(make):
    active = ActiveLearner(make())
    ops = [Op.EVENT, Op.LABEL, Op.PREDICT, Op.LABEL, Op.LABEL, Op.EVENT]
    step = active.step(noise(6), ops, ["z", "z", "a"], range(6))
    assert active.classes == ["z", "a"]
    assert step.known.tolist() == [0, 0, 1, 1, 1, 2]
    assert step.version.tolist() == [0, 0, 1, 1, 2, 3]
    assert step.proba[[0, 2]].tolist() == [[0, 0], [1, 0]]
    assert active.events == 2


def test_a_repeated_event_changes_nothing(make):
    active = ActiveLearner(make(), Budget(1, 1))
    for _ in range(2):
        before = active.to_bytes()
        assert active.step(noise(5)[:, [0, 1, 1]], [Op.PREDICT] * 5, [], range(5)).queries == []
        assert active.to_bytes() == before
        feed(active, mixed_stream(700, 0))


@pytest.mark.parametrize(
    ("ops", "labels", "message"),
    [
        ([1, 1], ["a", "b"], "max_classes=1"),
        ([1, 1], ["a"], "one label for each"),
        ([1, 0], [None], "one label for each"),
        ([0, 3], [], "must be Op values"),
        ([0], [], "2 rows, but there are 1 ops"),
    ],
)
def test_a_refused_step_changes_nothing(ops, labels, message):
    active = ActiveLearner(MPART(max_classes=1))
    before = active.to_bytes()
    with pytest.raises(ValueError, match=message):
        active.step(noise(2), ops, labels, [0, 1])
    assert active.to_bytes() == before


@given(budgets, strategies, st.booleans())
def test_each_slot_asks_exactly_once(budget, strategy, equal_scores):
    X = np.ones((3 * budget.period, 2)) if equal_scores else noise(3 * budget.period)
    queries = events(ActiveLearner(MPART(), budget, strategy), X).queries
    assert len(queries) == 3 * budget.queries
    for slot, query in enumerate(queries):
        start, end = (k * budget.period // budget.queries for k in (slot, slot + 1))
        assert start <= query.key <= query.position < end


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_identical_rows_spend_exactly_the_budget(make, strategy):
    step = events(ActiveLearner(make(), Budget(3, 100), strategy), np.ones((2000, 2)))
    assert Counter(query.position // 100 for query in step.queries) == dict.fromkeys(range(20), 3)


@given(st.lists(st.tuples(budgets, strategies, st.integers(0, 60)), max_size=6))
def test_changed_settings_never_overspend(phases):
    active, asked = ActiveLearner(MPART()), []
    for budget, strategy, length in phases:
        active.configure(budget, strategy)
        for query in events(active, noise(length, active.events)).queries:
            asked.append(query.position)
            period = query.position // budget.period
            assert sum(position // budget.period == period for position in asked) <= budget.queries


def test_a_new_budget_takes_effect_and_an_unchanged_one_disturbs_nothing():
    active = ActiveLearner(MPART(), Budget(1, 10), "memory")
    events(active, noise(25))
    before = active.to_bytes()
    active.configure(Budget(1, 10), "memory")
    assert active.to_bytes() == before
    active.configure(Budget(1, 5), "memory")
    assert [query.position for query in events(active, noise(15)).queries] == [29, 34, 39]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_spent_slot_stays_silent_and_others_do_not(strategy):
    active = ActiveLearner(MPART(), Budget(2, 20), strategy)
    for position in (3, 3, 25, 25, 47):
        active.spend(position)
    active = ActiveLearner.from_bytes(active.to_bytes())
    assert [query.position // 10 for query in events(active, noise(60)).queries] == [1, 3, 5]
    active.spend(11)
    assert len(events(active, noise(10)).queries) == 1


@pytest.mark.parametrize("drop", ["label", "release", "spend"])
def test_memory_gives_up_its_candidate(make, drop):
    active, X = ActiveLearner(make(), Budget(1, 50), "memory"), noise(50)
    assert active.candidate is None
    events(active, X[:30])
    held = active.candidate
    assert held in range(30)
    active.release(12345)
    assert active.candidate == held
    if drop == "label":
        active.step(X[[held]], [Op.LABEL], ["a"], [held])
    else:
        getattr(active, drop)(held)
    assert active.candidate is None
    keys = [query.key for query in events(active, X[30:]).queries]
    assert keys == [] if drop == "spend" else keys[0] >= 30


def chosen_scores(strategy, scores, period):
    sampler, queries = np.zeros(1, SAMPLER), np.zeros(len(scores), QUERY)
    sampler["queries"], sampler["period"], sampler["max_pending"] = 1, period, 4
    sampler["strategy"] = STRATEGIES.index(strategy)
    for key, score in enumerate(scores):
        offer(sampler[0], key, score, queries)
    assert sampler["pending"] == 4
    return queries["score"][: sampler["written"][0]]


def test_strategies_choose_as_they_should():
    scores = np.random.default_rng(0).normal(size=10_000)
    np.testing.assert_array_equal(
        chosen_scores("memory", scores, 50), scores.reshape(-1, 50).max(1)
    )
    assert chosen_scores("explorer", scores, 50).mean() > 1.7
    assert abs(chosen_scores("random", scores, 50).mean()) < 0.2


@pytest.mark.parametrize("kind", ["mpart", "parsnet"])
def test_unanswered_queries_spread_over_the_regions(kind):
    reached = []
    for random in map(np.random.default_rng, range(5)):
        region = random.integers(8, size=2400)
        X = 10 * np.eye(8)[region] + random.normal(size=(2400, 8))
        active = ActiveLearner(KINDS[kind](random_state=0), Budget(0, 1))
        events(active, X[:1200])
        active.configure(Budget(1, 100), "memory")
        reached.append(len({region[query.key] for query in events(active, X[1200:]).queries}))
    assert np.mean(reached) >= 7  # twelve random queries reach 6.4


@pytest.mark.parametrize("text", ["", "1", "2/1", "1/0", "-1/5", "1.5/3", "1/10000000000"])
def test_a_bad_budget_is_refused(text):
    with pytest.raises(ValueError, match="budget"):
        Budget.parse(text)


def test_an_unknown_strategy_is_refused():
    with pytest.raises(ValueError, match="explorer, memory, random"):
        ActiveLearner(MPART(), strategy="best")


def test_reading_a_budget_imports_nothing_heavy():
    code = "import sys; from learners import Budget; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

"""A file with a good checksum and wrong contents is refused, or else is harmless.

Harm shows as a crash or a hang here, and as an IndexError under `make test-bounds`.
"""

import numpy as np
import pytest

from learners import ActiveLearner, Budget, Op
from learners.storage import files
from tests.support.learners import rewrite


@pytest.fixture(params=[(4, 0), (4, 40), (4, 2300), (70, 40), (70, 700)], ids=str)
def rows(request, blobs):
    """The rows of a model's past, and the next ones."""
    features, past = request.param
    X, y = blobs(past + 300, features=features)
    return (X[:past], y[:past]), (X[past:], y[past:])


@pytest.fixture
def active(make, rows):
    (X, y), (later, _) = rows
    active = ActiveLearner(make().partial_fit(X, y), Budget(1, 5), "memory")
    active.step(later[:22], [Op.EVENT] * 22, [], range(22))
    return active


def opens_and_runs(data, rows):
    try:
        active = ActiveLearner.from_bytes(data)
    except ValueError:
        return False
    X, y = rows[1]
    ops = np.where(np.arange(len(X)) % 10 == 9, Op.LABEL, Op.EVENT)
    active.step(X, ops, y[ops == Op.LABEL].tolist(), np.arange(len(X)) % 50)
    active.model.describe()
    return True


def whole_numbers(arrays):
    """Each array or field that could be an index or a count."""
    for name, array in arrays.items():
        for field in array.dtype.names or [...]:
            if array[field].size and array[field].dtype.kind in "ib":
                yield name, field


def test_no_whole_number_takes_a_kernel_out_of_bounds(active, rows):
    _, meta, arrays = files.unpack(active.to_bytes())
    outcomes = set()
    for name, field in whole_numbers(arrays):
        values = arrays[name][field]
        for wrong in (values + 1, values - 1, 0, -30_000, 30_000):
            changed = arrays[name].copy()
            changed[field] = wrong
            outcomes.add(opens_and_runs(files.pack(meta, arrays | {name: changed}), rows))
    assert outcomes == {True, False}


def test_an_array_of_another_shape_or_type_is_refused(active, rows):
    _, meta, arrays = files.unpack(active.to_bytes())
    for name, array in arrays.items():
        rest = {other: value for other, value in arrays.items() if other != name}
        wrong = [np.delete(array, 0, axis) for axis, length in enumerate(array.shape) if length]
        for changed in (*wrong, array[None], np.zeros(array.shape, "f2"), None):
            data = files.pack(meta, rest if changed is None else rest | {name: changed})
            assert not opens_and_runs(data, rows), name


@pytest.mark.parametrize(
    "wrong",
    [
        {"width": 5},
        {"width": -4},
        {"width": "4"},
        {"classes": [0, 1, 2, 3]},
        {"classes": [0, 1, 1]},
        {"classes": [[0], 1, 2]},
        {"names": ["a"]},
        {"parts": []},
        {"parts": None},
        {"settings": {"colour": 1}},
        {"learner": "Unheard"},
    ],
    ids=str,
)
def test_a_header_that_does_not_fit_the_arrays_is_refused(make, blobs, wrong):
    active = ActiveLearner(make().partial_fit(*blobs(50)))
    with pytest.raises(ValueError, match=r"not sound|upgrade"):
        ActiveLearner.from_bytes(rewrite(active, lambda meta, arrays: meta.update(wrong)))


def test_a_part_that_this_release_does_not_know_is_not_dropped(make, blobs):
    active = ActiveLearner(make().partial_fit(*blobs(50)))
    data = rewrite(active, lambda meta, arrays: meta["parts"].append(["oracle", 1]))
    with pytest.raises(ValueError, match=r"oracle.*upgrade"):
        ActiveLearner.from_bytes(data)

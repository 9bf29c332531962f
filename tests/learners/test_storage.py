from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import learners
from learners import MPART, ActiveLearner, storage

ARRAYS = {"empty": np.zeros((3, 0)), "table": np.arange(6).reshape(2, 3).T}
FILE = storage.pack({"name": "é"}, ARRAYS)


def test_round_trip():
    meta, arrays = storage.unpack(FILE)
    assert meta == {"name": "é"}
    np.testing.assert_equal(arrays, ARRAYS)
    assert all(array.flags.writeable for array in arrays.values())


@given(st.integers(0, len(FILE) - 1), st.integers(1, 255))
def test_any_damage_is_refused(index, flip):
    damaged = bytearray(FILE)
    damaged[index] ^= flip
    for data in (bytes(damaged), FILE[:index]):
        with pytest.raises(ValueError, match="model file"):
            storage.unpack(data)


def test_a_newer_format_is_named(monkeypatch):
    monkeypatch.setattr(storage, "VERSION", 0)
    with pytest.raises(ValueError, match="has format 1"):
        storage.unpack(FILE)


def test_a_model_file_and_a_checkpoint_are_told_apart(tmp_path):
    MPART().save(tmp_path / "model")
    with pytest.raises(ValueError, match="not a checkpoint"):
        ActiveLearner.from_bytes((tmp_path / "model").read_bytes())
    (tmp_path / "checkpoint").write_bytes(ActiveLearner(MPART()).to_bytes())
    with pytest.raises(ValueError, match="holds no learner"):
        learners.load(tmp_path / "checkpoint")


def test_the_first_format_still_opens():
    active = ActiveLearner.from_bytes(Path(__file__).with_name("mpart-v1.checkpoint").read_bytes())
    assert (active.events, str(active.budget), active.strategy) == (60, "1/10", "memory")
    assert active.model.predict([[1, 1], [58, 58]]).tolist() == ["low", "high"]

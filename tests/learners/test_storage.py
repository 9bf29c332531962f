import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_64_digest

import learners
from learners import MPART, ActiveLearner, ParsNet
from learners.encoder import open_encoder
from learners.encoder.network import Network
from learners.storage import files
from tests.support.learners import rewrite

ARRAYS = {"empty": np.zeros((3, 0)), "table": np.arange(6).reshape(2, 3).T}
FILE = files.pack({"name": "é"}, ARRAYS)


def test_round_trip():
    _, meta, arrays = files.unpack(FILE)
    assert meta == {"name": "é"}
    np.testing.assert_equal(arrays, ARRAYS)
    assert all(array.flags.writeable for array in arrays.values())


@given(st.integers(0, len(FILE) - 1), st.integers(1, 255))
def test_any_damage_is_refused(index, flip):
    damaged = bytearray(FILE)
    damaged[index] ^= flip
    for data in (bytes(damaged), FILE[:index]):
        with pytest.raises(ValueError, match="model file"):
            files.unpack(data)


def test_a_newer_format_is_named():
    with pytest.raises(ValueError, match="has format 99"):
        files.unpack(files.pack({}, {}, version=99))


def test_an_array_of_objects_is_refused():
    stored = np.ones(1, np.int64)
    data = files.pack({}, {"a": stored}).replace(b'"<i8"', b'"|O" ')[: -files.CHECKSUM_BYTES]
    with pytest.raises(ValueError, match="not an array of plain values"):
        files.unpack(data + xxh3_64_digest(data))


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


@dataclass(kw_only=True, eq=False)
class Cautious(MPART):
    threshold: float = 0.5


class Renamed(ParsNet):
    pass


@pytest.mark.parametrize("model", [Cautious(threshold=0.9), Renamed(), Renamed.published()])
def test_a_subclass_is_loaded_as_what_it_was(model, blobs, tmp_path):
    X, y = blobs(100)
    model.fit(X, y).save(tmp_path / "model")
    checkpoint = ActiveLearner(model).to_bytes()
    for found in (learners.load(tmp_path / "model"), ActiveLearner.from_bytes(checkpoint).model):
        assert (type(found), found.get_params()) == (type(model), model.get_params())
        np.testing.assert_array_equal(found.predict_proba(X), model.predict_proba(X))


def test_each_part_is_migrated_once(make, blobs, monkeypatch):
    active, migrated = ActiveLearner(make().partial_fit(*blobs(50))), []
    data, parts = active.to_bytes(), active.model._feed.parts()
    for kind in set(map(type, parts.values())):
        migrations = (*kind.migrations, lambda arrays: migrated.append(arrays) or arrays)
        monkeypatch.setattr(kind, "migrations", migrations)
    ActiveLearner.from_bytes(data)
    assert len(migrated) == len(parts)


def test_a_file_cannot_have_a_module_imported():
    data = rewrite(ActiveLearner(Renamed()), lambda meta, arrays: meta.update(module="this"))
    with pytest.raises(ValueError, match="saved by a Renamed; import that class from this first"):
        ActiveLearner.from_bytes(data)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    "shapes",
    [[(3, 4)], [(2, 4), (5, 2)], [(3, 4), (4, 2)], [(3, 4), (5, 2), (9, 1)], [(3, 4), (5,)]],
)
def test_an_encoder_whose_layers_do_not_fit_is_refused(shapes, tmp_path):
    levels, *layers = (np.ones(shape, np.float32) for shape in shapes)
    Network(levels, layers).save(tmp_path / "encoder")
    with pytest.raises(ValueError, match="not sound"):
        open_encoder(tmp_path / "encoder")

"""Model files of each release open whole, and go on learning as they did then."""

import json
from pathlib import Path
from unittest.mock import ANY
from zipfile import ZipFile

import numpy as np
import pytest

import learners
from learners.storage import files
from tests.formats.models import CASES, future

FILES = ["models-1.zip", "models-2-81530e0.zip", "models-2.zip", "models-2-anchors.zip"]


@pytest.fixture
def archive(request):
    with ZipFile(Path(__file__).with_name(request.param)) as opened:
        yield opened


@pytest.mark.parametrize(
    ("archive", "name"),
    [(file, name) for file in FILES for name in CASES if "named" not in name or file in FILES[2:]],
    indirect=["archive"],
)
def test_a_model_goes_on_as_it_did(archive, name, tmp_path):
    make, features, _ = CASES[name]
    model = learners.load(archive.extract(name, tmp_path))
    assert type(model) is type(make())
    assert model.get_params() == make(random_state=0).get_params()
    figures, *expected = json.loads(archive.read(f"{name}.json"))
    added = {"tokens": 0, "trees": 0} if isinstance(model, learners.ParsNet) else {}
    assert model.describe() == added | {"doubted": 0} | figures | {"bytes": ANY}
    for found, then in zip(future(model, features), expected, strict=True):
        np.testing.assert_allclose(found, then, atol=0.02)  # on any CPU


@pytest.mark.parametrize("archive", FILES[:2], indirect=True)
@pytest.mark.parametrize("name", ["narrow", "warming up"])
def test_a_model_that_learned_its_numbers_unmended_keeps_them_so(archive, name, tmp_path):
    model = learners.load(archive.extract(name, tmp_path))
    model.partial_fit(np.exp(5 * np.random.default_rng(0).normal(size=(500, 4))))
    model.save(tmp_path / "later")
    assert not learners.load(tmp_path / "later")._feed.inputs.conditions["sampled"].any()


@pytest.mark.parametrize("archive", ["models-1.zip"], indirect=True)
def test_a_first_format_file_of_a_subclass_that_is_gone_opens_as_its_base(archive, tmp_path):
    version, meta, arrays = files.unpack(archive.read("subclass"))
    files.write(tmp_path / "model", files.pack(meta | {"learner": "Gone"}, arrays, version))
    assert type(learners.load(tmp_path / "model")) is learners.MPART

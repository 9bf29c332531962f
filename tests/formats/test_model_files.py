"""Model files that commit 84d334f wrote open whole, and go on learning as they did then."""

import json
from pathlib import Path
from unittest.mock import ANY
from zipfile import ZipFile

import numpy as np
import pytest

import learners
from learners.storage import files
from tests.formats.models import CASES, future


@pytest.fixture
def archive():
    with ZipFile(Path(__file__).with_name("models-1.zip")) as opened:
        yield opened


@pytest.mark.parametrize("name", CASES)
def test_a_model_goes_on_as_it_did(archive, name, tmp_path):
    make, features, _ = CASES[name]
    model = learners.load(archive.extract(name, tmp_path))
    assert type(model) is type(make())
    assert model.get_params() == make(random_state=0).get_params()
    figures, *expected = json.loads(archive.read(f"{name}.json"))
    assert model.describe() == figures | {"bytes": ANY}
    for found, then in zip(future(model, features), expected, strict=True):
        np.testing.assert_allclose(found, then, atol=0.02)  # on any CPU


def test_a_first_format_file_of_a_subclass_that_is_gone_opens_as_its_base(archive, tmp_path):
    version, meta, arrays = files.unpack(archive.read("subclass"))
    files.write(tmp_path / "model", files.pack(meta | {"learner": "Gone"}, arrays, version))
    assert type(learners.load(tmp_path / "model")) is learners.MPART

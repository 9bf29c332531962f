"""The real all-MiniLM-L6-v2, from Hugging Face's hub or its cache."""

import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from learners import load, open_text_model

NAME = "Xenova/all-MiniLM-L6-v2"
FILES = "tokenizer.json", "onnx/model_quantized.onnx"


@pytest.fixture(scope="module")
def model(text_model):
    return open_text_model(text_model)


@pytest.fixture
def folder(model, tmp_path):
    for file in FILES:
        (tmp_path / Path(file).name).symlink_to(huggingface_hub.try_to_load_from_cache(NAME, file))
    return tmp_path


def cosine(first, second):
    first, second = (np.frombuffer(vector, np.int8).astype(float) for vector in (first, second))
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def test_texts_that_mean_the_same_point_the_same_way(model):
    lost = model("I have lost my card")
    assert len(lost) == model.width == 384
    assert cosine(lost, model("my debit card is missing")) > 0.6
    assert cosine(lost, model("what is the weather in Rome")) < 0.2


def test_a_text_is_embedded_once_and_always_alike(model):
    first = model("a parcel came late")
    assert model("a parcel came late") is first
    model.forget()
    assert (again := model("a parcel came late")) == first and again is not first


def test_any_text_is_taken_and_a_long_one_is_cut(model):
    assert model("late " * 200 + "parcel") == model("late " * 100_000)
    assert len(model("")) == len(model("\ud800\x00")) == 384


def test_a_cached_model_is_shared_and_needs_no_network(model, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert open_text_model(NAME) is model


def test_the_identity_is_that_of_the_files_wherever_they_are(model, folder):
    assert open_text_model(folder).identity == model.identity
    rules = (tokenizer := folder / "tokenizer.json").read_text()
    tokenizer.unlink()
    tokenizer.write_text(rules.replace('"lowercase": true', '"lowercase": false'))
    assert open_text_model(str(folder)).identity != model.identity


def test_a_wrong_folder_is_named(folder):
    with pytest.raises(ValueError, match=r"text model '.*absent': no such folder"):
        open_text_model(folder / "absent")
    (folder / "model_quantized.onnx").unlink()
    with pytest.raises(ValueError, match=r"it needs tokenizer\.json, and one of"):
        open_text_model(folder)
    (folder / "model.onnx").write_text("no model")
    with pytest.raises(ValueError, match=r"text model .*model\.onnx"):
        open_text_model(folder)


def test_the_missing_extra_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ValueError, match=r"needs onnxruntime: install weakstream\[text\]"):
        open_text_model(folder)


def test_a_model_file_takes_its_weights_from_anywhere_and_refuses_others(either, folder, tmp_path):
    rows = [{"note": "my card has not come yet"}, {"note": "what is the rate of exchange"}]
    learner = either().set_params(text_model=NAME).partial_fit(rows * 5, ["card", "rate"] * 5)
    learner.save(path := tmp_path / "model")
    moved = load(path, text_model=folder)
    np.testing.assert_array_equal(moved.predict_proba(rows), learner.predict_proba(rows))

    (other := tmp_path / "other").mkdir()
    (other / "tokenizer.json").write_bytes((folder / "tokenizer.json").read_bytes() + b" ")
    (other / "model.onnx").symlink_to(folder / "model_quantized.onnx")
    with pytest.raises(ValueError, match="trained with text model"):
        load(path, text_model=other)

"""`evaluate` on tables of ids, categories and text."""

import json

import numpy as np
import pytest


@pytest.fixture
def saved(tmp_path):
    def save(rows, name="events.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    return save


def test_it_says_how_each_column_was_read_and_which_gives_the_label_away(blobs, run, evaluate):
    labels = ["kept", "returned"] * 100
    columns = {"id": range(200), "day": ["31.01.2024"] * 200, "refund": [None, 9.5] * 100}
    path = blobs(200, **columns, **{"class": labels})
    figures = evaluate(path)
    assert list(figures["columns"]) == ["x", "y", "day", "refund"]
    assert figures["columns"]["day"] == {"kind": "time", "reading": "time with the day first"}
    assert (figures["left_out"], list(figures["leaks"])) == ({"id": "ids"}, ["refund"])
    assert "Column 'refund' may give the label away: whether it is filled" in run(path).stdout
    assert evaluate(path, "--ignore refund")["leaks"] == {}


def test_a_row_of_blank_text_is_still_predicted(saved, evaluate):
    rows = [{"note": note, "class": "a"} for note in ("it rattles a bit", "", None)]
    assert evaluate(saved(rows))["scored"] == 3


@pytest.mark.parametrize("options", ["--hold-out 300", "--shuffle --hold-out {}"])
def test_a_category_of_many_values_is_learned(saved, evaluate, options):
    random = np.random.default_rng(0)
    classes = random.integers(2, size=150).tolist()
    rows = [{"shop": f"s{n}", "class": classes[n]} for n in random.integers(150, size=2000)]
    other = saved(rows[:300], "other.jsonl")
    assert evaluate(saved(rows), options.format(other))["accuracy"] > 0.95


def test_a_text_model_knows_words_that_no_label_has_shown(saved, evaluate, text_model):
    words = {
        "animal": "dog cat horse cow sheep goat wolf fox lion tiger bear zebra monkey rabbit deer",
        "city": "Paris Rome Berlin Madrid Tokyo Oslo Vienna Prague Dublin Lima Cairo Seoul Milan",
    }
    rows = [{"note": f"a picture of {w}", "class": c} for c in words for w in words[c].split()]
    new, known = rows[::3], [row for n, row in enumerate(rows) if n % 3]
    options = f"--shuffle --hold-out {saved(new, 'new.jsonl')} --text-model {text_model}"
    taught = [row | {"note": f"{row['note']} {n}"} for n in range(8) for row in known]
    assert evaluate(saved(taught), options)["accuracy"] >= 0.9


def test_a_text_model_that_is_not_there_is_one_line(blobs, weakstream, tmp_path):
    words = "evaluate", blobs(10), "--target=class", "--text-model", tmp_path / "absent"
    assert weakstream.refusal(*words).endswith("absent': no such folder")

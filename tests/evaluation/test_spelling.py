"""A table's classes follow the same rule as the library's and the topics'."""

import pytest


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (("ok", "?", "bad", "NA", "NaN"), ["bad", "ok"]),
        (("True", "true", "FALSE", "False"), ["false", "true"]),
        (("GOOD", "good", "\uff47\uff4f\uff4f\uff44", "faulty"), ["faulty", "good"]),
    ],
)
def test_spellings_are_one_class_and_blanks_are_none(blobs, evaluate, spellings, classes):
    found = evaluate(blobs(300, spellings))["classes"]
    assert sorted(name.lower() for name in found) in (classes, ["faulty", spellings[2]])


def test_a_class_is_spelt_as_it_first_came(blobs, predictions):
    found = predictions(blobs(90_000, **{"class": ["Up", "down"] + ["UP", "DOWN"] * 44_999}))
    assert list(found[-1]["probabilities"]) == ["Up", "down"]


def test_a_class_that_looks_blank_can_be_named(blobs, evaluate):
    assert list(evaluate(blobs(300, ("EU", "NA")), "--class NA")["classes"]) == ["EU", "NA"]


def test_a_near_twin_is_pointed_out(blobs, run):
    assert "are two classes" in run(blobs(300, ("good", "good.", "faulty"))).stdout
    assert "are two classes" not in run(blobs(300, ("A", "A+", "A-", "1.5", "15"))).stdout


def test_a_hold_out_file_shares_classes_in_any_case_or_is_refused(blobs, run, evaluate):
    train = blobs(300, ("ok", "bad"))
    assert evaluate(train, f"--hold-out {blobs(99, ('OK', 'BAD'), 'a.csv')}")["accuracy"] > 0.95
    refusal = run(train, f"--hold-out {blobs(99, ('ok.', 'bad.'), 'b.csv')}").stderr
    assert "share no class: blobs.csv has 'bad', 'ok', and b.csv has 'bad.', 'ok.'" in refusal

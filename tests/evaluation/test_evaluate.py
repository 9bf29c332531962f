import csv
import statistics
from itertools import pairwise

import numpy as np
import pytest
from sklearn import metrics as sk

from learners import KINDS
from pipeline.tables import open_table
from pipeline.tables.formats import delimited


def versions(predictions):
    """How many labels each row's prediction had the benefit of."""
    return np.array([prediction["model_version"] for prediction in predictions])


@pytest.mark.parametrize("learner", ["parsnet", "mpart"])
def test_the_figures_are_those_of_the_predictions(blobs, evaluate, predictions, learner):
    path, options = blobs(), f"--learner {learner} --labelled 10%"
    figures = evaluate(path, options)
    guesses = [prediction["label"] or "" for prediction in predictions(path, options)]
    truth = [row["class"] for row in csv.DictReader(path.read_text().splitlines())]

    assert (figures["rows"], figures["queries"]) == (2000, 0)
    assert 150 < figures["labels"] < 250
    assert figures["accuracy"] == pytest.approx(sk.accuracy_score(truth, guesses))
    assert figures["accuracy"] > 0.9
    assert figures["kappa"] == pytest.approx(sk.cohen_kappa_score(truth, guesses))
    assert figures["abstained"] == guesses.count("") > 0
    assert list(figures["classes"]) == ["cat", "dog", "eel"]
    repeats = sum(a == b for a, b in pairwise(truth))
    commonest = max(map(truth.count, set(truth)))
    assert figures["baselines"] == {"majority": commonest / 2000, "no_change": repeats / 2000}


@pytest.mark.parametrize("learner", ["parsnet", "mpart"])
def test_labels_of_pure_chance_are_not_predicted(blobs, evaluate, learner):
    noise = np.random.default_rng(1).integers(2, size=2000)
    figures = evaluate(blobs(**{"class": noise}), f"--learner {learner} --budget 1/50")
    assert figures["accuracy"] < 0.55


def test_with_no_label_the_model_abstains(blobs, evaluate):
    figures = evaluate(blobs(300), "--labelled 0")
    assert (figures["accuracy"], figures["abstained"], figures["labels"]) == (0, 300, 0)


@pytest.mark.parametrize(
    ("options", "known"),
    [
        ("", lambda row: row),
        ("--delay 30", lambda row: np.maximum(row - 30, 0)),
        ("--batch 100", lambda row: row // 100 * 100),
        ("--warm-up 50 --labelled 0", lambda row: np.minimum(row, 50)),
        ("--delay 30 --window 30", lambda row: np.maximum(row - 30, 0)),
        ("--delay 31 --window 30", lambda row: 0 * row),
        ("--labelled 0 --budget 2/100", lambda row: row // 50),
        ("--labelled 0 --budget 1/50 --answer-delay 70", lambda row: np.maximum(row - 70, 0) // 50),
    ],
)
def test_a_label_is_learned_when_it_is_due(blobs, predictions, options, known):
    np.testing.assert_array_equal(versions(predictions(blobs(400), options)), known(np.arange(400)))


def test_each_label_has_its_own_delay(blobs, predictions, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 6144)
    random, rows = np.random.default_rng(2), np.arange(1500)
    delays, never = random.integers(400, size=1500), random.random(1500) < 0.3
    path = blobs(1500, wait=np.ma.masked_array(delays, never))
    due = np.sort((rows + delays)[~never])
    np.testing.assert_array_equal(
        versions(predictions(path, "--delay-column wait")), due.searchsorted(rows)
    )


def test_the_share_that_each_window_catches_is_what_it_learns(blobs, evaluate):
    figures = evaluate(blobs(), "--delay 0..200 --window 50,200 --rows 1900")
    assert figures["windows"]["50 rows"] == pytest.approx(0.25, abs=0.03)
    short, long = figures["results"]
    assert short["labels"] == pytest.approx(1900 * figures["windows"]["50 rows"], abs=15)
    assert long["labels"] == pytest.approx(1800, abs=20)
    assert short["scored"] == long["scored"] == 1900


@pytest.mark.parametrize("strategy", ["explorer", "memory"])
def test_neither_chunking_nor_a_report_changes_a_result(
    blobs, predictions, monkeypatch, tmp_path, strategy
):
    options = f"--learner mpart --budget 3/500 --strategy {strategy} --labelled 0.02 --delay 0..90"
    path, options = blobs(1200), f"{options} --answer-error 0.3 --answer-delay 9"
    whole = predictions(path, options)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 6144)
    assert len(list(open_table(path))) > 5
    assert predictions(path, f"{options} --report {tmp_path / 'r.html'}") == whole
    assert predictions(path, f"{options} --seed 1") != whole


@pytest.mark.parametrize("strategy", ["explorer", "memory", "random"])
def test_the_annotator_teaches_within_the_budget(blobs, evaluate, strategy):
    figures = evaluate(blobs(), f"--learner mpart --labelled 0 --budget 1/50 --strategy {strategy}")
    assert figures["queries"] == figures["answers"] == figures["labels"] == 40
    assert figures["accuracy"] > 0.8
    assert (40 * figures["queried_accuracy"]) == pytest.approx(
        round(40 * figures["queried_accuracy"])
    )


def test_an_annotator_who_is_always_wrong_teaches_the_opposite(blobs, evaluate):
    options = "--learner mpart --labelled 0 --budget 1/50 --answer-error 1"
    assert evaluate(blobs(classes=(-1, 1)), options)["accuracy"] < 0.1


def test_held_out_rows_are_scored_by_the_final_model_and_never_learned(blobs, evaluate):
    path = blobs()
    figures = evaluate(path, "--hold-out 500")
    assert (figures["rows"], figures["labels"], figures["scored"]) == (1500, 1500, 500)

    [chunk], model = open_table(path, "class"), KINDS["parsnet"](random_state=0)
    labels = chunk.labels.to_pylist()
    for row in range(1500):
        model.partial_fit(chunk.X[[row]]).teach(chunk.X[[row]], [labels[row]])
    assert figures["accuracy"] == pytest.approx(model.score(chunk.X[1500:], labels[1500:]))


def test_the_hold_out_can_be_another_file(blobs, evaluate):
    swapped = blobs(classes=("dog", "eel", "cat"), name="test.csv")
    figures = evaluate(blobs(), f"--hold-out {swapped}")
    assert figures["stream_accuracy"] > 0.9 > 0.1 > figures["accuracy"]


def test_a_shuffled_sample_comes_from_all_but_the_held_out_rows(blobs, evaluate):
    sorted_classes = np.repeat(["first", "second", "held"], [900, 900, 200])
    path = blobs(**{"class": sorted_classes}, z=np.repeat([0, 50, 99], [900, 900, 200]))
    assert list(evaluate(path, "--rows 300")["classes"]) == ["first"]
    figures = evaluate(path, "--rows 300 --shuffle --hold-out 200")
    assert (figures["rows"], figures["accuracy"]) == (300, 0)
    assert "second" in figures["classes"]
    assert figures["stream_accuracy"] > 0.9


def test_one_call_compares_every_combination_over_seeds(blobs, evaluate, run):
    path, shared = blobs(600), "--labelled 0.01 --strategy random"
    options = f"{shared} --learner parsnet,mpart --budget 1/200 --budget 1/100 --seed 5 --seeds 2"
    results = evaluate(path, options)["results"]
    assert [(r["learner"], r["budget"], r["queries"]) for r in results] == [
        ("parsnet", "1/200", 3),
        ("parsnet", "1/100", 6),
        ("mpart", "1/200", 3),
        ("mpart", "1/100", 6),
    ]
    alone = [
        evaluate(path, f"{shared} --learner mpart --budget 1/100 --seed {seed}")["accuracy"]
        for seed in (5, 6)
    ]
    assert results[3]["accuracy"] == pytest.approx(statistics.mean(alone))
    assert results[3]["accuracy_sd"] == pytest.approx(statistics.stdev(alone))

    printed = run(path, options)
    assert "Read as number: x, y" in printed.stderr
    for text in ("mpart, 1/100 random", f"{results[3]['accuracy']:.1%} ±", "no-change baseline"):
        assert text in printed.stdout


def test_class_names_stay_text_on_the_terminal(blobs, run):
    printed = run(blobs(100, classes=("[bold]a", "\x1b[2Jb"))).stdout
    assert "[bold]a" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--labelled 25", "not a share"),
        ("--labelled nan", "not a share"),
        ("--learner forest", "not one of parsnet, mpart"),
        ("--budget 5", "write B/W"),
        ("--strategy memory", "it needs a --budget"),
        ("--delay 5m", "not a number of rows"),
        ("--delay 9..3", "runs backwards"),
        ("--hold-out 400", "leaves none to learn from"),
        ("--hold-out absent.csv", "no such file"),
        ("--target x", "is the target a measurement?"),
        ("--seeds 2 --predictions {path}.jsonl", "takes one learner"),
        ("--report {path}", "is the input"),
        ("--report {path}.d/r.html", "there is no folder"),
    ],
)
def test_a_wrong_option_is_refused_with_its_cause(blobs, run, options, message):
    path = blobs(400)
    before, result = path.read_bytes(), run(path, options.format(path=path))
    assert result.exit_code != 0
    assert message in result.stderr.splitlines()[-1]
    assert (result.stdout, path.read_bytes()) == ("", before)


def test_electricity_beats_its_majority_from_a_quarter_of_late_labels(data_dir, evaluate):
    figures = evaluate(data_dir / "electricity.csv", "--labelled 0.25 --delay 100")
    assert figures["rows"] == 45_312
    assert figures["baselines"] == pytest.approx({"majority": 0.575, "no_change": 0.853}, abs=1e-3)
    assert figures["accuracy"] > 0.74


@pytest.mark.parametrize(("budget", "queries"), [("", 40), ("--budget 1/500", 44)])
def test_an_opening_allowance_is_answered_and_counted_apart(blobs, evaluate, budget, queries):
    figures = evaluate(blobs(), f"--labelled 0 --opening 40 {budget}")
    assert (figures["opening_queries"], figures["queries"], figures["answers"]) == (
        40,
        queries,
        queries,
    )
    assert figures["accuracy"] > 0.9

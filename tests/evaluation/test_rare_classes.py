"""`evaluate` on a rare class: its figures, thresholds, and positives that alone are reported."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, log_loss

ROWS = 20_000
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, 3))
FRAUD = RANDOM.random(ROWS) < 1 / (1 + np.exp(6.3 - 2.2 * X[:, 0] - 1.5 * X[:, 1]))


@pytest.fixture
def orders(tmp_path):
    def write(others="ok"):
        table = pd.DataFrame(X, columns=list("abc"))
        table["day"] = pd.Timestamp("2026-01-05") + pd.to_timedelta(np.arange(ROWS), "min")
        table["class"] = np.where(FRAUD, "fraud", others)
        table.to_csv(tmp_path / "orders.csv", index=False)
        return tmp_path / "orders.csv"

    return write


def of_fraud(predictions):
    return np.array([p["probabilities"].get("fraud", 0) for p in predictions])


def test_average_precision_and_log_loss_are_scikit_learns(orders, evaluate, predictions):
    figures, found = evaluate(orders()), of_fraud(predictions(orders()))
    assert figures["rare_class"] == "fraud"
    ranked = figures["classes"]["fraud"]["average_precision"]
    assert figures["average_precision"] == ranked
    assert ranked == pytest.approx(average_precision_score(FRAUD, found), abs=0.002)
    loss = log_loss(FRAUD[1:], found[1:].clip(1e-6, 1 - 1e-6))
    assert figures["log_loss"] == pytest.approx(loss, abs=1e-4)


def test_a_rare_class_leads_the_table_and_the_report_shows_its_trade(orders, blobs, run, tmp_path):
    shown = run(orders(), f"--rows 4000 --report {tmp_path / 'r.html'}").stdout
    assert shown.startswith("The class 'fraud' is rare")
    assert shown.index("Precision") < shown.index("Log loss") < shown.index("Accuracy")
    page = (tmp_path / "r.html").read_text()
    assert "Precision against recall: fraud" in page and "Share of events" in page
    assert run(blobs()).stdout.split()[:2] == ["Learner", "Accuracy"]


def test_a_threshold_decides_the_label_and_leaves_the_probabilities(orders, predictions):
    found = predictions(orders(), "--rows 4000 --threshold Fraud=0.1")
    assert of_fraud(found).tolist() == of_fraud(predictions(orders(), "--rows 4000")).tolist()
    for prediction in (p for p in found if len(p["probabilities"]) == 2):
        probabilities, label = prediction["probabilities"], prediction["label"]
        assert label == ("fraud" if probabilities["fraud"] >= 0.1 else "ok")
        assert prediction["confidence"] == probabilities[label]


@pytest.mark.parametrize("learner", ["parsnet", "mpart"])
@pytest.mark.parametrize("share", [0.01, 0.1])
def test_a_share_is_held(orders, predictions, learner, share):
    found = predictions(orders(), f"--learner {learner} --delay 200 --share fraud={share}")
    flagged = np.array([p["label"] == "fraud" for p in found])[2000:]
    assert flagged.mean() == pytest.approx(share, rel=0.1)
    assert FRAUD[2000:][flagged].mean() > 4 * FRAUD.mean()


@pytest.mark.parametrize("precision", [0.3, 0.5, 0.7])
def test_a_precision_is_held(orders, evaluate, precision):
    own = evaluate(orders(), f"--delay 200 --precision fraud={precision}")["classes"]["fraud"]
    assert own["precision"] == pytest.approx(precision, abs=0.05) and own["recall"] > 0.1


@pytest.mark.parametrize("option", ["--share fraud=5%", "--precision fraud=0.5", "--silence ok"])
def test_how_rows_are_batched_changes_no_prediction(orders, predictions, tmp_path, option):
    options = f"--rows 3000 --delay 0..100 {option}"
    in_steps = predictions(orders(), f"{options} --report {tmp_path / 'r.html'}")
    assert in_steps == predictions(orders(), options)


def test_a_threshold_holds_on_held_out_rows(orders, evaluate):
    plain, low = (evaluate(orders(), f"--hold-out 9000 {o}") for o in ("", "--threshold fraud=5%"))
    assert low["classes"]["fraud"]["recall"] > plain["classes"]["fraud"]["recall"] + 0.2
    assert low["average_precision"] == plain["average_precision"] > 0.4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--threshold 0.2", "as in fraud=0.2"),
        ("--threshold fraud=0.2 --share FRAUD=1%", "only one"),
        ("--precision fraud=1", "less than 1"),
    ],
)
def test_a_wrong_rule_is_refused(blobs, run, options, cause):
    assert cause in run(blobs(), options).stderr


@pytest.mark.parametrize("delay", ["0..100", "1200..1900"])
def test_silence_is_calibrated_from_the_first_window_and_as_good_as_all_labels(
    orders, evaluate, predictions, delay
):
    options = f"--silence ok --window 2000 --delay {delay}"
    found = of_fraud(predictions(orders(others=""), options))
    for rows in np.split(np.arange(2000, ROWS), 3):
        assert found[rows].mean() == pytest.approx(FRAUD.mean(), rel=0.2)
    silent, whole = evaluate(orders(others=""), options), evaluate(orders(), "--delay 2000")
    assert silent["average_precision"] > whole["average_precision"] - 0.02
    assert silent["labels"] == pytest.approx(ROWS - 2000, abs=3) and silent["scored"] == ROWS


def test_positives_alone_are_pointed_out(orders, run, evaluate):
    assert "Every label is 'fraud'" in run(orders(others="?"), "--rows 2000").stdout
    assert evaluate(orders(others="?"), "--rows 2000")["accuracy"] == 0

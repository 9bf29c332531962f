from click.testing import CliRunner

from tests.docs.pages import documented
from tests.faults.harness import FAULTS, Harness, main


def test_every_guarantee_holds_through_one_fault_of_each_kind(needs, tmp_path, monkeypatch):
    needs("kafka")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    words = documented("python -m tests.faults.harness").split()[3:]
    words += ["--events=60000", "--seed=0", *(f"--fault={fault}" for fault in FAULTS)]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.output.endswith("Every guarantee held.\n"), result.output


def test_the_harness_fails_with_transactions_off(kafka, tmp_path):
    harness = Harness(kafka, tmp_path, seed=0, transactions=False)
    broken = harness.run(["kill_in_transaction"], events=10_000)
    assert any("several" in violation for violation in broken), broken

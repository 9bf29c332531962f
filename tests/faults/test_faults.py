from tests.faults.harness import FAULTS, Harness
from tests.support.broker import Broker


def test_every_guarantee_holds_through_one_fault_of_each_kind(needs, tmp_path):
    needs("java", "mvn")
    with Broker(tmp_path / "kafka") as broker:
        assert Harness(broker, tmp_path, seed=0).run(FAULTS, events=60_000) == []


def test_the_harness_fails_with_transactions_off(kafka, tmp_path):
    harness = Harness(kafka, tmp_path, seed=0, transactions=False)
    broken = harness.run(["kill_in_transaction"], events=10_000)
    assert any("several" in violation for violation in broken), broken

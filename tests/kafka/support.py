"""What the tests of a worker on real Kafka share."""

import json
import sys

from tests.support.stages import event, label

MPART = {"kind": "mpart"}


def patched(code):
    """A `weakstream` that runs some code first."""
    return [sys.executable, "-c", f"{code}\nfrom pipeline.cli import main; main()"]


def refusal(worker):
    assert worker.wait(90) == 1
    return worker.log.read_text().splitlines()[-1]


def ids(records):
    return sorted(int(record["id"]) for record in records)


def run_through(pipeline, numbers, **more):
    """Sends events and their labels, and runs a worker until it has predicted them."""
    pipeline.send("labels", [label(n, n, str(n % 2), **more) for n in numbers])
    pipeline.send("features", [event(n, n, [n % 2, 1], **more) for n in numbers])
    worker = pipeline.start()
    predictions = pipeline.wait_for("predictions", numbers[-1] + 1)
    pipeline.stop(worker)
    return sorted(predictions, key=lambda prediction: int(prediction["id"]))


def refused_by_both(pipeline):
    """The one line with which `run` stops, whose cause `check` must give too."""
    checking = pipeline.command("check", "--json")
    worker = pipeline.start()
    message = refusal(worker)
    assert "Traceback" not in worker.log.read_text()
    assert checking.returncode == 1, message
    failures = [
        f["found"] for f in json.loads(checking.stdout)["findings"] if f["status"] == "failed"
    ]
    assert any(found in message for found in failures), (message, failures)
    return message

"""Runs a pipeline on real Kafka through a seeded series of faults, then audits it from outside.

python -m tests.faults.harness --faults 100 --events 1000000 --seed 1
"""

import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import click

from pipeline.errors import Refusal
from tests.faults.audit import violations
from tests.faults.traffic import Traffic
from tests.support.broker import Broker
from tests.support.deployment import Deployment, eventually

MOMENTS = ("mid-transaction", "after-send_offsets_to_transaction", "after-commit_transaction")
FAULTS = (
    "kill_in_transaction",  # these two first, while a lone worker relays both logs
    "kill_in_checkpoint",
    "add_worker",
    "freeze",
    "kill_in_recovery",
    "kill_at_random",
    "restart_broker",
    "wipe_disk",
    "remove_worker",
)
SECONDS_PER_FAULT = 10  # roughly; traffic is paced to last through the faults


class Harness:
    def __init__(self, broker, folder, seed, transactions=True):
        self.broker, self.folder, self.rng = broker, Path(folder), random.Random(seed)
        self.transactions = "on" if transactions else "off"
        self.deployment = Deployment(
            broker,
            folder,
            kafka={"partitions": 3, "keep_logs": "1d"},
            queries={"budget": "2/500"},
        )
        for role, partitions in (("features", 3), ("labels", 2), ("queries", 1), ("answers", 1)):
            self.deployment.create(role, partitions)
        self.live, self.sprung = [], Counter()

    def run(self, faults, events):
        """Returns the broken guarantees."""
        traffic = Traffic(self.deployment, events, self.rng.getrandbits(32))
        with closing(self.deployment):
            self.add_worker()
            traffic.start()
            for done, fault in enumerate(faults):
                left = (len(faults) - done + 1) * SECONDS_PER_FAULT
                traffic.rate = (events - traffic.sent) / left
                time.sleep(self.rng.uniform(0, 1.5))
                print(f"{done + 1}/{len(faults)} {fault}, at event {traffic.sent}", flush=True)
                getattr(self, fault)()
                self.check_alive()
            traffic.rate = 50_000
            with suppress(AssertionError):  # the audit says what is missing
                eventually(lambda: self.is_settled(traffic), 90 + events / 5000)
            traffic.ended.set()
            traffic.join()
            for worker in self.live:
                self.deployment.stop(worker)
        try:
            return list(violations(self.deployment, traffic))
        except Refusal as refusal:
            return [str(refusal)]

    def check_alive(self):
        for worker in self.live:
            assert worker.poll() is None, worker.log.read_text()

    def is_settled(self, traffic):
        self.check_alive()
        time.sleep(2)
        models = Counter(self.deployment.figures("learn"))
        return (
            models["predictions"] >= traffic.total
            and models["labels_scored"] >= (traffic.copies > 0).sum()
            and models["queries"] == models["queries_answered"] + models["queries_labelled"]
        )

    # The faults

    def add_worker(self):
        if len(self.live) == 3:
            self.remove_worker()
        worker = self.start()
        eventually(lambda: "Running" in worker.log.read_text() or self.check_alive(), 180)

    def remove_worker(self):
        if len(self.live) == 1:
            self.add_worker()
        self.deployment.stop(self.live.pop(self.rng.randrange(len(self.live))))

    def kill_at_random(self):
        self.replace(self.rng.choice(self.live))

    def kill_in_transaction(self):
        moment = self.rng.choice(MOMENTS if self.sprung[MOMENTS[0]] else MOMENTS[:1])
        self.replace(self.spring(self.live, moment, signal.SIGKILL))

    def kill_in_checkpoint(self):
        self.replace(self.spring(self.live, "mid-checkpoint", signal.SIGKILL))

    def kill_in_recovery(self):
        self.end(self.rng.choice(self.live))
        newcomer = self.start()
        self.replace(self.spring(self.live, "mid-recovery", signal.SIGKILL))
        if newcomer in self.live:
            eventually(lambda: "Running" in newcomer.log.read_text() or self.check_alive(), 180)

    def wipe_disk(self):
        worker = self.rng.choice(self.live)
        shutil.rmtree(worker.disk)
        self.replace(worker)

    def freeze(self):
        """Stops a worker, mid-transaction or so, until the others have taken its partitions."""
        if len(self.live) == 1:
            self.add_worker()
        worker = self.spring(self.live, self.rng.choice(MOMENTS), signal.SIGSTOP)
        time.sleep(self.deployment.settings.kafka.session_timeout / 1000 + self.rng.uniform(2, 5))
        worker.send_signal(signal.SIGCONT)

    def restart_broker(self):
        self.broker.kill()
        self.broker.start()

    # Their parts

    def start(self):
        disk = tempfile.mkdtemp(dir=self.folder)
        variables = [f"SQLITE_TMPDIR={disk}", f"FAULTS_TRANSACTIONS={self.transactions}"]
        worker = self.deployment.start(
            ["env", *variables, sys.executable, "-m", "tests.faults.worker"]
        )
        worker.disk = disk
        self.live.append(worker)
        return worker

    def end(self, worker):
        worker.kill()
        worker.wait()
        self.live.remove(worker)

    def replace(self, worker):
        self.end(worker)
        self.add_worker()

    def spring(self, workers, moment, number):
        """Arms a trap in each of these workers, and returns the first to walk into it."""
        traps = {worker: self.folder / f"trap-{worker.pid}" for worker in workers}
        for trap in traps.values():
            trap.write_text(f"{moment} {int(number)}")
        eventually(lambda: not all(map(Path.exists, traps.values())), 180)
        caught = []
        for worker, trap in traps.items():
            try:
                trap.unlink()
            except FileNotFoundError:
                caught.append(worker)
        self.sprung[moment] += 1
        time.sleep(0.2)
        for other in caught[1:]:  # two at once
            other.send_signal(signal.SIGCONT) if number == signal.SIGSTOP else self.end(other)
        return caught[0]


@click.command(context_settings={"show_default": True})
@click.option("--faults", default=100, help="How many to draw at random.")
@click.option("--fault", "named", multiple=True, type=click.Choice(FAULTS), help="These instead.")
@click.option("--events", default=1_000_000)
@click.option("--seed", default=1)
@click.option("--transactions/--no-transactions", default=True)
def main(faults, named, events, seed, transactions):
    started, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="weakstream-faults-"))
    chosen = named or random.Random(seed).choices(FAULTS, k=faults)
    print(f"Logs are in {folder}")
    with Broker(folder / "kafka") as broker:
        broken = Harness(broker, folder, seed, transactions).run(chosen, events)
    print(dict(Counter(chosen)), f"{time.monotonic() - started:.0f} s", sep="\n")
    print("\n".join(broken) or "Every guarantee held.")
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()

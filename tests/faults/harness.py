"""Runs a pipeline on real Kafka through a seeded series of faults, then audits it from outside.

`make soak` runs it at length.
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
import numpy as np
import psutil

from pipeline.errors import Refusal
from pipeline.settings import ROLES
from pipeline.web.monitor.view import CLOSURES
from tests.faults.audit import receipted, violations
from tests.faults.operator import Operator
from tests.faults.traffic import Traffic
from tests.support.cluster import COORDINATORS, GROUPS, Cluster
from tests.support.deployment import Deployment, eventually

MOMENTS = ("mid-transaction", "after-send_offsets_to_transaction", "after-commit_transaction")
FAULTS = {  # and how often each is drawn
    "kill_in_transaction": 3,  # these two first, while a lone worker relays both logs
    "kill_in_checkpoint": 3,
    "move_leaders": 3,
    "add_worker": 2,
    "move_coordinators": 3,
    "freeze": 2,
    "pause_broker": 2,
    "kill_in_recovery": 2,
    "kill_at_random": 2,
    "crash_broker": 3,
    "wipe_disk": 1,
    "rolling_restart": 1,
    "remove_worker": 2,
}
SECONDS_PER_FAULT = 13  # roughly; traffic is paced to last through the faults
HUNG = 120  # seconds in which predictions must catch up after a fault
SPARED_FROM = 20  # faults, after which one worker is never killed, so that a leak would show
MOST_GROWTH = 1.15  # of that worker's memory, from the second quarter of its life to the last


class Harness:
    def __init__(self, kafka, folder, seed, transactions=True):
        self.kafka, self.folder, self.rng = kafka, Path(folder), random.Random(seed)
        self.transactions = "on" if transactions else "off"
        self.deployment = Deployment(
            self.kafka,
            folder,
            kafka={"partitions": 3, "keep_logs": "1d"},
            join={"window": "10s", "grace": "0s", "max_label_lag": "1m"},
            learner={"memory_mb": 16},  # too little for all the models
            challenger={"kind": "mpart"},
            history={"every": "20s", "max_mb": 8},
            queries={"budget": "2/500"},
        )
        inputs = {"features": 3, "labels": 2, "answers": 1, "queries": 1, "predictions": 1}
        for role, partitions in inputs.items():
            self.deployment.create(role, partitions)
        self.operator = Operator(self.deployment, self.rng)
        self.live, self.sprung, self.spared = [], Counter(), None
        self.waits, self.megabytes = [], []
        """After each fault: the seconds until predictions caught up, and `spared`'s memory."""

    def run(self, faults, events):
        """Returns the broken guarantees."""
        self.traffic = traffic = Traffic(self.deployment, events, self.rng.getrandbits(32))
        with closing(self.deployment):
            self.add_worker()
            traffic.start()
            for done, fault in enumerate(faults):
                left = (len(faults) - done + 1) * SECONDS_PER_FAULT
                traffic.rate = (events - traffic.sent) / left
                time.sleep(self.rng.uniform(0, 1.5))
                stamp = f"{time.strftime('%X')} {done + 1}/{len(faults)}"
                print(f"{stamp} {fault}, at event {traffic.sent}", flush=True)
                self.spared = self.live[0] if done >= SPARED_FROM else None
                self.operator.act(traffic)
                getattr(self, fault)()
                self.operator.act(traffic)
                self.waits.append(self.catch_up())
                if self.spared:
                    self.megabytes.append(psutil.Process(self.spared.pid).memory_info().rss / 1e6)
            traffic.rate = 50_000
            with suppress(AssertionError):  # the audit says what is missing
                eventually(lambda: self.is_settled(traffic), 90 + events / 5000)
            traffic.ended.set()
            traffic.join()
            for worker in self.live:
                self.deployment.stop(worker)
        try:
            return [*violations(self.deployment, traffic), *self.leaks()]
        except Refusal as refusal:
            return [str(refusal)]

    def catch_up(self):
        """Waits for a prediction of an event that is yet to be sent. Returns the seconds."""
        started, traffic = time.monotonic(), self.traffic
        wanted = min(traffic.sent + 1, traffic.total)
        try:
            eventually(lambda: self.check_alive() or traffic.predicted >= wanted, HUNG)
        except AssertionError:
            for worker in self.live:
                worker.send_signal(signal.SIGUSR1)  # it writes its stacks to its log
            time.sleep(1)
            raise
        return time.monotonic() - started

    def memory_by_quarter(self):
        quarters = np.array_split(self.megabytes, 4)
        return [round(np.median(quarter)) for quarter in quarters if len(quarter)]

    def leaks(self):
        if len(memory := self.memory_by_quarter()) == 4 and memory[3] > MOST_GROWTH * memory[1]:
            yield f"a worker's memory grew, by quarter: {memory} MB"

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
            and models["queries"] == sum(models[f"queries_{end}"] for end in CLOSURES)
            and len(receipted(self.deployment)) >= self.operator.sent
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
        self.live.remove(worker := self.rng.choice(self.victims()))
        self.deployment.stop(worker)

    def kill_at_random(self):
        self.replace(self.rng.choice(self.victims()))

    def kill_in_transaction(self):
        moment = self.rng.choice(MOMENTS if self.sprung[MOMENTS[0]] else MOMENTS[:1])
        self.replace(self.spring(self.victims(), moment, signal.SIGKILL))

    def kill_in_checkpoint(self):
        self.replace(self.spring(self.victims(), "mid-checkpoint", signal.SIGKILL))

    def kill_in_recovery(self):
        self.end(self.rng.choice(self.victims()))
        newcomer = self.start()
        self.replace(self.spring(self.victims(), "mid-recovery", signal.SIGKILL))
        if newcomer in self.live:
            eventually(lambda: "Running" in newcomer.log.read_text() or self.check_alive(), 180)

    def wipe_disk(self):
        worker = self.rng.choice(self.victims())
        shutil.rmtree(worker.disk)
        self.replace(worker)

    def freeze(self):
        """Stops a worker, mid-transaction or so, until the others have taken its partitions."""
        if len(self.live) == 1:
            self.add_worker()
        worker = self.spring(self.live, self.rng.choice(MOMENTS), signal.SIGSTOP)
        time.sleep(self.deployment.settings.kafka.session_timeout / 1000 + self.rng.uniform(2, 5))
        worker.send_signal(signal.SIGCONT)

    def move_leaders(self):
        self.kafka.move_leaders(set(map(self.deployment.topic, ROLES)))

    def move_coordinators(self):
        self.kafka.move_leaders(COORDINATORS)

    def crash_broker(self):
        broker = self.rng.choice(list(self.kafka.nodes.values()))
        broker.kill()
        broker.launch()
        self.kafka.heal()

    def pause_broker(self):
        """Freezes the group's coordinator, until the pipeline has gone on without it."""
        process = self.kafka.nodes[self.kafka.leader(GROUPS)].process
        process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(1)
            self.waits.append(self.catch_up())
        finally:
            process.send_signal(signal.SIGCONT)
        self.kafka.heal()

    def rolling_restart(self):
        for node, broker in self.kafka.nodes.items():
            self.kafka.stop(node)
            broker.launch()
            self.kafka.heal()

    # Their parts

    def victims(self):
        if self.live == [self.spared]:
            self.add_worker()
        return [worker for worker in self.live if worker is not self.spared]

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
@click.option("--faults", default=200, help="How many to draw at random.")
@click.option(
    "--fault", "named", multiple=True, type=click.Choice(list(FAULTS)), help="These instead."
)
@click.option("--events", default=2_000_000)
@click.option("--seed", default=1)
@click.option("--transactions/--no-transactions", default=True)
def main(faults, named, events, seed, transactions):
    started, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="weakstream-faults-"))
    chosen = named or random.Random(seed).choices(list(FAULTS), FAULTS.values(), k=faults)
    print(f"Logs are in {folder}")
    with Cluster(folder / "kafka") as cluster:
        harness = Harness(cluster, folder, seed, transactions)
        broken = harness.run(chosen, events)
    print(dict(Counter(chosen)), f"{time.monotonic() - started:.0f} s", sep="\n")
    print(f"Caught up in {np.median(harness.waits):.1f} s, and at most {max(harness.waits):.1f} s")
    print(f"The spared worker's memory by quarter: {harness.memory_by_quarter()} MB")
    print("\n".join(broken) or "Every guarantee held.")
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()

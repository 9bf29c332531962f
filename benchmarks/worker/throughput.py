"""What a worker spends on a backlog."""

import re
import time
from copy import replace
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from benchmarks.reporting import head, row
from benchmarks.worker.load import Load, deployed, net_cost, peak_memory, watch

LEARNERS = {"ParsNet": {}, "MPART": {"learner": {"kind": "mpart"}}}
PEERS = {"quix": "Quix Streams + River", "loop": "Plain loop + River"}
JOBS = {  # the load, and how many of its events each peer gets: enough to dwarf its start-up
    "8 floats": (Load(2_000_000), {"quix": 300_000, "loop": 1_000_000}),
    "784 floats": (Load(100_000, width=784), {"quix": 100_000}),
    "JSON": (Load(1_000_000, settings={"topics": {"format": "json"}}), {"quix": 300_000}),
    "1,000 streams": (Load(2_000_000, streams=1000), {"quix": 300_000}),
}
SLOW = Load(1_000_000, spacing=50)  # 14 hours of event time
NO_LAG = {"max_label_lag": "0s"}  # so that events wait for just the window
STREAMS = Load(2_000_000, streams=100, partitions=4)
GROWING = {  # the load, and the workers
    "100,000 events": (Load(100_000), 1),
    "1 million events": (Load(1_000_000), 1),
    "10 million events": (Load(10_000_000), 1),
    "1 million events in 32 partitions": (Load(1_000_000, partitions=32), 1),
    "A one-minute window": (replace(SLOW, settings={"join": {"window": "1m"} | NO_LAG}), 1),
    "A one-day window": (replace(SLOW, settings={"join": {"window": "1d"} | NO_LAG}), 1),
    "100 streams, one worker": (STREAMS, 1),
    "100 streams, two workers together": (STREAMS, 2),
}
CROWDS = {
    "100,000 streams of 8 features": Load(150_000, streams=100_000, in_turn=True),
    "1,000 streams of 784 features": Load(10_000, width=784, streams=1000, in_turn=True),
    "256 classes": Load(300_000, classes=256),
}


def beside_peers(bench, python):
    """A slow peer gets a shorter stretch of the same stream."""
    columns = "Job", "Stack", "Events a CPU-second", "Events a second", "Against the peers"
    yield head("Beside the peers", *columns)
    for job, (load, shares) in bench.chosen(JOBS).items():
        theirs = []
        for peer, events in shares.items():
            program = [python, str(Path(__file__).with_name("peers.py")), peer]
            theirs.append(
                net_cost(bench.broker, bench.sized(replace(load, events=events)), program)
            )
            yield row(job, PEERS[peer], *_rates(theirs[-1]), "")
        for kind, settings in LEARNERS.items():
            ours = net_cost(
                bench.broker, bench.sized(replace(load, settings=load.settings | settings))
            )
            ratios = (ours.predictions / ours.cpu / (t.predictions / t.cpu) for t in theirs)
            leads = ", ".join(f"{ratio:.1f}x" for ratio in ratios)
            yield row(job, f"Weakstream, {kind}", *_rates(ours), leads)


def as_things_grow(bench):
    """Medians of several runs. The cases take turns, so that all meet the same noise."""
    cases = bench.chosen(GROWING)
    runs = {name: [] for name in cases}
    for name, (load, workers) in [*cases.items()] * bench.runs:
        runs[name].append(net_cost(bench.broker, bench.sized(load), workers=workers))
    yield head("As things grow", "Case", "CPU µs an event", "Wall µs an event", "Peak MB")
    for name, readings in runs.items():
        events, cpu, wall, peak = np.median(readings, axis=0)
        yield row(name, cpu / events * 1e6, wall / events * 1e6, round(peak / 1e6))


def memory(bench):
    waits = {"join": {"window": "5h", "max_label_lag": "2000s", "grace": "0s"}}
    load = bench.sized(Load(20_000_000, labelled=0, spacing=2, settings=waits))
    yield head("Memory", "Events", "Resident MB", "Peak MB")
    with deployed(bench.broker, load) as deployment:
        load.send(deployment, 0, load.events)
        worker, marks = deployment.start(), [load.events * n // 8 for n in range(1, 9)]
        for reading in watch(deployment, [worker], load.events):
            if reading.predictions >= marks[0]:
                yield row(
                    f"{marks.pop(0):,}", reading.memory // 10**6, peak_memory(worker) // 10**6
                )
        time.sleep(3)
        yield f"\nWaiting at the end: {deployment.figures('join')['held']:,.0f}"


def crowds(bench):
    """Start-up is included, and a scrape of the metrics at the end."""
    yield head(
        "Many models or classes", "Case", "Events", "Models", "Events a CPU-second", "Peak MB"
    )
    for name, load in bench.chosen(CROWDS).items():
        with deployed(bench.broker, load := bench.sized(load)) as deployment:
            load.send(deployment, 0, load.events)
            worker = deployment.start()
            *_, last = watch(deployment, [worker], load.events)
            urlopen(re.search(r"http\S+", worker.log.read_text())[0] + "metrics").close()
            time.sleep(30 * bench.size)
            models, rate = deployment.figures("join")["streams"], load.events / last.cpu
            counts = (f"{count:,.0f}" for count in (load.events, models, rate))
            yield row(name, *counts, f"{peak_memory(worker) // 10**6:,}")


def _rates(cost):
    return f"{cost.predictions / cost.cpu:,.0f}", f"{cost.predictions / cost.wall:,.0f}"

"""Prints Markdown tables. It starts its own Kafka; run it on a quiet machine."""

import signal
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import click
import numpy as np

from benchmarks.worker.load import (
    Load,
    cpu_seconds,
    deployed,
    net_cost,
    observer,
    peak_memory,
    watch,
)
from tests.support.broker import Broker
from tests.support.deployment import eventually

MPART = {"learner": {"kind": "mpart"}}
JSON = {"topics": {"format": "json"}}


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def head(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def rates(cost):
    return f"{cost.predictions / cost.cpu:,.0f}", f"{cost.predictions / cost.wall:,.0f}"


@click.group(chain=True)
@click.pass_context
def main(context):
    folder = context.with_resource(tempfile.TemporaryDirectory())
    context.obj = context.with_resource(Broker(Path(folder) / "kafka"))


@main.command()
@click.option("--python", required=True, help="Of an environment with the peers installed.")
@click.option("--only", default="", help="The jobs whose name has this in it.")
@click.pass_obj
def peers(broker, python, only):
    """Weakstream beside the peers. A slow peer gets a shorter stretch of the same stream."""
    jobs = {  # the load, and how many of its events each peer gets
        "8 floats": (Load(2_000_000), {"quix": 150_000, "loop": 1_000_000}),
        "784 floats": (Load(100_000, width=784), {"quix": 10_000}),
        "JSON": (Load(1_000_000, settings=JSON), {"quix": 150_000}),
        "1,000 streams": (Load(2_000_000, streams=1000), {"quix": 150_000}),
    }
    names = {"quix": "Quix Streams + River", "loop": "Plain loop + River"}
    head("Job", "Stack", "Events a CPU-second", "Events a second", "Against the peers")
    for job, (load, shares) in jobs.items():
        if only not in job:
            continue
        theirs = []
        for peer, events in shares.items():
            program = [python, str(Path(__file__).with_name("peers.py")), peer]
            theirs.append(net_cost(broker, Load(**vars(load) | {"events": events}), program))
            row(job, names[peer], *rates(theirs[-1]), "")
        for kind, settings in (("ParsNet", {}), ("MPART", MPART)):
            ours = net_cost(broker, Load(**vars(load) | {"settings": load.settings | settings}))
            ratios = (ours.predictions / ours.cpu / (t.predictions / t.cpu) for t in theirs)
            row(job, f"Weakstream, {kind}", *rates(ours), ", ".join(f"{r:.1f}x" for r in ratios))


@main.command()
@click.pass_obj
def scale(broker):
    """The cost of an event as one thing grows."""
    slow = {"events": 1_000_000, "spacing": 50}  # 14 hours of event time
    cases = {
        "100,000 events": (Load(100_000), 1),
        "1 million events": (Load(1_000_000), 1),
        "10 million events": (Load(10_000_000), 1),
        "32 partitions": (Load(1_000_000, partitions=32), 1),
        "One-minute window": (Load(**slow, settings={"join": {"window": "1m"}}), 1),
        "One-day window": (Load(**slow, settings={"join": {"window": "1d"}}), 1),
        "100 streams, one worker": (Load(2_000_000, streams=100, partitions=4), 1),
        "100 streams, two workers": (Load(2_000_000, streams=100, partitions=4), 2),
    }
    head("Case", "CPU µs an event", "Wall µs an event", "Peak MB")
    for name, (load, workers) in cases.items():
        cost = net_cost(broker, load, workers=workers)
        each = (f"{seconds / load.events * 1e6:.1f}" for seconds in (cost.cpu, cost.wall))
        row(name, *each, cost.memory // 10**6)


@main.command()
@click.pass_obj
def memory(broker):
    """20 million unlabelled events, of which the window holds the last 10 million."""
    waits = {"join": {"window": "5h", "max_label_lag": "2000s", "grace": "0s"}}
    load = Load(20_000_000, labelled=0, spacing=2, settings=waits)
    head("Events", "Resident MB", "Peak MB")
    with deployed(broker, load) as deployment:
        load.send(deployment, 0, load.events)
        worker, marks = deployment.start(), list(range(0, load.events + 1, 2_500_000))[1:]
        for reading in watch(deployment, [worker], load.events):
            if reading.predictions >= marks[0]:
                row(f"{marks.pop(0):,}", reading.memory // 10**6, peak_memory(worker) // 10**6)
        time.sleep(3)
        print(f"\nWaiting at the end: {deployment.figures('join')['held']:,.0f}")


@main.command()
@click.pass_obj
def recovery(broker):
    """After SIGKILL, with a large model and a million waiting events."""
    narrow, wide = Load(1_000_000, labelled=0), Load(6000, width=2048, streams=1, labelled=1)
    with deployed(broker, narrow) as deployment:
        narrow.send(deployment, 0, narrow.events)
        wide.send(deployment, narrow.events, sent := narrow.events + wide.events)
        worker = deployment.start()
        *_, _ = watch(deployment, [worker], sent)
        worker.send_signal(signal.SIGKILL)
        wide.send(deployment, sent, sent + 1)
        worker = deployment.start()
        with closing(observer(deployment, latest=True)) as consumer:
            eventually(lambda: "ready in" in worker.log.read_text(), 300)
            ready = time.monotonic() - float(
                worker.log.read_text().split("ready in ")[1].split()[0]
            )
            eventually(lambda: consumer.poll(0.1))
        resumed = time.monotonic() - ready
        head("Models, MB", "Waiting events", "Seconds from assignment to a prediction")
        size, held = deployment.figures("learn")["model_bytes"], deployment.figures("join")["held"]
        row(f"{size / 1e6:.0f}", f"{held:,.0f}", f"{resumed:.1f}")


@main.command()
@click.option("--rate", "rates_", multiple=True, default=[100, 40_000], help="Events a second.")
@click.option("--seconds", default=70, help="Over a minute, so that checkpoints are included.")
@click.pass_obj
def latency(broker, rates_, seconds):
    """From an event's send to its committed prediction; also start-up and idle cost."""
    load = Load(0)
    with deployed(broker, load) as deployment, closing(observer(deployment)) as consumer:
        load.send(deployment, 0, sent := 1)
        began, worker = time.monotonic(), deployment.start()
        eventually(lambda: consumer.poll(0.1))
        print(f"\nFirst prediction after {time.monotonic() - began:.1f} s")
        head("Events a second", "Median ms", "99th percentile ms")
        for rate in rates_:
            times = np.zeros(rate * seconds)
            pace = threading.Thread(target=_pace, args=(deployment, load, sent, rate, times))
            pace.start()
            delays = []
            while len(delays) < len(times):
                keys = [int(message.key()) - sent for message in consumer.consume(10_000, 0.002)]
                delays += (1000 * (time.monotonic() - times[keys])).tolist()
            pace.join()
            sent += len(times)
            row(f"{rate:,}", *np.percentile(delays, [50, 99]).round().astype(int))
        time.sleep(5)
        before = cpu_seconds([worker])
        time.sleep(20)
        print(f"\nIdle: {(cpu_seconds([worker]) - before) / 20:.1%} of a core")


def _pace(deployment, load, first, rate, times):
    """Sends a hundredth of a second's events at a time, and notes when."""
    began, step = time.monotonic(), max(rate // 100, 1)
    for start in range(0, len(times), step):
        time.sleep(max(began + start / rate - time.monotonic(), 0))
        times[start : start + step] = time.monotonic()
        load.send(deployment, first + start, first + min(start + step, len(times)))


if __name__ == "__main__":
    main()

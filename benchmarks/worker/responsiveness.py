"""How soon a worker answers: under a steady load, at its start, and after a crash."""

import gc
import math
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from benchmarks.reporting import head, row
from benchmarks.worker.load import Load, cpu_seconds, deployed, observer, produce, watch
from tests.support.deployment import eventually

LOADED_SECONDS = 65  # over a minute, so that checkpoints are included
IDLE_SECONDS = 20


def latency(bench, rates, workers):
    load, seconds = Load(0), math.ceil(LOADED_SECONDS * bench.size)
    with deployed(bench.broker, load) as deployment, closing(observer(deployment)) as consumer:
        load.send(deployment, 0, sent := 1)
        began, started = time.monotonic(), [deployment.start()]
        eventually(lambda: consumer.poll(0.1))
        yield f"First prediction after {time.monotonic() - began:.1f} s\n"
        while len(started) < workers:
            started.append(deployment.start())
            eventually(lambda: "Running" in started[-1].log.read_text())
            time.sleep(3)
        yield head(f"Workers: {workers}", "Events a second", "Median ms", "99th percentile ms")
        for rate in rates:
            times, delays = np.zeros(rate * seconds), []
            pace = threading.Thread(target=_pace, args=(deployment, load, sent, rate, times))
            pace.start()
            while len(delays) < len(times):
                keys = [int(message.key()) - sent for message in consumer.consume(10_000, 0.002)]
                delays += (1000 * (time.monotonic() - times[keys])).tolist()
            pace.join()
            sent += len(times)
            yield row(f"{rate:,}", *np.percentile(delays, [50, 99]).round().astype(int))
        idle = IDLE_SECONDS * bench.size
        time.sleep(idle / 4)
        before = cpu_seconds(started)
        time.sleep(idle)
        yield f"\nIdle: {(cpu_seconds(started) - before) / idle / workers:.1%} of a core each\n"


def recovery(bench):
    narrow = bench.sized(Load(1_000_000, labelled=0))
    wide = bench.sized(Load(6000, width=2048, streams=1, labelled=1))
    with deployed(bench.broker, narrow) as deployment:
        narrow.send(deployment, 0, narrow.events)
        wide.send(deployment, narrow.events, sent := narrow.events + wide.events)
        worker = deployment.start()
        *_, _ = watch(deployment, [worker], sent)
        worker.kill()
        wide.send(deployment, sent, sent + 1)
        worker = deployment.start()
        with closing(observer(deployment, latest=True)) as consumer:
            took = eventually(lambda: re.search(r"ready in (\S+)", worker.log.read_text()), 300)
            assigned = time.monotonic() - float(took[1])
            eventually(lambda: consumer.poll(0.1))
        resumed = time.monotonic() - assigned
        size, held = deployment.figures("learn")["model_bytes"], deployment.figures("join")["held"]
        yield head("Recovery", "Models, MB", "Waiting events", "Seconds to a prediction")
        yield row(f"{size / 1e6:.0f}", f"{held:,.0f}", resumed) + "\n"


def restart(bench):
    """Static membership would keep a worker's partitions idle from its stop until its return."""
    load, rate = bench.sized(Load(200_000, streams=100, partitions=4)), 100
    with deployed(bench.broker, load) as deployment:

        def start():
            began, worker = time.monotonic(), deployment.start()
            eventually(lambda: "Running" in worker.log.read_text())
            return worker, time.monotonic() - began

        def replace_each():
            for worker in workers:
                starts.append(start()[1])
                time.sleep(settle)
                deployment.stop(worker)
                time.sleep(settle)

        load.send(deployment, 0, sent := load.events)
        workers, starts, settle = [start()[0], start()[0]], [], 4 * bench.size
        *_, _ = watch(deployment, workers, sent)
        with closing(observer(deployment, latest=True)) as consumer, ThreadPoolExecutor() as pool:
            consumer.poll(1)
            replacing, times, delays = pool.submit(replace_each), {}, []
            while not replacing.done() or len(delays) < len(times):
                if not replacing.done():
                    load.send(deployment, n := sent + len(times), n + 1)
                    times[n] = time.monotonic()
                arrived = consumer.consume(1000, 1 / rate)
                delays += [time.monotonic() - times[int(message.key())] for message in arrived]
            replacing.result()
        yield head("A rolling restart", "Longest wait of an event, s", "A worker's start, s")
        yield row(max(delays), float(np.median(starts))) + "\n"


def _pace(deployment, load, first, rate, times):
    """Sends a hundredth of a second's events at a time, and notes when."""
    step = max(rate // 100, 1)
    spans = [(start, min(start + step, len(times))) for start in range(0, len(times), step)]
    # Made beforehand, and hidden from the collector, so as to take little of the worker's machine.
    parcels = [load.encoded(deployment, first + start, first + stop) for start, stop in spans]
    gc.freeze()
    began = time.monotonic()
    for (start, stop), parcel in zip(spans, parcels, strict=True):
        time.sleep(max(began + start / rate - time.monotonic(), 0))
        times[start:stop] = time.monotonic()
        produce(deployment, parcel)

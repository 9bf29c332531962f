"""How soon the desk shows the next query, and what an open dashboard costs a worker.

    python -m benchmarks.web_speed

It needs Chromium and Java.
"""

import json
import multiprocessing
import shutil
import tempfile
import time
from contextlib import closing
from pathlib import Path

import click
import numpy as np
import psutil
import pyarrow as pa
from playwright.sync_api import sync_playwright

from pipeline.clock import now_ms
from pipeline.kafka.outbox import Outbox
from pipeline.runtime.reporter import Reporter
from pipeline.settings import Settings
from pipeline.web.address import listen
from pipeline.web.desk.server import Desk
from pipeline.web.monitor.dashboard import dashboard
from pipeline.web.site import serving
from schemas import Record
from tests.support.broker import Broker
from tests.support.deployment import Deployment, eventually
from tests.web.support import Client, query

REFRESH = 2.0  # seconds, as the page does
TIME_KEYS = """async (presses) => {
  const times = [];
  for (let n = 0; n < presses; n++) {
    const drawn = new Promise((done) =>
      new MutationObserver(done).observe(document.getElementById("event-id"), { childList: true }));
    const start = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "c", bubbles: true }));
    await drawn;
    await new Promise(requestAnimationFrame);
    times.push(performance.now() - start);
    await new Promise((resume) => setTimeout(resume, 450)); // a new query takes no key before
  }
  return times;
}"""


def time_the_desk(pipeline: Deployment, queries: int, presses: int) -> None:
    """From a key press to the frame that shows the next query, in Chromium."""
    for role in ("queries", "closures", "answers"):
        pipeline.create(role)
    rows = np.random.default_rng(0).normal(size=(queries, 64)).tolist()
    pipeline.send("queries", [query(str(n), features=row) for n, row in enumerate(rows)])
    settings, started = pipeline.settings, time.monotonic()
    with serving(Desk(settings).app, listen(settings.web, "port")) as url:
        assert Client(url).turn()["open"] == queries
        ready = time.monotonic() - started
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(url)
            page.wait_for_selector("#skip:enabled")
            median, tail = np.percentile(page.evaluate(TIME_KEYS, presses), [50, 95])
    print(f"desk, {queries:,} open: median {median:.0f} ms, p95 {tail:.0f} ms", end="")
    print(f"; read at start in {ready:.1f} s")


def produce(settings: Settings, models: int, rate: int) -> None:
    outbox, rng, size = Outbox(settings, "features"), np.random.default_rng(0), rate // 4
    for start in range(0, 10**9, size):
        numbers = np.arange(start, start + size)
        features = pa.FixedSizeListArray.from_arrays(rng.random(size * 8, np.float32), 8)
        ids, streams = numbers.astype(str), (numbers % models).astype(str)
        times = np.full(size, now_ms())
        events = Record.FEATURE.columns(id=ids, timestamp=times, features=features, stream=streams)
        outbox.send(events.to_pylist())
        time.sleep(0.25 - time.monotonic() % 0.25)


def cost_the_dashboard(pipeline: Deployment, models: int, seconds: int) -> None:
    """A worker uses one core, so the dashboard's share of a core bounds the throughput lost.

    Runs differ by more than that share. So the dashboard is served from this process, beside a
    busy worker, and all of this process's CPU time is counted, the client's included.
    """
    settings, worker = pipeline.settings, pipeline.start()
    eventually(lambda: "Running" in worker.log.read_text() or worker.poll() is not None, 300)
    assert worker.poll() is None, worker.log.read_text()
    spawn = multiprocessing.get_context("spawn")
    (load := spawn.Process(target=produce, args=(settings, models, 8000), daemon=True)).start()
    with serving(dashboard(settings, Reporter("")), listen(settings.web, "port")) as url:

        def look() -> dict:
            time.sleep(REFRESH)
            return json.loads(Client(url).request("/api/view")[1])["view"]

        first = eventually(lambda: (v := look()) and v["models"]["count"] == models and v)

        def clocks() -> np.ndarray:
            working = sum(psutil.Process(worker.pid).cpu_times()[:2])
            return np.array([time.monotonic(), time.process_time(), working])

        before = clocks()
        *_, last = (look() for _ in range(int(seconds / REFRESH)))
        wall, own, working = clocks() - before
    load.kill()
    rate = (last["predictions"] - first["predictions"]) / wall
    print(f"dashboard, {models:,} models: {own / wall:.2%} of a core", end="")
    print(f"; the worker took {working / wall:.0%} for {rate:,.0f} events/s")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--queries", default=[10_000], multiple=True)
@click.option("--presses", default=100)
@click.option("--models", default=[1, 1000], multiple=True)
@click.option("--seconds", default=20)
def main(queries: list[int], presses: int, models: list[int], seconds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "kafka")) as broker:
        for count in queries:
            time_the_desk(Deployment(broker, folder), count, presses)
        for count in models:
            with closing(Deployment(broker, folder, learner={"kind": "mpart"})) as pipeline:
                cost_the_dashboard(pipeline, count, seconds)


if __name__ == "__main__":
    main()

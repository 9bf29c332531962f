"""`weakstream serve` beside River behind FastAPI, each a process of its own on the same rows.

python -m benchmarks.serve_speed --peer-python peers/bin/python
"""

import asyncio
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np
import pandas as pd
import psutil

from benchmarks import reporting
from benchmarks.timing import ONE_THREAD
from tests.support.deployment import WEAKSTREAM, eventually

# As River's users serve it, but at its quickest: no validation, no threads and no access log.
PEER = """
import json, sys, uvicorn
from fastapi import FastAPI, Request
from river import compose, feature_extraction, linear_model, preprocessing

rows = [json.loads(line) for line in open(sys.argv[1])]
features = compose.SelectType(float) | preprocessing.StandardScaler()
if "note" in rows[0]:
    categories = compose.Select("shop", "paid") | preprocessing.OneHotEncoder(drop_zeros=True)
    features = features + categories + feature_extraction.BagOfWords(on="note")
model = features | linear_model.LogisticRegression()
for row in rows:
    label = row.pop("label") == "fraud"
    model.learn_one(row, label)
app = FastAPI()

@app.post("/predict")
async def predict(request: Request):
    fraud = model.predict_proba_one(await request.json())[True]
    label = "fraud" if fraud > 0.5 else "ok"
    return {"label": label, "probabilities": {"fraud": fraud, "ok": 1 - fraud}}

uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="error", access_log=False)
"""
WORDS = ["please", "leave", "parcel", "at", "the", "door", "gift", "urgent", "call", "first"]


def events(kind: str, count: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, 8 if kind == "8 numbers" else 3)).round(4))
    frame = frame.add_prefix("x")
    if kind != "8 numbers":
        frame["shop"] = [f"s-{n}" for n in random.integers(500, size=count)]
        frame["paid"] = random.choice(["card", "cash", "voucher"], count)
        frame["note"] = [" ".join(words) for words in random.choice(WORDS, (count, 6))]
    risk = frame["x0"] + frame["x1"] + random.normal(size=count)
    return frame.assign(label=np.where(risk > 1.5, "fraud", "ok"))


@contextmanager
def server(command: list[object]) -> Iterator[tuple[int, psutil.Process]]:
    """The command's last word is to be its port."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]

    def listens() -> bool:
        assert process.poll() is None, "the server has ended"
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    words, quiet = [*map(str, command), str(port)], subprocess.DEVNULL
    with subprocess.Popen(words, env=os.environ | ONE_THREAD, stdout=quiet) as process:
        try:
            eventually(listens, 600)
            yield port, psutil.Process(process.pid)
        finally:
            process.kill()


async def load(port: int, bodies: list[bytes], clients: int, count: int) -> list[float]:
    """Each client sends its next request when its last is answered. Returns the seconds of each."""
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    requests, waits = islice(cycle([head % len(b) + b for b in bodies]), count), []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in requests:
            started = time.perf_counter()
            writer.write(request)
            reply = (await reader.readuntil(b"\r\n\r\n")).lower()
            assert reply.startswith(b"http/1.1 200"), reply
            await reader.readexactly(int(reply.split(b"content-length:")[1].split()[0]))
            waits.append(time.perf_counter() - started)
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return waits


def measure(port: int, process: psutil.Process, *work: object) -> tuple[float, float]:
    """Requests a CPU-second, and the 99th percentile in milliseconds."""
    before = sum(process.cpu_times()[:2])
    waits = asyncio.run(load(port, *work))
    seconds = max(sum(process.cpu_times()[:2]) - before, 0.01)
    return len(waits) / seconds, 1000 * np.percentile(waits, 99)


def lines(peer: str | None, requests: int, folder: Path) -> Iterator[str]:
    columns = "Event", "Clients", "Server", "Requests a CPU-second", "99th percentile, ms", "Ratio"
    yield reporting.head("One event in each request; the best of three runs", *columns)
    for kind in ("8 numbers", "3 numbers, 2 categories and a text"):
        table, model = folder / "rows.jsonl", folder / "model"
        events(kind, max(requests, 500), 0).to_json(table, orient="records", lines=True)
        training = [*WEAKSTREAM, "train", table, "--target", "label", "--out", model]
        subprocess.run(training, check=True, capture_output=True)
        rows = events(kind, 2000, 1).drop(columns="label").to_dict("records")
        bodies = [json.dumps(row).encode() for row in rows]
        commands = {"Weakstream": [*WEAKSTREAM, "serve", "--model", model, "--port"]}
        commands |= {"River and FastAPI": [peer, "-c", PEER, table]} if peer else {}
        found = {}
        for name, command in commands.items():
            with server(command) as running:
                for clients in (1, 64):
                    runs = [measure(*running, bodies, clients, requests) for _ in range(3)]
                    found[clients, name] = max(runs)
        for (clients, name), (rate, tail) in sorted(found.items(), key=lambda item: item[0][0]):
            theirs = found.get((clients, "River and FastAPI")) if name == "Weakstream" else None
            ratio = f"{rate / theirs[0]:.1f}x" if theirs else ""
            yield reporting.row(kind, clients, name, f"{rate:,.0f}", f"{tail:.2f}", ratio)


@click.command()
@click.option("--peer-python", help="A Python that has river, fastapi and uvicorn[standard].")
@click.option("--requests", default=10_000, show_default=True, help="In each run.")
def main(peer_python: str | None, requests: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        reporting.show(lines(peer_python, requests, Path(folder)))


if __name__ == "__main__":
    main()

"""Real Apache Kafka, started by `deploy/local-kafka`."""

import os
import socket
import subprocess
import time
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from pipeline.kafka.connection import QUIET
from tests.support.programs import ROOT

LOCAL_KAFKA = ROOT / "deploy" / "local-kafka"
# Java's optimising compiler would take a core from the workers for most of a short run.
QUICK_JAVA = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}


def why_no_kafka():
    """What this machine lacks to run it, if anything. Any other failure is left to `Broker`."""
    fetch = subprocess.run([LOCAL_KAFKA, "--fetch"], capture_output=True, text=True)
    return fetch.stderr.strip() if fetch.returncode == 2 else None


def free_port(above=0):
    """A free port whose neighbour is free too, below those that the system hands to clients."""
    for port in range(max(20000 + os.getpid() % 400 * 20, above + 2), 29000, 2):
        with socket.socket() as first, socket.socket() as second:
            try:
                first.bind(("127.0.0.1", port))
                second.bind(("127.0.0.1", port + 1))
            except OSError:
                continue
        return port
    raise RuntimeError("no free port")


class Broker:
    replicas = 1

    def __init__(self, folder, settings=(), port=None, env=None):
        self.folder, self.port = Path(folder), port or free_port()
        self.bootstrap = f"127.0.0.1:{self.port}"
        self.settings = [part for setting in settings for part in ("--set", setting)]
        self.process, self.env = None, os.environ | QUICK_JAVA | (env or {})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        self.launch()
        self.wait()

    def launch(self):
        subprocess.run([LOCAL_KAFKA, "--fetch"], check=True, stdout=subprocess.DEVNULL)
        self.folder.mkdir(exist_ok=True)
        command = [LOCAL_KAFKA, "--port", str(self.port), "--dir", self.folder, *self.settings]
        with (self.folder / "broker.log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)

    def wait(self):
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            if self.is_up():
                return
        self.kill()
        raise RuntimeError("Kafka did not start:\n" + (self.folder / "broker.log").read_text())

    def is_up(self):
        try:
            return bool(self.admin().list_topics(timeout=1).brokers)
        except KafkaException:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def admin(self):
        fast = {"reconnect.backoff.max.ms": 200}
        return AdminClient({"bootstrap.servers": self.bootstrap} | QUIET | fast)

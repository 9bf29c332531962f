"""A pipeline seen from outside: worker processes, and plain clients on its topics."""

import json
import signal
import subprocess
import time
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from pipeline.kafka.connection import QUIET
from pipeline.records.formats import RECORDS
from pipeline.settings import INPUTS, Settings
from schemas import AvroCodec, JsonCodec, as_dicts
from tests.support.programs import BIN, environment
from tests.support.settings import toml

WEAKSTREAM = [str(BIN / "weakstream")]


def eventually(probe, seconds=90):
    """Returns the first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting after {seconds} s"
        time.sleep(0.1)
    return found


class Deployment:
    """Has its own name and topics, so that many can share a broker."""

    def __init__(self, broker, folder, prefix="p", **sections):
        self.broker, self.name = broker, f"{prefix}{uuid4().hex[:8]}"
        self.config = Path(folder) / f"{self.name}.toml"
        self.sections = {
            "kafka": {"bootstrap": broker.bootstrap, "partitions": 2, "session_timeout": "6s"},
            "topics": {role: f"{self.name}-{role}" for role in (*INPUTS, "predictions", "queries")},
            "web": {"port": 0},
        }
        self.configure(**sections)
        self.workers = []
        self.reconnect()

    def reconnect(self, **options):
        """Makes a new producer for `send`."""
        self.producer = Producer(
            {"bootstrap.servers": self.broker.bootstrap, "enable.idempotence": True}
            | {"queue.buffering.max.messages": 0, "message.max.bytes": 2**21}
            | {"socket.timeout.ms": 8000, "request.timeout.ms": 8000}  # past a frozen broker
            | QUIET
            | options
        )

    def configure(self, **sections):
        """Changes the settings file, for workers that start from now on."""
        for name, values in sections.items():
            self.sections[name] = self.sections.get(name, {}) | values
        lines = [f"name = {json.dumps(self.name)}"]
        for name, values in self.sections.items():
            lines += [f"[{name}]", *(f"{key} = {toml(value)}" for key, value in values.items())]
        self.config.write_text("\n".join(lines))
        self.settings = Settings.of(name=self.name, **self.sections)

    def topic(self, role):
        return self.settings.topic(role)

    def create(self, role, partitions=1, **config):
        topic = NewTopic(self.topic(role), partitions, self.broker.replicas, config=config)
        admin = self.broker.admin()
        admin.create_topics([topic])[topic.topic].result()

    def start(self, program=WEAKSTREAM, *options):
        """Starts a worker, which writes its output to the file `worker.log`."""
        log = self.config.with_name(f"{self.name}-{len(self.workers)}.log")
        with log.open("w") as output:
            command = [*program, "run", *options, "--config", self.config]
            worker = subprocess.Popen(command, stdout=output, stderr=output, env=environment())
        worker.log = log
        self.workers.append(worker)
        return worker

    def stop(self, worker):
        worker.send_signal(signal.SIGINT)
        assert worker.wait(60) == 0, worker.log.read_text()

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def command(self, *words, **options):
        """Runs `weakstream` with this pipeline's settings."""
        command = [*WEAKSTREAM, *map(str, words), "--config", self.config]
        run = {"capture_output": True, "text": True, "timeout": 120, "env": environment()}
        return subprocess.run(command, **run | options)

    def codec(self, role):
        return (JsonCodec if self.settings.topics.format == "json" else AvroCodec)(RECORDS[role])

    def send(self, role, records):
        """Sends dictionaries in the pipeline's format."""
        self.send_raw(role, self.codec(role).encode(RECORDS[role].batch(records)))

    def send_raw(self, role, values, **options):
        topic = self.topic(role)
        for value in values:
            self.producer.produce(topic, value, **options)
        assert self.producer.flush(120) == 0

    def messages(self, role, isolation="read_committed"):
        """All that a topic holds now, in each partition's order."""
        options = {"bootstrap.servers": self.broker.bootstrap, "group.id": "observer"} | QUIET
        options |= {"isolation.level": isolation, "enable.partition.eof": True}
        options |= {"fetch.wait.max.ms": 20, "fetch.queue.backoff.ms": 10}
        with closing(Consumer(options | {"enable.auto.commit": False})) as consumer:
            topic = self.topic(role)
            known = consumer.list_topics(timeout=30).topics.get(topic)
            unread, found = set(known.partitions if known else ()), []
            consumer.assign([TopicPartition(topic, number, -2) for number in unread])
            while unread:
                for message in consumer.consume(10_000, 0.02):
                    if message.error():
                        unread.discard(message.partition())
                    else:
                        found.append(message)
        return found

    def read(self, role):
        decoded = self.codec(role).decode([message.value() for message in self.messages(role)])
        assert not decoded.errors
        return as_dicts(decoded.batch)

    def wait_for(self, role, count, seconds=90):
        """A topic's records, once there are at least so many."""

        def enough():
            for worker in self.workers[-1:]:
                assert worker.poll() in (None, 0, -signal.SIGKILL), worker.log.read_text()
            return len(self.messages(role)) >= count

        eventually(enough, seconds)
        return self.read(role)

    def figures(self, source):
        """The latest metrics of one kind of source, added up."""
        latest = {m["name"]: m["values"] for m in self.read("metrics") if m["source"] == source}
        names = {name for values in latest.values() for name in values}
        return {name: sum(values.get(name, 0) for values in latest.values()) for name in names}

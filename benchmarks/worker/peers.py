"""The same job as users build it today: join, River's Hoeffding tree, predictions to Kafka.

    python peers.py quix|loop run --config FILE

Neither peer saves its model or asks for labels. Quix Streams pins another confluent-kafka, so
this file imports nothing of Weakstream and runs in an environment of its own.
"""

import io
import json
import sys
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path

import fastavro
import orjson
from river.tree import HoeffdingTreeClassifier

SCHEMAS = Path(__file__).parents[2] / "schemas"
WINDOW_MS = 3_600_000
settings = tomllib.loads(Path(sys.argv[-1]).read_text())
topics, bootstrap = settings["topics"], settings["kafka"]["bootstrap"]
models = defaultdict(HoeffdingTreeClassifier)


def codec(name):
    if topics.get("format") == "json":
        return orjson.loads, orjson.dumps
    schema = fastavro.parse_schema(json.loads((SCHEMAS / f"{name}.avsc").read_text()))
    canonical = fastavro.schema.to_parsing_canonical_form(schema)
    header = b"\xc3\x01" + bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))

    def encode(record):
        buffer = io.BytesIO()
        fastavro.schemaless_writer(buffer, schema, record)
        return header + buffer.getvalue()

    return lambda value: fastavro.schemaless_reader(io.BytesIO(value[10:]), schema), encode


read_event, read_label, write = codec("feature")[0], codec("label")[0], codec("prediction")[1]


def predict(event):
    proba = models[event["stream"]].predict_proba_one(dict(enumerate(event["features"])))
    best = max(proba, key=proba.get, default=None)
    identity = {"id": event["id"], "stream": event["stream"], "timestamp": event["timestamp"]}
    guess = {"label": best, "confidence": proba.get(best), "probabilities": proba}
    return write({**identity, **guess, "model_version": 0, "fields": None})


def learn(event, label):
    models[event["stream"]].learn_one(dict(enumerate(event["features"])), label["label"])


def quix():
    """Exactly-once, with the join's state in RocksDB and a changelog."""
    from quixstreams import Application

    app = Application(
        broker_address=bootstrap,
        consumer_group=settings["name"],
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        state_dir=tempfile.mkdtemp(dir=Path(sys.argv[-1]).parent),
        loglevel="WARNING",
    )
    raw = {"value_deserializer": "bytes", "value_serializer": "bytes"}
    events = app.dataframe(app.topic(topics["features"], **raw)).apply(read_event)
    labels = app.dataframe(app.topic(topics["labels"], **raw)).apply(read_label)
    events.apply(predict).to_topic(app.topic(topics["predictions"], **raw))
    labels.join_asof(events, on_merge=lambda label, event: learn(event, label), grace_ms=WINDOW_MS)
    app.run()


def loop():
    """No transactions, no stored state and no expiry: a crash loses everything."""
    from confluent_kafka import Consumer, Producer, TopicPartition

    options = {"bootstrap.servers": bootstrap}
    reading = options | {"group.id": settings["name"], "fetch.queue.backoff.ms": 10}
    events, labels = Consumer(reading), Consumer(reading)
    events.assign([TopicPartition(topics["features"], 0, 0)])
    labels.assign([TopicPartition(topics["labels"], 0, 0)])
    producer = Producer(options | {"linger.ms": 20, "queue.buffering.max.messages": 0})
    waiting, early = {}, {}
    while True:
        for message in events.consume(2000, 0.1):
            event = read_event(message.value())
            producer.produce(topics["predictions"], predict(event), event["id"])
            if label := early.pop(event["id"], None):
                learn(event, label)
            else:
                waiting[event["id"]] = event
        for message in labels.consume(500, 0):
            label = read_label(message.value())
            if event := waiting.pop(label["id"], None):
                learn(event, label)
            else:
                early[label["id"]] = label
        producer.poll(0)


if __name__ == "__main__":
    {"quix": quix, "loop": loop}[sys.argv[1]]()

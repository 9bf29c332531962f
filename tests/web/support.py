"""Made-up records, and a plain HTTP client for the pages."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from pipeline.clock import now_ms
from pipeline.kafka.feed import Feed, Item
from pipeline.kafka.outbox import Outbox
from pipeline.records import formats
from pipeline.settings import HOUR
from schemas import as_dicts
from tests.support.deployment import eventually


def query(id_, **changes):
    now = now_ms()
    asked = {"timestamp": now, "asked_at": now - 1000, "expires_at": now + HOUR}
    guess = {"guess": "cat", "probabilities": {"cat": 0.6, "dog": 0.4}, "score": 0.8}
    event = {"id": id_, "stream": None, "features": [1.5, -2.0], "strategy": "explorer"}
    return event | asked | guess | changes


def metric(source, name=None, classes=None, at=None, **values):
    stamp = {"timestamp": at or now_ms()}
    return {"source": source, "name": name, "values": values, "classes": classes or {}} | stamp


def items(settings, role, records):
    codec = formats.codec(settings, role)
    batch = codec.record.batch(records)
    parts = zip(formats.keys(role, batch), records, codec.encode(batch), strict=True)
    return [Item(role, key.encode(), record["timestamp"], value) for key, record, value in parts]


def publish(settings, role, records):
    Outbox(settings, role).send(records)


def read(settings, role):
    with closing(Feed(settings, [role])) as feed:
        values = [item.value for found in feed.drain() for item in found]
    return as_dicts(formats.codec(settings, role).decode(values).batch)


class Client:
    def __init__(self, url):
        self.url = url

    def request(self, path, body=None, headers=None):
        """The status and the text of a GET, or of a POST if there is a body."""
        headers = {"Content-Type": "application/json"} | (headers or {})
        with closing(HTTPConnection(urlsplit(self.url).netloc, timeout=60)) as connection:
            sent = None if body is None else json.dumps(body)
            connection.request("POST" if sent else "GET", path, sent, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def turn(self, tab="a", **more):
        def reply():
            status, text = self.request("/api/turn", {"tab": tab, **more})
            return status == 200 and json.loads(text)

        return eventually(reply)

    def card(self, tab="a", **more):
        return eventually(lambda: self.turn(tab, deal=True, **more)["card"])

    def answer(self, card, label, headers=None):
        return self.request("/api/answer", {"key": card["key"], "label": label}, headers)

"""Ties a pipeline's name to its topics, so that another can take neither it nor its outputs.

A claim is a record in the state topic, under a key of its own. The earliest stands.
"""

import json
from collections.abc import Mapping
from contextlib import suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from xxhash import xxh3_64_hexdigest

from pipeline.errors import Refusal
from pipeline.kafka import clients, topics
from pipeline.kafka.topics import INTAKE_STATE
from pipeline.settings import INPUTS, INTERNAL, OUTPUTS, Settings

VERSION = 1
PREFIX = "#claim/"  # the other keys there start with a topic's name, which has no such sign


def check(admin: AdminClient, settings: Settings) -> bool:
    """Refuses a name that is another pipeline's. Returns whether it is claimed as ours."""
    if "state" not in topics.partition_counts(admin, settings):
        return False
    claims, sources = _read(settings)
    ours = _topics(settings)
    if theirs := next(iter(claims.values()), None):
        other = [f"{theirs[role]} for its {role}" for role in ours if theirs[role] != ours[role]]
    elif sources and not sources >= {ours[role] for role in INPUTS}:  # from before claims
        other = [f"the inputs {', '.join(sorted(sources))}"]
    else:
        other = []
    if other:
        raise Refusal(
            f"the name {settings.name} belongs to a pipeline with other topics, which has "
            f"{other[0]}; choose another name or, if this is that pipeline, stop its workers and "
            "start one with `weakstream run --new-topics`"
        )
    return bool(claims)


def check_outputs(admin: AdminClient, settings: Settings) -> None:
    """Refuses an output topic that another pipeline has claimed, as far as we may see."""
    there = admin.list_topics(timeout=clients.TIMEOUT).topics.keys()
    ours = {settings.topic(r): r for r in OUTPUTS if settings.topic(r) != settings.own_topic(r)}
    names = {topic.removesuffix("-state") for topic in there} - {settings.name}
    if settings.topics.shared or there.isdisjoint(ours):
        return
    for name in sorted(n for n in names if all(f"{n}-{role}" in there for role in INTERNAL)):
        theirs = {}
        with suppress(KafkaException, Refusal):
            theirs = next(iter(_read(settings.model_copy(update={"name": name}))[0].values()), {})
        for topic in sorted(ours.keys() & {theirs.get(role, "") for role in OUTPUTS}):
            role = ours[topic]
            raise Refusal(
                f"the pipeline {name} writes to the topic {topic} already; set topics.{role} to "
                f"{settings.own_topic(role)}, or if both are meant to, set topics.shared = true"
            )


def make(admin: AdminClient, settings: Settings) -> None:
    """Of two pipelines that start at once, one is refused."""
    _write(settings, ours := _claim(settings))
    try:
        check(admin, settings)
        check_outputs(admin, settings)
    except Refusal:
        _write(settings, dict.fromkeys(ours))
        raise


def replace(settings: Settings) -> None:
    ours = _claim(settings)
    _write(settings, ours | dict.fromkeys(_read(settings)[0].keys() - ours))


def _topics(settings: Settings) -> dict[str, str]:
    return {role: ",".join(settings.topics_of(role)) for role in (*INPUTS, *OUTPUTS)}


def _claim(settings: Settings) -> dict[str, bytes | None]:
    value = json.dumps({"version": VERSION, "topics": _topics(settings)}).encode()
    return {PREFIX + xxh3_64_hexdigest(value): value}


def _read(settings: Settings) -> tuple[dict[str, dict[str, str]], set[str]]:
    """The claims, oldest first, and the topics that intake has progress in."""
    claims, sources = dict[str, dict[str, str]](), set[str]()
    held = clients.spans(settings, [(settings.topic("state"), INTAKE_STATE)])
    # Claims are in no transaction, so there is no cause to wait for one that a crash left open.
    for message in clients.read(settings, held, isolation="read_uncommitted"):
        key, value = clients.key(message), message.value()
        if not key.startswith(PREFIX):
            sources.add(key.rpartition("/")[0])
        elif value is None:
            claims.pop(key, None)
        elif (claim := json.loads(value))["version"] == VERSION:
            claims[key] = claim["topics"]
        else:
            raise Refusal("the state topic has a newer format; upgrade Weakstream to read it")
    return claims, sources


def _write(settings: Settings, records: Mapping[str, bytes | None]) -> None:
    clients.write(settings, (settings.topic("state"), INTAKE_STATE), records)

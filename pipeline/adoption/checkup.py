"""Everything that `weakstream check` tests, in order."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline import formats
from pipeline.adoption.rehearsal import admitted, delays, roughly, window_for
from pipeline.errors import Refusal
from pipeline.kafka.inspection import Cluster
from pipeline.settings import DAY, INPUTS, OUTPUTS, Settings, spelled

TOLERATED = 0.05  # the share of bad or late records above which the settings are to blame


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "failed"]
    found: str
    mend: str | None = None


def findings(settings: Settings) -> Iterator[Finding]:
    try:
        cluster = Cluster(settings)
    except Refusal as refusal:
        yield _refused("connection", refusal)
        return
    kafka = settings.kafka
    yield Finding(
        "connection", "ok", f"{cluster.brokers} broker(s) at {kafka.bootstrap}, by {kafka.protocol}"
    )
    yield from Checkup(settings, cluster).findings()


class Checkup:
    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._settings, self._cluster = settings, cluster
        self._decoded: dict[str, pa.RecordBatch] = {}
        self._saw_all = True

    def findings(self) -> Iterator[Finding]:
        checks: dict[str, Callable[[], Iterator[Finding]]] = {
            "registry": self._registry,
            "rights": self._rights,
            "topics": self._topics,
            "retention": self._retention,
            **{role: partial(self._decoding, role) for role in INPUTS},
            "join": self._join,
        }
        for name, check in checks.items():
            try:
                yield from check()
            except Refusal as refusal:
                yield _refused(name, refusal)

    def _registry(self) -> Iterator[Finding]:
        if url := self._settings.registry.url:
            formats.registry(self._settings.registry).reach()
            yield Finding("registry", "ok", f"{url} answers")

    def _rights(self) -> Iterator[Finding]:
        if missing := list(self._cluster.missing_rights()):
            found = f"this user lacks {len(missing)} of the ACLs that a worker needs"
            yield Finding("rights", "failed", found, "grant " + "; ".join(missing))
        else:
            yield Finding("rights", "ok", "the topics, the group and transactions are allowed")

    def _topics(self) -> Iterator[Finding]:
        yield from list(self._topic_faults()) or [
            Finding("topics", "ok", "the inputs exist, and the pipeline's own are sound or free")
        ]

    def _topic_faults(self) -> Iterator[Finding]:
        settings, cluster = self._settings, self._cluster
        for role in ("features", "labels"):
            if cluster.has(role):
                continue
            if getattr(settings.mapping, role):
                yield Finding("topics", "failed", cluster.absence(role), f"correct topics.{role}")
            else:
                mend = f"correct topics.{role}, or let `weakstream run` create it"
                yield Finding("topics", "warning", cluster.absence(role), mend)
        for fault in cluster.internal_faults():
            yield Finding("topics", "failed", fault, "alter the topic, or use another name")
        for role in filter(cluster.has, OUTPUTS):
            try:
                records = cluster.sample(role, 20).records
            except Refusal:
                continue  # a worker needs no right to read its output
            if records and not len(formats.reader(settings, role)(records).batch):
                found = f"{settings.topic(role)} holds records that are not Weakstream's {role}"
                yield Finding("topics", "failed", found, f"set topics.{role} to a new name")

    def _retention(self) -> Iterator[Finding]:
        expiry = self._settings.queries.expiry
        needs = {
            "features": (DAY, "a worker that is down for longer loses events"),
            "labels": (DAY, "a worker that is down for longer loses labels"),
            "queries": (expiry, f"queries stay open for {spelled(expiry)} (queries.expiry)"),
        }
        for role in filter(self._cluster.has, needs):
            name, (least, why) = self._settings.topic(role), needs[role]
            try:
                keeps, compacted = self._cluster.retention(role)
            except Refusal as refusal:
                if role != "queries":
                    mend = f"grant DescribeConfigs on {name} to check it"
                    yield Finding("retention", "warning", str(refusal), mend)
                continue
            if keeps is not None and keeps < least:
                found = f"{name} keeps records for {roughly(keeps)}, and {why}"
                yield Finding("retention", "warning", found, f"raise its retention.ms to {least}")
            elif compacted and role == "features":
                found = f"{name} is compacted, so a backlog has only the last event of each key"
                yield Finding("retention", "warning", found, "set its cleanup.policy to delete")
            else:
                kept = "ever" if keeps is None else roughly(keeps)
                yield Finding("retention", "ok", f"{name} keeps records for {kept}")

    def _decoding(self, role: str) -> Iterator[Finding]:
        name = self._settings.topic(role)
        if not self._cluster.has(role):
            return
        records, whole = self._cluster.sample_input(role)
        self._saw_all &= whole or role == "answers"
        if not records:
            if role != "answers":
                yield Finding(role, "warning", f"{name} is empty", "check again once it is not")
            return
        good, errors = admitted(self._settings, role, records)
        self._decoded[role] = good
        if errors:
            cause = Counter(errors.values()).most_common(1)[0][0]
            first = records[next(index for index in errors if errors[index] == cause)]
            found = (
                f"{len(errors):,} of {len(records):,} records in {name} would be dead letters, "
                f"such as partition {first.partition}, offset {first.offset}: {cause:.300}"
            )
            if len(errors) > TOLERATED * len(records):
                mend = f"correct [mapping.{role}], or let `weakstream init` write it"
                theirs = "set topics.answers to a topic of Weakstream's own"
                yield Finding(role, "failed", found, theirs if role == "answers" else mend)
            else:
                yield Finding(role, "warning", found, "mend their producer; the rest go through")
        else:
            yield Finding(role, "ok", f"all {len(records):,} records sampled from {name} decode")
        if len(good):
            yield from (self._columns if role == "features" else self._classes)(good, role)

    def _columns(self, events: pa.RecordBatch, role: str) -> Iterator[Finding]:
        features = self._settings.features
        widths = Counter(events["features"].value_lengths().to_pylist())
        width = features.count or widths.most_common(1)[0][0]
        if (odd := len(events) - widths[width]) and events["stream"].null_count == len(events):
            found = f"{odd:,} events do not have {width} features, and would be dead letters"
            status: Literal["failed", "warning"] = "warning"
            if odd > TOLERATED * len(events):
                status = "failed"
            yield Finding(role, status, found, "mend their producer, or correct features.count")
        if len(events["id"].unique()) < len(events) / 2 and events["stream"].null_count:
            found = "most events repeat an id, and only the first of each is learned from"
            yield Finding(role, "warning", found, "map id to a field that each event has alone")
        if not (mapping := self._settings.mapping.features):
            return
        matrix = events["features"].flatten().to_numpy().reshape(len(events), -1)
        columns = dict(zip(mapping.names, matrix.T, strict=True))
        firsts = {place: place for place in mapping.numbers}
        firsts |= {place: f"{place}[0]" for place in mapping.arrays}
        firsts |= {place: f"{place}={values[0]}" for place, values in mapping.categories.items()}
        absent = [place for place, first in firsts.items() if np.isnan(columns[first]).all()]
        if mapping.stream and events["stream"].null_count == len(events):
            absent.append(mapping.stream)
        if absent:
            found = f"no sampled event has a value for {', '.join(absent):.300}"
            yield Finding(
                role, "failed", found, "correct the name in [mapping.features], or drop it"
            )
        for place, values in mapping.categories.items():
            hot = np.sum([columns[f"{place}={value}"] for value in values], axis=0)
            if (share := np.mean(hot == 0)) > TOLERATED:
                found = f"{share:.0%} of events have a value of {place} that is not listed"
                yield Finding(role, "warning", found, "add it to mapping.features.categories")

    def _classes(self, labels: pa.RecordBatch, role: str) -> Iterator[Finding]:
        count, most = len(labels["label"].unique()), self._settings.learner.max_classes
        if count > most and labels["stream"].null_count:
            found = f"there are {count:,} different labels, and a model takes {most}"
            yield Finding(
                role, "failed", found, "map label to the class, or raise learner.max_classes"
            )

    def _join(self) -> Iterator[Finding]:
        events, labels = self._decoded.get("features"), self._decoded.get("labels")
        if not events or not labels:
            return
        seen, window = delays(events, labels), self._settings.join.window
        if not len(seen):
            ids = [
                batch.select(["id", "stream"]).slice(0, 1).to_pylist()[0]
                for batch in (events, labels)
            ]
            found = f"no sampled label meets an event: one event has {ids[0]}, one label {ids[1]}"
            mend = "map id, and stream if there is one, to the same value in both topics"
            yield Finding("join", "failed" if self._saw_all else "warning", found, mend)
            return
        found = (
            f"{len(seen):,} of {len(labels):,} sampled labels meet a sampled event, "
            f"{roughly(float(np.median(seen)))} after it at the median"
        )
        if (late := np.mean(np.abs(seen) > window)) > TOLERATED:
            found += f", and {late:.0%} of them fall outside join.window, {spelled(window)}"
            mend = (
                f'set join.window = "{spelled(window_for(seen))}", if both times are mapped right'
            )
            yield Finding("join", "failed" if late > 0.5 else "warning", found, mend)
        else:
            yield Finding("join", "ok", found)


def _refused(check: str, refusal: Refusal) -> Finding:
    found, _, mend = str(refusal).rpartition("; ")
    return Finding(check, "failed", found or mend, mend if found else "see docs/security.md")

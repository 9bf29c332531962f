"""Everything that `weakstream check` tests, in order, and its findings about the cluster."""

from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

import learners
from pipeline.errors import ERRORS, Refusal
from pipeline.kafka.inspection import Cluster
from pipeline.kafka.refusals import trying_to
from pipeline.onboarding import content
from pipeline.onboarding.content import Finding
from pipeline.onboarding.dry_run import admitted
from pipeline.records import formats
from pipeline.runtime import preflight
from pipeline.settings import DAY, INPUTS, OUTPUTS, Settings, kind_of, roughly, spelled
from pipeline.stages import initial_model
from schemas import Record


def findings(settings: Settings) -> Iterator[Finding]:
    try:
        cluster = Cluster(settings)
    except ERRORS as error:
        yield _refused("connection", error)
        return
    kafka = settings.kafka
    yield Finding(
        "connection", "ok", f"{cluster.brokers} broker(s) at {kafka.bootstrap}, by {kafka.protocol}"
    )
    said = set()
    for finding in Checkup(settings, cluster).findings():
        if finding.status != "failed" or finding.found not in said:  # one fault may fail several
            said.add(finding.found)
            yield finding


class Checkup:
    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._settings, self._cluster = settings, cluster
        self._decoded: dict[str, pa.RecordBatch] = {}
        self._saw_all = True

    def findings(self) -> Iterator[Finding]:
        checks: dict[str, Callable[[], Iterator[Finding]]] = {
            "registry": self._registry,
            "text model": self._text_model,
            "rights": self._rights,
            "topics": self._topics,
            "start": self._start,
            "retention": self._retention,
            **{role: partial(self._decoding, role) for role in INPUTS},
            "columns": self._columns,
            "join": self._join,
        }
        for name, check in checks.items():
            try:
                yield from check()
            except ERRORS as error:
                yield _refused(name, error)

    def _registry(self) -> Iterator[Finding]:
        if url := self._settings.registry.url:
            formats.registry(self._settings.registry).reach()
            yield Finding("registry", "ok", f"{url} answers")

    def _text_model(self) -> Iterator[Finding]:
        if name := self._settings.features.text_model:
            try:
                width = learners.open_text_model(name).width
            except ValueError as error:
                yield Finding("text model", "failed", str(error), "correct features.text_model")
            else:
                yield Finding("text model", "ok", f"{name} gives a text {width} dimensions")

    def _rights(self) -> Iterator[Finding]:
        if missing := list(self._cluster.missing_rights()):
            found = f"this user lacks {len(missing)} of the ACLs that a worker needs"
            yield Finding("rights", "failed", found, "grant " + "; ".join(missing))
        else:
            yield Finding("rights", "ok", "the topics and transactions are allowed")

    def _topics(self) -> Iterator[Finding]:
        yield from list(self._topic_faults()) or [
            Finding("topics", "ok", "the inputs exist, and the outputs hold nobody else's records")
        ]

    def _topic_faults(self) -> Iterator[Finding]:
        settings, cluster = self._settings, self._cluster
        for role in settings.roles("features", "labels"):
            if cluster.has(role) or (role == "labels" and not settings.has_labels):
                continue
            mend = f"correct topics.{kind_of(role)}"
            if settings.mapping_of(role):
                yield Finding("topics", "failed", cluster.absence(role), mend)
            else:
                mend += ", or let `weakstream run` create it"
                yield Finding("topics", "warning", cluster.absence(role), mend)
        for role in filter(cluster.has, OUTPUTS):
            try:
                records = cluster.sample(role, 20).records
            except Refusal:
                continue  # a worker needs no right to read its output
            if records and not len(formats.reader(settings, role)(records).batch):
                found = f"{settings.topic(role)} holds records that are not Weakstream's {role}"
                yield Finding("topics", "failed", found, f"set topics.{role} to a new name")

    def _start(self) -> Iterator[Finding]:
        """What `weakstream run` would refuse."""
        failures = []
        for name, check in preflight.dry_run(self._cluster.group):
            try:
                with trying_to("ask Kafka"):
                    check()
            except ERRORS as error:
                failures.append(_refused(name, error))
        yield from failures or [Finding("start", "ok", "a worker would accept these settings")]
        if self._settings.learner.start_from and self._cluster.has("state"):
            mend = "to replace one, name the file as challenger.start_from and promote that"
            yield Finding("start", "warning", initial_model.MOOT, mend)

    def _retention(self) -> Iterator[Finding]:
        expiry = self._settings.queries.expiry
        needs = {
            "features": (DAY, "a worker that is down for longer loses events"),
            "labels": (DAY, "a worker that is down for longer loses labels"),
            "queries": (expiry, f"queries stay open for {spelled(expiry)} (queries.expiry)"),
        }
        for role in filter(self._cluster.has, self._settings.roles(*needs)):
            name, (least, why) = self._settings.topic(role), needs[kind_of(role)]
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
            elif compacted and kind_of(role) == "features":
                found = f"{name} is compacted, so a backlog has only the last event of each key"
                yield Finding("retention", "warning", found, "set its cleanup.policy to delete")
            else:
                kept = "ever" if keeps is None else roughly(keeps)
                yield Finding("retention", "ok", f"{name} keeps records for {kept}")

    def _decoding(self, kind: str) -> Iterator[Finding]:
        settings, batches = self._settings, []
        for role in filter(self._cluster.has, settings.roles(kind)):
            records, whole = self._cluster.sample_input(role)
            self._saw_all &= whole or kind == "answers"
            if records:
                batches.append((decoded := admitted(settings, role, records)).batch)
                yield content.decoding(settings, role, records, decoded)
            elif kind == "features" or (kind == "labels" and settings.has_labels):
                found = f"{settings.topic(role)} is empty"
                yield Finding(kind, "warning", found, "check again once it is not")
        if batches:
            good = self._decoded[kind] = pa.concat_batches(batches)
            if len(good):
                judge = content.events if kind == "features" else content.labels
                yield from judge(settings, good)
                if kind == "labels":
                    yield from content.coverage(settings, good)

    def _columns(self) -> Iterator[Finding]:
        events = self._decoded.get("features", Record.FEATURE.batch([]))
        yield from content.readings(self._settings, events)
        if labels := self._decoded.get("labels"):
            yield from content.leaks(self._settings, events, labels)

    def _join(self) -> Iterator[Finding]:
        if not self._settings.has_labels and "labels" not in self._decoded:
            yield content.answers_alone(self._settings)
        if (events := self._decoded.get("features")) and (labels := self._decoded.get("labels")):
            yield content.join(self._settings, events, labels, self._saw_all)


def _refused(check: str, error: Exception) -> Finding:
    found, _, mend = str(error).rpartition("; ")
    return Finding(check, "failed", found or mend, mend if found else "see docs/settings.md")

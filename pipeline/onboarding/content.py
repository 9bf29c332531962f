"""What `weakstream check` finds in the records that it samples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from learners import COLUMN_KINDS, Spellings, class_key, near_twins
from pipeline.kafka.clients import Raw
from pipeline.onboarding import classes, columns
from pipeline.onboarding.dry_run import delays, window_for
from pipeline.records.mapped import absent_places, blocks
from pipeline.settings import FeatureMapping, Settings, kind_of, roughly, spelled
from schemas import Decoded

TOLERATED = 0.05  # the share of bad or late records above which the settings are to blame

type Status = Literal["ok", "warning", "failed"]


class Finding(NamedTuple):
    check: str
    status: Status
    found: str
    mend: str | None = None
    columns: dict[str, str] | None = None
    """How each is read."""


def decoding(settings: Settings, role: str, records: Sequence[Raw], decoded: Decoded) -> Finding:
    name, role, (good, errors) = settings.topic(role), kind_of(role), decoded
    if not errors:
        found = f"all {len(records):,} records sampled from {name} decode"
        if not len(good):
            mend = f"see where and unless in [mapping.{role}]"
            return Finding(role, "warning", f"{found}, but none passes the filter", mend)
        passing = f", and {len(good):,} pass the filter" * (len(good) < len(records))
        return Finding(role, "ok", found + passing)
    cause = Counter(errors.values()).most_common(1)[0][0]
    first = records[next(index for index in errors if errors[index] == cause)]
    found = (
        f"{len(errors):,} of {len(records):,} records in {name} would be dead letters, "
        f"such as partition {first.partition}, offset {first.offset}: {cause:.300}"
    )
    if len(errors) <= TOLERATED * len(records):
        return Finding(role, "warning", found, "mend their producer; the rest go through")
    if role == "answers":
        return Finding(role, "failed", found, "set topics.answers to a topic of Weakstream's own")
    mend = f"correct [mapping.{role}], or let `weakstream init` write it"
    return Finding(role, "failed", found, mend)


def events(settings: Settings, sample: pa.RecordBatch) -> Iterator[Finding]:
    if _is_one_stream(sample):
        widths = Counter(sample["features"].value_lengths().to_pylist())
        width = columns.width_of(settings, sample)
        if odd := len(sample) - widths[width]:
            status: Status = "failed" if odd > TOLERATED * len(sample) else "warning"
            found = f"{odd:,} events do not have {width} features, and would be dead letters"
            yield Finding("features", status, found, "mend their producer, or features.count")
        if len(sample["id"].unique()) < len(sample) / 2:
            found = "most events repeat an id, and only the first of each is learned from"
            yield Finding("features", "warning", found, "map id to a field that no two share")
    if mapping := settings.mapping.features:
        yield from _places(mapping, sample)


def _places(mapping: FeatureMapping, sample: pa.RecordBatch) -> Iterator[Finding]:
    if absent := absent_places(mapping, sample):
        found = f"no sampled event has a value for {', '.join(absent):.300}"
        yield Finding("features", "failed", found, "correct it in [mapping.features], or drop it")
    for column, block in blocks(mapping.layout, sample):
        share = np.mean(block.sum(axis=1) == 0)
        if isinstance(column, COLUMN_KINDS["category"]) and share > TOLERATED:
            found = f"{share:.0%} of events have a value of {column.name} that is not listed"
            yield Finding("features", "warning", found, "add it to its values, or list none")


def readings(settings: Settings, sample: pa.RecordBatch) -> Iterator[Finding]:
    if found := columns.readings(settings, sample):
        yield Finding("columns", "ok", f"these {len(found):,} are read as follows", columns=found)


def leaks(settings: Settings, events: pa.RecordBatch, labels: pa.RecordBatch) -> Iterator[Finding]:
    cure = "move it to ignore in [mapping.features]" if settings.mapping.features else "omit it"
    for name, why in columns.leaks(settings, events, labels).items():
        mend = f"if it is filled in only once the label is known, {cure}"
        yield Finding("columns", "warning", f"{name} may give the label away: {why}", mend)


def labels(settings: Settings, sample: pa.RecordBatch) -> Iterator[Finding]:
    names = classes.classes_of(sample, settings.labels.declared)
    count, most = len(names), settings.learner.max_classes
    known = Spellings(names)
    if blank := [name for name in sample["label"].unique().to_pylist() if not known.find(name)]:
        found = f"labels such as {blank[0]!r} mean no label, and would be dead letters"
        yield Finding("labels", "warning", found, "if that is a class, list it in labels.classes")
    for first, second in list(near_twins(names))[:1]:
        found = f"{first!r} and {second!r} would be two classes"
        yield Finding("labels", "warning", found, "if they are one, spell them alike")
    if count > most and _is_one_stream(sample):
        found = f"there are {count:,} different labels, and a model takes {most}"
        mend = "map label to the class, or raise learner.max_classes"
        yield Finding("labels", "failed", found, mend)


def coverage(settings: Settings, sample: pa.RecordBatch) -> Iterator[Finding]:
    """Whether the labels topic names the classes that the settings need."""
    names = classes.classes_of(sample, settings.labels.declared)
    if (only := classes.only_class(sample, names)) and not settings.labels.silence:
        found = f"every sampled label is {only!r}, and a model cannot learn from one class"
        mend = "if an event with no label is of another class, name that in labels.silence"
        yield Finding("labels", "warning", found, mend)
    elif only and class_key(only) == class_key(settings.labels.silence or ""):
        found = f"every sampled label is {only!r}, which is labels.silence too"
        yield Finding("labels", "warning", found, "set labels.silence to the class with no labels")
    keys = map(class_key, [*names, *settings.labels.declared])
    for name in sorted(settings.predictions.rules.keys() - keys):
        found = f"no sampled label is {name!r}, which has a rule under [predictions]"
        yield Finding("labels", "warning", found, "check its spelling")


def answers_alone(settings: Settings) -> Finding:
    queries = settings.queries
    if not (queries.budget.queries or queries.opening or settings.learner.start_from):
        found = "there is no labels topic and nothing is asked, so nothing can be learned"
        return Finding("labels", "failed", found, "raise queries.budget")
    return Finding("labels", "ok", "there is no labels topic: the model learns from answers alone")


def join(
    settings: Settings, events: pa.RecordBatch, labels: pa.RecordBatch, saw_all: bool
) -> Finding:
    seen, window = delays(events, labels), settings.join.window
    if not len(seen):
        event, label = (b.select(["id", "stream"])[:1].to_pylist()[0] for b in (events, labels))
        found = f"no sampled label meets an event: one event has {event}, one label {label}"
        mend = "map id, and stream if there is one, to the same value in both topics"
        return Finding("join", "failed" if saw_all else "warning", found, mend)
    found = (
        f"{len(seen):,} of {len(labels):,} sampled labels meet a sampled event, "
        f"{roughly(float(np.median(seen)))} after it at the median"
    )
    if (late := np.mean(np.abs(seen) > window)) <= TOLERATED:
        return Finding("join", "ok", found)
    found += f", and {late:.0%} of them fall outside join.window, {spelled(window)}"
    mend = f'set join.window = "{spelled(window_for(seen))}", if both times are mapped right'
    return Finding("join", "failed" if late > 0.5 else "warning", found, mend)


def _is_one_stream(sample: pa.RecordBatch) -> bool:
    return len(sample["stream"].unique()) == 1

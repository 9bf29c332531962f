"""Drafts a settings file from samples of a team's topics."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from jinja2 import Environment, StrictUndefined

from learners import KINDS
from pipeline.console import printable
from pipeline.errors import Refusal
from pipeline.kafka.clients import Raw
from pipeline.kafka.inspection import Cluster
from pipeline.limits import MAX_NAME_BYTES
from pipeline.onboarding import classes, columns, guesses
from pipeline.onboarding.debezium import ANY_ROW, NEW_ROW, Changes
from pipeline.onboarding.dry_run import admitted, delays, window_for
from pipeline.onboarding.survey import GLANCE, Survey
from pipeline.records.raw import RawRecord
from pipeline.settings import Settings, kind_of, roughly, spelled

SECRETS = {"password", "key_password", "token"}
UNSET = {"key_format": "text", "time_unit": "ms", "where": {}, "unless": {}, "decimals": {}}
WIDTH = 80  # of a list that is written on one line


def sample_inputs(settings: Settings) -> tuple[Settings, dict[str, list[Raw]]]:
    """A topic that a team names must be there. With events and no labels, it has annotators."""
    cluster, named = Cluster(settings), settings.topics.model_fields_set
    samples = {}
    for role in settings.roles("features", "labels"):
        samples[role] = cluster.sample_input(role).records if cluster.has(role) else []
        needed = kind_of(role) in named and (role != "labels" or settings.has_labels)
        if needed and not cluster.has(role):
            raise Refusal(f"{cluster.absence(role)}; correct --{kind_of(role)}")
    if "features" in named and "labels" not in named and not cluster.has("labels"):
        if not _has_outcomes(settings, samples["features"]):
            return settings.without_labels(), samples
        settings = settings.changed(topics={"labels": settings.topic("features")})
    for role in settings.roles("labels"):  # so that each sampled update has its insert
        if settings.topic(role) == settings.topic("features"):
            samples[role] = samples["features"]
    return settings, samples


def _has_outcomes(settings: Settings, events: Sequence[RawRecord]) -> bool:
    """Whether they are a table's changes, among which are updates that may be labels."""
    with suppress(Refusal):
        if events and (changes := Changes.of(Survey(settings, "features", events, None))):
            return bool(changes.id and _outcome_first(changes, changes.id))
    return False


def _outcome_first(changes: Changes, id_: str) -> list[str]:
    """The columns that may be a row's label: those that begin alike, and that updates change."""
    outcomes = changes.outcomes(id_)
    return guesses.label_of(
        [p for p in changes.row if outcomes.get(p.place) is not None], id_, set()
    )


class Draft:
    """`settings` say how to reach the topics; `samples` hold the records of each, by its role."""

    def __init__(
        self,
        settings: Settings,
        samples: Mapping[str, Sequence[RawRecord]],
        schema_files: Mapping[str, Path | None],
    ) -> None:
        self._base, self._samples = settings, samples
        self.format = "avro"
        self._surveys: dict[str, Survey] = {}
        self._changes: dict[str, Changes] = {}
        """The whole samples of the topics that Debezium writes."""
        self._ids: dict[str, dict[str, pa.Array]] = {role: {} for role in samples}
        self._survey({role: sample for role, sample in samples.items() if sample}, schema_files)
        self.mappings = {role: dict(survey.reading) for role, survey in self._surveys.items()}
        self.other_labels: list[str] = []
        self.other_ids: list[str] = []
        self.only_class: str | None = None
        """If the labels name no other; `text` finds it."""
        self.ignored: dict[str, str] = {}
        """Each place with the reason."""
        self._map_ids()
        self._map_times()
        for role in reversed(self.mappings):
            if kind_of(role) == "labels":
                self._map_label(role)
        if "features" in self.mappings:
            self._map_features()
        self._merge_topics()

    def text(self) -> str:
        base = self._base
        mappings = dict(self.mappings)
        if self.ignored:
            mappings["features"] = mappings["features"] | {"ignore": list(self.ignored)}
        topics = base.topics.model_dump(include={"features", "labels"}) | {"format": self.format}
        settings = self._drafted(mapping=mappings, topics=topics)
        decoded = [
            pa.concat_batches(
                [admitted(settings, role, self._samples[role]).batch for role in base.roles(kind)]
            )
            for kind in ("features", "labels")
        ]
        seen, names = delays(*decoded), classes.classes_of(decoded[1], base.labels.declared)
        only = self.only_class = classes.only_class(decoded[1], names)
        templates = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        templates.filters |= {"toml": toml, "roughly": roughly, "printable": printable}
        template = files(__package__).joinpath("settings.toml.jinja").read_text(encoding="utf-8")
        return templates.from_string(template).render(
            draft=self,
            base=base,
            kinds=KINDS,
            connections={
                name: section.model_dump(mode="json", exclude_defaults=True, exclude=SECRETS)
                for name, section in (("kafka", base.kafka), ("registry", base.registry))
            },
            counts={
                k: sum(len(self._samples[r]) for r in base.roles(k)) for k in ("features", "labels")
            },
            leaks=columns.leaks(settings, *decoded),
            only=only,
            silence=base.labels.silence or (only and classes.opposite(only)),
            opening=classes.opening_for(names),
            lag=spelled(base.join.max_label_lag),
            met=len(seen),
            delays=np.quantile(seen, [0.5, 0.99]) if len(seen) else None,
            window=spelled(max(window_for(seen) if len(seen) else 0, base.join.window)),
        )

    def _drafted(self, **sections: Any) -> Settings:
        return Settings.of(registry=self._base.registry, **sections)

    def _survey(
        self, samples: Mapping[str, Sequence[RawRecord]], schema_files: Mapping[str, Path | None]
    ) -> None:
        """Topics that already hold our own records, in one format, need no mapping."""
        own: dict[str, dict[str, pa.Array]] = {}
        for form in ("avro", "json"):
            for role, sample in samples.items():
                settings = self._drafted(topics={"format": form})
                glance, kind = sample[:GLANCE], kind_of(role)
                if len(admitted(settings, kind, glance).errors) < len(glance) / 2:
                    own[role] = {"id": admitted(settings, kind, sample).batch["id"]}
                    self.format = form
            if own:
                break
        self._ids |= own
        mapped = {kind_of(role) for role in samples if role not in own}
        for role in (role for role in samples if kind_of(role) in mapped):
            look = partial(Survey, self._base, role, schema_file=schema_files[kind_of(role)])
            survey = look(samples[role])
            if changes := Changes.of(survey):
                wanted = changes.rows_of(NEW_ROW if kind_of(role) == "features" else ANY_ROW)
                decimals = changes.decimals()
                survey = look([samples[role][n] for n in wanted], decimals=decimals)
                if kind_of(role) == "features" and decimals:
                    survey.reading["decimals"] = decimals
                self._changes[role], survey.profiles = changes, Changes(survey, changes.prefix).row
            self._surveys[role], self._ids[role] = survey, guesses.possible_ids(survey.profiles)
            if role == "features" and not own and survey.reading["format"] == "json":
                self.format = "json"

    def _map_ids(self) -> None:
        """The first topics of each kind settle the events' id, and the others follow that."""
        events = self._ids["features"]
        if (table := self._changes.get("features")) and (key := table.id) in events:
            events = {key: events[key]} | ({} if self._is_shared("labels") else events)
        shared = guesses.shared_ids(events, self._ids["labels"])
        if "features" in self.mappings and shared:
            rivals = (
                place for place, _ in shared if not events[place].equals(events[shared[0][0]])
            )
            self.other_ids = list(dict.fromkeys(rivals))
        chosen = shared[0][0] if shared else next(iter(events), "")
        for role, mapping in self.mappings.items():
            if not (own := self._ids[role]):
                raise Refusal(
                    f"no field, key or header in {self._base.topic(role)} differs from record "
                    "to record as an id would; write the mapping by hand"
                )
            if chosen in own and (kind_of(role) == "features" or self._is_shared(role)):
                mapping["id"] = chosen
            else:
                met = shared if role == "labels" else guesses.shared_ids(events, own)
                mapping["id"] = met[0][1] if met else next(iter(own))

    def _is_shared(self, role: str) -> bool:
        return self._base.topic(role) == self._base.topic("features")

    def _map_times(self) -> None:
        """All topics need one kind of clock, so if any has no time, all use Kafka's."""
        times: dict[str, dict[str, Any]]
        times = {role: guesses.time_of(survey.profiles) for role, survey in self._surveys.items()}
        for role, changes in self._changes.items():
            times[role] = changes.mapping(NEW_ROW if kind_of(role) == "features" else ANY_ROW)
        for role, time in times.items():
            where = {key: value for key, value in time.items() if key == "where"}
            kafkas = {"timestamp": "$timestamp", **where}
            self.mappings[role] |= time if all(times.values()) else kafkas

    def _map_label(self, role: str) -> None:
        events = self._surveys.get("features")
        event_places = {profile.place for profile in events.profiles} if events else set()
        mapping, changes = self.mappings[role], self._changes.get(role)
        found = guesses.label_of(self._surveys[role].profiles, mapping["id"], event_places)
        if changes:
            found = _outcome_first(changes, changes.id or mapping["id"]) or found
        if not found:
            mapping["constant"] = self._base.topic(role)[:MAX_NAME_BYTES]
            return
        mapping["label"], *self.other_labels = found[:5]
        if changes:
            first = changes.outcomes(changes.id or mapping["id"]).get(found[0])
            mapping["unless"] = {found[0]: ["", first] if first else [""]}
        elif self._is_shared(role):
            mapping["unless"] = {found[0]: [""]}

    def _map_features(self) -> None:
        mapping, label = self.mappings["features"], self.mappings.get("labels", {}).get("label")
        profiles, others = self._surveys["features"].profiles, {}
        if changes := self._changes.get("features"):
            later = (p for p, first in changes.outcomes(mapping["id"]).items() if first is not None)
            others = dict.fromkeys(later, "set by updates, so it may give the answer away")
            profiles = [profile for profile in profiles if profile.place not in others]
            others |= dict.fromkeys(changes.envelope, "Debezium's envelope")
        found = guesses.features_of(profiles, mapping["id"], label)
        if not found.columns:
            raise Refusal(f"no field in {self._base.topic('features')} can be learned from")
        mapping["columns"] = [column.setting() for column in found.columns]
        mapping["learn_unlisted"] = True
        # A field with no value yet is not ignored, but learned when it gets one.
        self.ignored = {place: why for place, why in found.left_out.items() if why != "empty"}
        self.ignored |= others

    def _merge_topics(self) -> None:
        """Of each further topic's mapping, only what differs from the first one's is kept."""
        for role in [role for role in self.mappings if role != kind_of(role)]:
            own = self.mappings.pop(role)
            first = self.mappings.setdefault(kind_of(role), dict(own))
            own = {key: value for key, value in UNSET.items() if key in first} | own
            if differs := {key: value for key, value in own.items() if first.get(key) != value}:
                first.setdefault("by_topic", {})[self._base.topic(role)] = differs


def toml(value: Any) -> str:
    """A value as TOML. Text is on one line, so it is safe in a comment too.

    >>> print(toml(["a\\nb", 1, True]))
    ["a\\nb", 1, true]
    """
    if isinstance(value, dict) and value:
        keys = {key: key if key.isidentifier() and key.isascii() else toml(key) for key in value}
        return f"{{ {', '.join(f'{keys[key]} = {toml(item)}' for key, item in value.items())} }}"
    if isinstance(value, list | tuple):
        items = [toml(item) for item in value]
        if len(line := f"[{', '.join(items)}]") <= WIDTH:
            return line
        return "\n".join(["[", *(f"{item}," for item in items)]).replace("\n", "\n    ") + "\n]"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")

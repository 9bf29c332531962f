"""Drafts a settings file from samples of a team's topics."""

import json
from collections.abc import Mapping, Sequence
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
from pipeline.onboarding.dry_run import admitted, delays, window_for
from pipeline.onboarding.survey import GLANCE, Survey
from pipeline.records.raw import RawRecord
from pipeline.settings import Settings, roughly, spelled

SECRETS = {"password", "key_password"}
WIDTH = 80  # of a list that is written on one line


def sample_inputs(settings: Settings) -> tuple[Settings, dict[str, list[Raw]]]:
    """A topic that a team names must be there. With events and no labels, it has annotators."""
    cluster, samples = Cluster(settings), dict[str, list[Raw]](features=[], labels=[])
    named = settings.topics.model_fields_set
    if "features" in named and "labels" not in named and not cluster.has("labels"):
        return sample_inputs(settings.without_labels())
    for role in samples:
        if cluster.has(role):
            samples[role] = cluster.sample_input(role).records
        elif role in named and (role == "features" or settings.has_labels):
            raise Refusal(f"{cluster.absence(role)}; correct --{role}")
    return settings, samples


class Draft:
    """`settings` say how to reach the topics; `samples` hold their features and labels."""

    def __init__(
        self,
        settings: Settings,
        samples: Mapping[str, Sequence[RawRecord]],
        schema_files: Mapping[str, Path | None],
    ) -> None:
        self._base, self._samples = settings, samples
        self.format = "avro"
        self._surveys: dict[str, Survey] = {}
        self._ids: dict[str, dict[str, pa.Array]] = {"features": {}, "labels": {}}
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
        if "labels" in self.mappings:
            self._map_label()
        if "features" in self.mappings:
            self._map_features()

    def text(self) -> str:
        base = self._base
        mappings = dict(self.mappings)
        if self.ignored:
            mappings["features"] = mappings["features"] | {"ignore": list(self.ignored)}
        settings = self._drafted(mapping=mappings, topics={"format": self.format})
        decoded = [admitted(settings, r, self._samples[r]).batch for r in ("features", "labels")]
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
            counts={role: len(sample) for role, sample in self._samples.items()},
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
                if len(admitted(settings, role, sample[:GLANCE]).errors) < len(sample[:GLANCE]) / 2:
                    own[role] = {"id": admitted(settings, role, sample).batch["id"]}
                    self.format = form
            if own:
                break
        self._ids |= own
        for role in (role for role in samples if role not in own):
            self._surveys[role] = survey = Survey(
                self._base, role, samples[role], schema_files[role]
            )
            self._ids[role] = guesses.possible_ids(survey.profiles)
            if role == "features" and not own and survey.reading["format"] == "json":
                self.format = "json"

    def _map_ids(self) -> None:
        shared = guesses.shared_ids(self._ids["features"], self._ids["labels"])
        if "features" in self.mappings and shared:
            ids = self._ids["features"]
            rivals = (place for place, _ in shared if not ids[place].equals(ids[shared[0][0]]))
            self.other_ids = list(dict.fromkeys(rivals))
        for n, role in enumerate(("features", "labels")):
            if role in self.mappings:
                if not self._ids[role]:
                    raise Refusal(
                        f"no field, key or header in {self._base.topic(role)} differs from record "
                        "to record as an id would; write the mapping by hand"
                    )
                self.mappings[role]["id"] = shared[0][n] if shared else next(iter(self._ids[role]))

    def _map_times(self) -> None:
        """Both topics need one kind of clock, so if either has no time, both use Kafka's."""
        times = {role: guesses.time_of(survey.profiles) for role, survey in self._surveys.items()}
        for role, time in times.items():
            self.mappings[role] |= time if all(times.values()) else {"timestamp": "$timestamp"}

    def _map_label(self) -> None:
        events = self._surveys.get("features")
        event_places = {profile.place for profile in events.profiles} if events else set()
        mapping = self.mappings["labels"]
        found = guesses.label_of(self._surveys["labels"].profiles, mapping["id"], event_places)
        if found:
            mapping["label"], *self.other_labels = found[:5]
        else:
            mapping["constant"] = self._base.topic("labels")[:MAX_NAME_BYTES]

    def _map_features(self) -> None:
        mapping, label = self.mappings["features"], self.mappings.get("labels", {}).get("label")
        found = guesses.features_of(self._surveys["features"].profiles, mapping["id"], label)
        if not found.columns:
            raise Refusal(f"no field in {self._base.topic('features')} can be learned from")
        mapping["columns"] = [column.setting() for column in found.columns]
        mapping["learn_unlisted"] = True
        # A field with no value yet is not ignored, but learned when it gets one.
        self.ignored = {place: why for place, why in found.left_out.items() if why != "empty"}


def toml(value: Any) -> str:
    """A value as TOML. Text is on one line, so it is safe in a comment too.

    >>> print(toml(["a\\nb", 1, True]))
    ["a\\nb", 1, true]
    """
    if isinstance(value, dict):
        keys = {key: key if key.isidentifier() and key.isascii() else toml(key) for key in value}
        return f"{{ {', '.join(f'{keys[key]} = {toml(item)}' for key, item in value.items())} }}"
    if isinstance(value, list | tuple):
        items = [toml(item) for item in value]
        if len(line := f"[{', '.join(items)}]") <= WIDTH:
            return line
        return "\n".join(["[", *(f"{item}," for item in items)]).replace("\n", "\n    ") + "\n]"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")

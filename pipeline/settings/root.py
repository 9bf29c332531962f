"""A pipeline's settings as a whole, and where they come from."""

import re
import tomllib
from copy import replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, PrivateAttr, ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from learners import Budget
from pipeline.errors import Refusal
from pipeline.settings.connections import Registry
from pipeline.settings.kafka import Kafka
from pipeline.settings.mappings import FeatureMapping, LabelMapping, Mappings
from pipeline.settings.sections import (
    Challenger,
    Features,
    History,
    Join,
    Labels,
    Learner,
    Origin,
    Predictions,
    Queries,
    Start,
    Topics,
    Web,
)
from pipeline.settings.values import ROLES, TopicName, index_of, kind_of, role_of

ESCAPE = re.compile(r"Unescaped|hex value")  # what tomllib makes of a Windows path


class Settings(BaseSettings):
    """A pipeline's settings. `WEAKSTREAM_WEB__PORT` overrides `port` under `[web]`, and so on."""

    model_config = SettingsConfigDict(env_prefix="WEAKSTREAM_", env_nested_delimiter="__")

    name: TopicName = "weakstream"
    kafka: Kafka = Field(default_factory=Kafka)
    registry: Registry = Field(default_factory=Registry)
    topics: Topics = Field(default_factory=Topics)
    start: Start = Field(default_factory=Start)
    mapping: Mappings = Field(default_factory=Mappings)
    features: Features = Field(default_factory=Features)
    labels: Labels = Field(default_factory=Labels)
    join: Join = Field(default_factory=Join)
    learner: Learner = Field(default_factory=Learner)
    challenger: Challenger | None = None
    history: History = Field(default_factory=History)
    predictions: Predictions = Field(default_factory=Predictions)
    queries: Queries = Field(default_factory=Queries)
    web: Web = Field(default_factory=Web)
    _origin: Origin = PrivateAttr(default_factory=Origin)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @classmethod
    def load(cls, path: Path | None = None, drafting: bool = False) -> Self:
        """Reads a settings file, if any, and then the environment. A draft may lack mappings."""
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
        except UnicodeError:
            raise Refusal(f"{path} is not UTF-8 text; save it in that encoding") from None
        except ValueError as error:
            hint = "; write \\ as /, or put the text in 'single quotes'" * bool(
                ESCAPE.search(str(error))
            )
            raise Refusal(f"{path} is not TOML: {error}{hint}") from None
        settings = cls._checked(cls, values)
        if not drafting:
            settings.refuse_if_unmapped()
        return settings

    @classmethod
    def of(cls, **sections: Any) -> Self:
        """These values over the defaults, whatever the environment holds.

        >>> Settings.of(join={"window": "5m"}).join.window
        300000
        """
        return cls._checked(cls._without_environment, sections)

    @classmethod
    def _without_environment(cls, **sections: Any) -> Self:
        settings = cls.__new__(cls)
        BaseModel.__init__(settings, **sections)
        return settings

    @classmethod
    def _checked(cls, make: Any, values: dict[str, Any]) -> Self:
        try:
            settings: Self = make(**values)
        except ValidationError as errors:
            # Not chained, and without the values: one of them may be a secret.
            raise Refusal("; ".join(map(_explain, errors.errors()))) from None
        return settings

    def changed(self, **changes: Any) -> Self:
        """These settings with some replaced. None replaces nothing.

        >>> Settings.of(name="a").changed(name=None, web={"port": 1}).name
        'a'
        """
        values = self.model_dump(exclude_unset=True)
        for name, change in changes.items():
            if isinstance(change, dict):
                given = {key: value for key, value in change.items() if value is not None}
                values[name] = values.get(name, {}) | given
            elif change is not None:
                values[name] = change
        return self.of(**values)

    def topic(self, role: str) -> str:
        """The topic for a role. Those not named under `[topics]` start with the pipeline's name.

        >>> Settings.of(name="quality").topic("dead_letters")
        'quality-dead-letters'
        """
        return self.topics_of(kind_of(role))[index_of(role)]

    def topics_of(self, kind: str) -> list[str]:
        return (getattr(self.topics, kind, None) or self.own_topic(kind)).split(",")

    def roles(self, *kinds: str) -> list[str]:
        """A role for each topic of these kinds, or of all.

        >>> Settings.of(topics={"labels": ["reviews", "refunds"]}).roles("features", "labels")
        ['features', 'labels', 'labels#2']
        """
        return [role_of(k, n) for k in kinds or ROLES for n in range(len(self.topics_of(k)))]

    def mapping_of(self, role: str) -> FeatureMapping | LabelMapping | None:
        mapping: FeatureMapping | LabelMapping | None = getattr(self.mapping, kind_of(role), None)
        return mapping and mapping.for_topic(self.topic(role))

    def own_topic(self, role: str) -> str:
        return f"{self.name}-{role.replace('_', '-')}"

    @property
    def origin(self) -> Origin:
        return self._origin

    def with_origin(self, origin: Origin) -> Self:
        settings = self.model_copy()
        settings._origin = origin
        return settings

    @property
    def stored_layout(self) -> list[str] | None:
        """The features by position, as the join and the models have them."""
        layouts, today = self.origin.layouts, self.features.layout
        return layouts[0] if layouts and today in layouts else today

    def as_challenger(self) -> Settings:
        """With the challenger as the learner, and nothing to spend."""
        assert self.challenger
        own = self.challenger.model_dump(exclude={"ignore"}, exclude_none=True)
        learner = self.learner.model_copy(update={"start_from": None} | own)
        return replace(self, learner=learner, queries=Queries(budget=Budget(0, 1)))

    def without_labels(self) -> Self:
        return self.changed(topics={"labels": f"{self.name}-no-labels"})

    @property
    def has_labels(self) -> bool:
        """A pipeline that learns from answers alone keeps an empty labels topic of its own."""
        return self.topics.labels != f"{self.name}-no-labels"

    @model_validator(mode="after")
    def _topics_differ(self) -> Self:
        roles: dict[str, str] = {}
        for role in self.roles():
            kind, topic = kind_of(role), self.topic(role)
            if (other := roles.setdefault(topic, kind)) != kind and kind != "labels":
                raise ValueError(f"{other} and {kind} cannot share the topic {topic}")
        return self

    def refuse_if_unmapped(self) -> None:
        """`init` has the topics before it has the mappings, so this is no validator."""
        shared = set(self.topics_of("features")).intersection(self.topics_of("labels"))
        if shared and not (self.mapping.features and self.mapping.labels):
            raise Refusal(
                f"features and labels cannot share the topic {min(shared)} without a mapping for "
                "each; run `weakstream init`"
            )
        for kind in ("features", "labels"):
            listed = getattr(getattr(self.mapping, kind), "by_topic", {})
            if strays := listed.keys() - self.topics_of(kind):
                raise Refusal(f"mapping.{kind}.by_topic has {min(strays)}; add it to topics.{kind}")

    @model_validator(mode="after")
    def _name_the_mapped_features(self) -> Self:
        if (mapping := self.mapping.features) is None:
            return self
        names, given = mapping.layout.names, self.features
        if given.count not in (None, len(names)):
            raise ValueError(f"mapping.features makes {len(names)} features, not {given.count}")
        # Only one array's items may be renamed: a checkpoint knows a changed mapping by the names.
        widths = [getattr(c, "width", None) for c in mapping.layout.columns if c.features]
        if given.names not in (None, names) and widths != [len(names)]:
            raise ValueError("mapping.features names the features; remove features.names")
        self.features = replace(given, names=given.names or names or None, count=len(names))
        return self


def _explain(error: Any) -> str:
    where = ".".join(map(str, error["loc"]))
    unknown = error["type"] == "extra_forbidden"
    cause = "there is no such setting" if unknown else error["msg"].removeprefix("Value error, ")
    return f"setting {where}: {cause}" if where else f"settings: {cause}"

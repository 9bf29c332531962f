"""Every setting, from a TOML file and the environment."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from learners import Budget
from pipeline.errors import Refusal
from pipeline.limits import MAX_FEATURES

SECOND = 1000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}


def milliseconds(duration: object) -> int:
    """Reads a duration.

    >>> milliseconds("1.5m")
    90000
    """
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)", str(duration).strip())
    if match is None:
        raise ValueError(f"{duration!r} is not a duration such as 500ms, 30s, 5m, 1h or 7d")
    return round(float(match[1]) * UNITS[match[2]])


def spelled(ms: int) -> str:
    """Writes a duration in the largest unit that fits.

    >>> spelled(90000)
    '90s'
    """
    return next(f"{ms // size}{unit}" for unit, size in UNITS.items() if ms % size == 0)


Duration = Annotated[int, BeforeValidator(milliseconds), PlainSerializer(spelled)]
BudgetText = Annotated[
    Budget, PlainValidator(lambda text: Budget.parse(str(text))), PlainSerializer(str)
]
TopicName = Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,220}$")]
Port = Annotated[int, Field(ge=0, le=65535)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Kafka(Section):
    bootstrap: str = Field("127.0.0.1:9092", min_length=1)
    partitions: int = Field(8, ge=1, le=1000)
    """Of the samples log when it is created: the most workers that can hold models."""
    replication: int | None = Field(None, ge=1)
    """Of topics that Weakstream creates. By default 3, or as many brokers as there are."""
    session_timeout: Duration = 10 * SECOND
    """How long a silent worker keeps its partitions."""
    keep_logs: Duration = 0
    """Keep the internal logs this long for replay, even when recovery no longer needs them."""


class Topics(Section):
    features: TopicName = "features"
    labels: TopicName = "labels"
    answers: TopicName = "answers"
    predictions: TopicName = "predictions"
    queries: TopicName = "queries"
    closures: TopicName | None = None
    dead_letters: TopicName | None = None
    metrics: TopicName | None = None
    format: Literal["avro", "json"] = "avro"
    skip_lost: bool = False
    """Go on when retention has removed input that was never read."""


class Features(Section):
    names: list[str] | None = Field(None, min_length=1, max_length=MAX_FEATURES)
    count: int | None = Field(None, ge=1, le=MAX_FEATURES)
    image: str | None = Field(None, pattern=r"^\d+x\d+(x3)?$")
    """HEIGHTxWIDTH or HEIGHTxWIDTHx3, if annotators should see the features as a picture."""

    @model_validator(mode="after")
    def _count_the_names(self) -> Self:
        if self.names and self.count not in (None, len(self.names)):
            raise ValueError(f"count is {self.count}, but there are {len(self.names)} names")
        self.count = len(self.names) if self.names else self.count
        return self


class Join(Section):
    window: Duration = HOUR
    """A label joins if its timestamp is within this of its event's."""
    grace: Duration = MINUTE
    """How far timestamps may be out of order within a partition."""
    max_label_lag: Duration = 6 * HOUR
    """How far a silent input may be behind the features without losing a join."""


class Learner(Section):
    kind: Literal["parsnet", "mpart", "parsnet-published"] = "parsnet"
    seed: int = Field(0, ge=0, lt=2**63)
    encoder: Path | None = None
    start_from: Path | None = None
    """A model file that each new stream's model starts as a copy of."""
    keep_rows: bool = True
    max_classes: int = Field(256, ge=2, le=1024)
    max_streams: int = Field(5000, ge=1)


class Queries(Section):
    budget: BudgetText = Budget(1, 500)
    strategy: Literal["explorer", "memory", "random"] | None = None
    """By default, the learner's own choice."""
    expiry: Duration = 7 * DAY
    max_open: int = Field(20_000, ge=1)
    """For the models of one samples partition together; the oldest goes first."""


class Web(Section):
    host: str = "127.0.0.1"
    port: Port = 6066
    desk_port: Port = 6067
    token: SecretStr | None = None
    """Required to bind any address but loopback."""


class Settings(BaseSettings):
    """A pipeline's settings. `WEAKSTREAM_WEB__PORT` overrides `port` under `[web]`, and so on."""

    model_config = SettingsConfigDict(env_prefix="WEAKSTREAM_", env_nested_delimiter="__")

    name: TopicName = "weakstream"
    kafka: Kafka = Field(default_factory=Kafka)
    topics: Topics = Field(default_factory=Topics)
    features: Features = Field(default_factory=Features)
    join: Join = Field(default_factory=Join)
    learner: Learner = Field(default_factory=Learner)
    queries: Queries = Field(default_factory=Queries)
    web: Web = Field(default_factory=Web)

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
    def load(cls, path: Path | None = None) -> Self:
        """Reads a settings file, if any, and then the environment."""
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
        except ValueError as error:
            raise Refusal(f"{path} is not TOML: {error}") from None
        return cls._checked(cls, values)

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

    def topic(self, role: str) -> str:
        """The topic for a role. Those not named under `[topics]` start with the pipeline's name.

        >>> Settings.of(name="quality").topic("dead_letters")
        'quality-dead-letters'
        """
        return getattr(self.topics, role, None) or f"{self.name}-{role.replace('_', '-')}"

    @model_validator(mode="after")
    def _topics_differ(self) -> Self:
        roles: dict[str, str] = {}
        for role in ROLES:
            if (other := roles.setdefault(self.topic(role), role)) != role:
                raise ValueError(f"{other} and {role} cannot share the topic {self.topic(role)}")
        return self


INPUTS = ("features", "labels", "answers")
OUTPUTS = ("predictions", "queries", "closures", "dead_letters", "metrics")
INTERNAL = ("arrivals", "samples", "state")
ROLES = INPUTS + OUTPUTS + INTERNAL


def _explain(error: Any) -> str:
    where = ".".join(map(str, error["loc"]))
    unknown = error["type"] == "extra_forbidden"
    cause = "there is no such setting" if unknown else error["msg"].removeprefix("Value error, ")
    return f"setting {where}: {cause}" if where else f"settings: {cause}"

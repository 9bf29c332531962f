"""The sections that say what a pipeline does."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, Self, cast

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, TypeAdapter, model_validator

from learners import KINDS, STRATEGIES, Budget, class_key
from pipeline.errors import Refusal
from pipeline.limits import MAX_FEATURES
from pipeline.settings.values import (
    DAY,
    HOUR,
    MAX_TOPICS,
    MINUTE,
    BudgetText,
    ClassName,
    Duration,
    Port,
    Section,
    Share,
    TopicName,
    is_loopback,
    like,
    one_of,
)


def _start(value: object) -> object:
    if value in ("earliest", "latest"):
        return value
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("it must be earliest, latest or a time like 2027-01-31T08:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _joined(names: object) -> object:
    """A list is kept with commas, as a variable or an option gives it; no topic's name has one."""
    is_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return ",".join(cast(list[str], names)) if is_list else names


def _each_a_name(names: str) -> str:
    each = [TypeAdapter(TopicName).validate_python(name.strip()) for name in names.split(",")]
    if len(set(each)) < len(each) or len(each) > MAX_TOPICS:
        raise ValueError(f"it may list {MAX_TOPICS} topics, each once")
    return ",".join(each)


type TopicNames = Annotated[str, BeforeValidator(_joined), AfterValidator(_each_a_name)]


class Topics(Section):
    features: TopicNames = "features"
    labels: TopicNames = "labels"
    answers: TopicName = "answers"
    predictions: TopicName = "predictions"
    queries: TopicName = "queries"
    closures: TopicName | None = None
    dead_letters: TopicName | None = None
    metrics: TopicName | None = None
    format: Literal["avro", "json"] = "avro"
    skip_lost: bool = False
    """Go on when retention has removed input that was never read."""
    shared: bool = False
    """Write to an output topic even if another pipeline does."""


class Start(Section):
    """Where a new pipeline begins. One that has run goes on from where it stopped."""

    at: Annotated[Literal["earliest", "latest"] | datetime, BeforeValidator(_start)] = "earliest"
    publish_history: bool = True
    """Whether the events that are there already get predictions and queries."""


class Origin(Section):
    """What the control topic has fixed. Users do not set it."""

    layouts: list[list[str]] = Field(default_factory=list)
    """If the features by position have ever changed, each list of their names, the first first."""
    offsets: dict[str, int] = Field(default_factory=dict)
    """From which each input partition is read, by TOPIC/PARTITION."""
    history: dict[str, int] = Field(default_factory=dict)
    """Before which its events are learned from, but not published."""


class Features(Section):
    names: list[str] | None = Field(default=None, min_length=1, max_length=MAX_FEATURES)
    count: int | None = Field(default=None, ge=0, le=MAX_FEATURES)
    image: Annotated[str, like(r"\d+x\d+(x3)?", "a size such as 28x28 or 32x32x3")] | None = None
    """HEIGHTxWIDTH or HEIGHTxWIDTHx3, if annotators should see the features as a picture."""
    text_model: str | None = Field(default=None, min_length=1)
    """A pretrained model that embeds free text: a hub name or a folder."""

    @property
    def layout(self) -> list[str] | None:
        """The names of the features by position, if they are known. There may be no feature."""
        return [] if self.count == 0 else self.names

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
    """How far a producer may be behind the features without losing a join."""


class Labels(Section):
    silence: ClassName | None = None
    """The class of an event whose window closes with no label."""
    classes: list[ClassName] = Field(default_factory=list, max_length=1024)
    """Known in advance, in the spelling to use. Others may still come."""

    @property
    def declared(self) -> list[str]:
        """Each class that this section names, once."""
        names: dict[str, str] = {}
        for name in filter(None, [*self.classes, self.silence]):
            names.setdefault(class_key(name), name)
        return list(names.values())


class Predictions(Section):
    """For each class, one rule for when it is published in place of the likeliest."""

    threshold: dict[ClassName, Share] = Field(default_factory=dict)
    precision: dict[ClassName, Share] = Field(default_factory=dict)
    share: dict[ClassName, Share] = Field(default_factory=dict)

    @property
    def rules(self) -> dict[str, tuple[str, float]]:
        """The kind and the value of each class's rule, by the class's key."""
        return {class_key(name): (kind, value) for kind, own in self for name, value in own.items()}

    @model_validator(mode="after")
    def _one_rule_a_class(self) -> Self:
        if len(self.rules) < sum(len(own) for _, own in self):
            raise ValueError("a class may have a threshold, a precision or a share, but only one")
        return self


class Learner(Section):
    kind: Annotated[str, one_of(KINDS)] = "parsnet"
    seed: int = Field(default=0, ge=0, lt=2**63)
    encoder: Path | None = None
    start_from: Path | None = None
    """A model file that each new stream's model starts as a copy of."""
    keep_rows: bool = True
    max_classes: int = Field(default=256, ge=2, le=1024)
    max_streams: int = Field(default=100_000, ge=1)
    """Of those that have events in the join. An idle stream keeps its model, but not its place."""
    memory_mb: int = Field(default=768, ge=1)
    """For the models of one worker. The rest wait on its disk."""


class Challenger(Section):
    """A second learner for each stream. What this does not say is as under `[learner]`."""

    kind: Annotated[str, one_of(KINDS)] | None = None
    seed: int | None = Field(default=None, ge=0, lt=2**63)
    start_from: Path | None = None
    ignore: list[str] = Field(default_factory=list)
    """Columns that it does without."""


class History(Section):
    snapshots: int = Field(default=8, ge=0, le=100)
    """Automatic ones, for each model."""
    every: Duration = 10 * MINUTE
    max_age: Duration = 7 * DAY
    """Of any snapshot that no user has named."""
    max_mb: int = Field(default=100, ge=1)
    """For the automatic snapshots of one samples partition together."""


class Queries(Section):
    budget: BudgetText = Budget(1, 500)
    strategy: Annotated[str, one_of(STRATEGIES)] | None = None
    """By default, the learner's own choice."""
    opening: int = Field(default=0, ge=0, le=10**6)
    """Queries that each model may ask at its start, beside the budget."""
    expiry: Duration = 7 * DAY
    correction_window: Duration = DAY
    """How long after its first answer a query takes another, which replaces it."""
    max_open: int = Field(default=20_000, ge=1)
    """For the models of one samples partition together; the oldest goes first."""


class Web(Section):
    host: str = "127.0.0.1"
    port: Port = 6066
    desk_port: Port = 6067
    serve_port: Port = 6068
    token: SecretStr | None = None
    """Required to bind any address but loopback."""

    def secret(self) -> str:
        """The token, or else nothing."""
        return self.token.get_secret_value().strip() if self.token else ""

    def refuse_if_exposed(self) -> None:
        if not is_loopback(self.host) and not self.secret():
            raise Refusal(
                f"web.host is {self.host!r}, which other machines may reach: "
                "set web.token, or WEAKSTREAM_WEB__TOKEN, too"
            )

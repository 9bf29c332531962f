"""The sections that say where our fields are in a team's own records."""

import re
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from pipeline.limits import MAX_FEATURES
from pipeline.settings.values import ClassName, Section, TopicName, as_text, listed

if TYPE_CHECKING:
    from learners import Features

STEP = r'"[^"]+"|[^."]+'
ROOTS = ("$value", "$key", "$header", "$timestamp")


@cache
def steps(place: str) -> tuple[str, ...]:
    """Reads a place in a Kafka record, as its root and the field names below it.

    >>> steps('sensor."cpu.load"'), steps("$key"), steps("$header.trace.id")
    (('$value', 'sensor', 'cpu.load'), ('$key',), ('$header', 'trace.id'))
    """
    if not re.fullmatch(rf"(?:{STEP})(?:\.(?:{STEP}))*", place):
        raise ValueError(f"{place!r} is not a field such as id or sensor.heat")
    root, *names = (step.strip('"') for step in re.findall(STEP, place))
    if not place.startswith("$"):
        return ("$value", root, *names)
    if root not in ROOTS or (root, bool(names)) in (("$header", False), ("$timestamp", True)):
        raise ValueError(f"{place!r} is none of $value, $key, $header.NAME and $timestamp")
    return (root, ".".join(names)) if root == "$header" else (root, *names)


def place_of(names: tuple[str, ...]) -> str:
    """The opposite of `steps`."""
    root, *rest = names
    quoted = [f'"{name}"' if "." in name or name.startswith("$") else name for name in rest]
    return ".".join(quoted if root == "$value" and rest else [root, *quoted])


def _checked(place: str) -> str:
    steps(place)
    return place


type Place = Annotated[str, AfterValidator(_checked)]
type Category = Annotated[str, BeforeValidator(as_text)]
type Filter = dict[Place, Annotated[list[Category], BeforeValidator(listed), Field(min_length=1)]]


class RecordMapping(Section):
    format: Literal["avro", "protobuf", "json", "text"]
    schema_file: Path | None = None
    """The writers' .avsc or .proto, if no registry has it."""
    key_format: Literal["text", "avro", "protobuf", "json", "long", "int"] = "text"
    id: Place = "id"
    stream: Place | None = None
    timestamp: Place = "$timestamp"
    time_unit: Literal["s", "ms", "us", "ns"] = "ms"
    """Of a time that is a plain number."""
    time_zone: str | None = None
    """Of a time that states none."""
    where: Filter = Field(default_factory=dict)
    """A record is read only if each of these places has one of its values; "" is no value."""
    unless: Filter = Field(default_factory=dict)
    """Nor is it read if any of these does."""
    decimals: dict[Place, Annotated[int, Field(ge=-100, le=100)]] = Field(default_factory=dict)
    """The places that hold Kafka Connect's decimals, each with its scale."""
    by_topic: dict[TopicName, dict[str, Any]] = Field(default_factory=dict)
    """What differs in each of several topics."""

    def for_topic(self, topic: str) -> Self:
        if topic not in self.by_topic:
            return self
        own = self.by_topic[topic]
        replaced = {
            "by_topic",
            *["constant"] * ("label" in own),
            *["schema_file"] * ("format" in own),
        }
        return self.model_validate(self.model_dump(exclude=replaced) | own)

    @model_validator(mode="after")
    def _suits_each_topic(self) -> Self:
        for topic, own in self.by_topic.items():
            if fixed := own.keys() & {"by_topic", "columns", "numbers", "arrays", "categories"}:
                raise ValueError(f"{min(fixed)} must be the same for {topic} as for the others")
            self.for_topic(topic)
        return self

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except KeyError, ValueError, OSError:
            raise ValueError(f"{name!r} is not a zone such as UTC or Europe/Paris") from None


class FeatureMapping(RecordMapping):
    columns: list[str | dict[str, Any]] = Field(default_factory=list)
    """The features, in order. The next three settings come before them, kind by kind."""
    numbers: list[Place] = Field(default_factory=list)
    arrays: dict[Place, Annotated[int, Field(ge=1, le=MAX_FEATURES)]] = Field(default_factory=dict)
    """Each with its length."""
    categories: dict[Place, Annotated[list[Category], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    """Each with its values, which match exactly."""
    fields: list[Place] = Field(default_factory=list)
    """Copied to predictions and queries, and never learned from."""
    learn_unlisted: bool = False
    """Learn from every field of the value that the mapping does not name, as what it looks like."""
    ignore: list[Place] = Field(default_factory=list)
    """Spared by `learn_unlisted`, with all that lies below them."""

    @property
    def places(self) -> list[str]:
        """All that it names."""
        roles = filter(None, (self.id, self.stream, self.timestamp))
        return [
            *roles,
            *(column.name for column in self.layout.columns),
            *self.fields,
            *self.decimals,
            *self.ignore,
        ]

    @cached_property
    def layout(self) -> Features:
        """
        >>> columns = [{"name": "line", "kind": "category", "values": ["a", 7]}, "heat"]
        >>> FeatureMapping(format="json", columns=columns, arrays={"v": 2}).layout.names
        ['v[0]', 'v[1]', 'line=a', 'line=7', 'heat']
        """
        from learners import Features, column_of  # only now, since they bring Arrow

        vectors = [
            {"name": place, "kind": "vector", "width": n} for place, n in self.arrays.items()
        ]
        categories = [
            {"name": place, "kind": "category", "values": values, "exact": True}
            for place, values in self.categories.items()
        ]
        return Features(list(map(column_of, [*self.numbers, *vectors, *categories, *self.columns])))

    @model_validator(mode="after")
    def _has_columns(self) -> Self:
        names = self.layout.names
        for column in self.layout.columns:
            steps(column.name)
        named = [(column.field, column.name) for column in self.layout.columns if column.field]
        if not (names or named or self.learn_unlisted):
            raise ValueError("it has no columns; list some, or set learn_unlisted")
        if len(names) > MAX_FEATURES:
            raise ValueError(f"columns may make {MAX_FEATURES:,} features, not {len(names):,}")
        if any(len(set(some)) < len(some) for some in (names, named, self.fields)):
            raise ValueError("a field or a category is listed twice")
        return self


class LabelMapping(RecordMapping):
    label: Place = "label"
    constant: ClassName | None = None
    """In place of `label`: the class that each record stands for, as a chargeback does fraud."""


class Mappings(Section):
    features: FeatureMapping | None = None
    labels: LabelMapping | None = None

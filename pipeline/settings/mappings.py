"""The sections that say where our fields are in a team's own records."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from pipeline.limits import MAX_FEATURES
from pipeline.settings.values import Section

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


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int) else value


type Place = Annotated[str, AfterValidator(_checked)]
type Category = Annotated[str, BeforeValidator(_as_text)]


class RecordMapping(Section):
    format: Literal["avro", "json", "text"]
    schema_file: Path | None = None
    """The writers' Avro schema, if no registry has it."""
    key_format: Literal["text", "avro", "json", "long", "int"] = "text"
    id: Place = "id"
    stream: Place | None = None
    timestamp: Place = "$timestamp"
    time_unit: Literal["s", "ms", "us", "ns"] = "ms"
    """Of a time that is a plain number."""
    time_zone: str | None = None
    """Of a time that states none."""

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except KeyError, ValueError, OSError:
            raise ValueError(f"{name!r} is not a zone such as UTC or Europe/Paris") from None


class FeatureMapping(RecordMapping):
    numbers: list[Place] = Field(default_factory=list)
    arrays: dict[Place, Annotated[int, Field(ge=1, le=MAX_FEATURES)]] = Field(default_factory=dict)
    """Each with its length."""
    categories: dict[Place, Annotated[list[Category], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    """Each with its values."""
    fields: list[Place] = Field(default_factory=list)
    """Copied to predictions and queries, and never learned from."""

    @property
    def names(self) -> list[str]:
        """The resulting columns.

        >>> FeatureMapping(format="json", arrays={"v": 2}, categories={"line": ["a", 7]}).names
        ['v[0]', 'v[1]', 'line=a', 'line=7']
        """
        return [place + suffix for place, suffix in self.columns]

    @property
    def columns(self) -> list[tuple[str, str]]:
        """Each feature's place, and what its name adds to that."""
        return [
            *((place, "") for place in self.numbers),
            *((place, f"[{n}]") for place, length in self.arrays.items() for n in range(length)),
            *((place, f"={v}") for place, values in self.categories.items() for v in values),
        ]

    @model_validator(mode="after")
    def _has_columns(self) -> Self:
        names = self.names
        if not 1 <= len(names) <= MAX_FEATURES:
            raise ValueError(
                f"numbers, arrays and categories must make 1 to {MAX_FEATURES:,} features, "
                f"not {len(names):,}"
            )
        if len(set(names)) < len(names) or len(set(self.fields)) < len(self.fields):
            raise ValueError("a field or a category is listed twice")
        return self


class LabelMapping(RecordMapping):
    label: Place = "label"


class Mappings(Section):
    features: FeatureMapping | None = None
    labels: LabelMapping | None = None

"""The kinds of value that settings have."""

import ipaddress
import re
from collections.abc import Collection
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
)

from learners import Budget
from pipeline.limits import MAX_NAME_BYTES

SECOND = 1000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}

# The roles that a pipeline's topics have.
INPUTS = ("features", "labels", "answers")
OUTPUTS = ("predictions", "queries", "closures", "dead_letters", "metrics")
INTERNAL = ("arrivals", "samples", "state")
SOURCES = (*INPUTS, "control")  # that intake reads
ROLES = SOURCES + OUTPUTS + INTERNAL
READ = (*SOURCES, "arrivals", "samples")  # by the workers' group
MAX_TOPICS = 100  # of one role


def kind_of(role: str) -> str:
    """Features and labels may have further topics, whose roles are numbered.

    >>> kind_of("labels#2"), kind_of("labels")
    ('labels', 'labels')
    """
    return role.partition("#")[0]


def role_of(kind: str, index: int) -> str:
    return f"{kind}#{index + 1}" if index else kind


def index_of(role: str) -> int:
    return int(role.partition("#")[2] or 1) - 1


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


def roughly(ms: float) -> str:
    """A duration for people.

    >>> roughly(95_000), roughly(-2 * DAY)
    ('1.6m', '-2d')
    """
    unit, size = next(pair for pair in UNITS.items() if max(abs(ms), SECOND) >= pair[1])
    return f"{round(ms / size, 1):g}{unit}"


def is_loopback(host: str) -> bool:
    """
    >>> [is_loopback(host) for host in ("localhost", "::1", "0.0.0.0", "localhost.example")]
    [True, True, False, False]
    """
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def as_text(value: object) -> object:
    """A whole number or a truth value, as a record's would be spelt."""
    return str(value).lower() if isinstance(value, int) else value


def one_of(names: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"{name!r} is not one of {', '.join(names)}")
        return name

    return AfterValidator(check)


def like(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r:.60} is not {example}")
        return text

    return AfterValidator(check)


def listed(value: object) -> object:
    """One value will do for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


type Duration = Annotated[int, BeforeValidator(milliseconds), PlainSerializer(spelled)]
type BudgetText = Annotated[
    Budget, PlainValidator(lambda text: Budget.parse(str(text))), PlainSerializer(str)
]
type ClassName = Annotated[
    str, BeforeValidator(as_text), Field(min_length=1, max_length=MAX_NAME_BYTES)
]
type Share = Annotated[float, Field(gt=0, lt=1)]
type TopicName = Annotated[
    str,
    like(r"[a-zA-Z0-9._-]{1,220}", "a name such as card-payments.v2, of 220 characters at most"),
]
type Port = Annotated[int, Field(ge=0, le=65535)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")

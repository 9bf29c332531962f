"""Control records: the one way to change live models. Each takes effect at one offset of the logs.

A command writes one to the control topic, and intake copies it to `arrivals`. The join deals it to
the models in pieces, and the learn stage answers each piece with a receipt in the control topic.
"""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from pipeline.settings.values import ClassName

MAX_BYTES = 500_000

type Stream = str | None


class Entry(BaseModel):
    """A record of the control topic, as JSON."""

    model_config = ConfigDict(extra="forbid")
    version: Literal[1] = 1


class Control(Entry):
    streams: list[Stream] | None = None
    """By default all, and for what lasts, those that are yet to come."""
    by: str | None = None
    """The login name of whoever ran the command."""


class Snapshot(Control):
    action: Literal["snapshot"] = "snapshot"
    name: str


class Delete(Control):
    action: Literal["delete"] = "delete"
    name: str


class Rollback(Control):
    action: Literal["rollback"] = "rollback"
    name: str
    """Of a snapshot, or a time."""


class Pause(Control):
    action: Literal["pause", "resume"]


class Promote(Control):
    action: Literal["promote"] = "promote"


class Rename(Control):
    action: Literal["rename"] = "rename"
    old: ClassName
    new: ClassName


class ChangeFeatures(Control):
    action: Literal["features"] = "features"
    layouts: list[list[str]] = Field(default_factory=list)
    """If the features by position change, their names before and after."""
    ignore: list[str] = Field(default_factory=list)
    use: list[str] = Field(default_factory=list)


class Forget(Control):
    action: Literal["forget"] = "forget"
    ids: list[str] | None = None
    """By default the whole streams."""


class Start(Entry):
    """Where a new pipeline begins. Its first worker writes it, if that is not simply the start."""

    action: Literal["start"] = "start"
    offsets: dict[str, int]
    history: dict[str, int]


class Receipt(Entry):
    action: Literal["receipt"] = "receipt"
    of: int
    """The control's offset."""
    piece: int
    pieces: int
    models: int
    """How many the piece changed."""


type AnyControl = Snapshot | Delete | Rollback | Pause | Promote | Rename | ChangeFeatures | Forget
type AnyEntry = AnyControl | Start | Receipt

_ENTRIES = TypeAdapter[AnyEntry](Annotated[AnyEntry, Field(discriminator="action")])


def read(value: bytes | str) -> AnyEntry:
    """
    >>> read('{"action": "pause", "streams": ["north"]}').streams
    ['north']
    """
    if len(value) > MAX_BYTES:
        raise ValueError(f"a control record is over the limit of {MAX_BYTES:,} bytes")
    try:
        return _ENTRIES.validate_json(value)
    except ValidationError as errors:
        error = errors.errors()[0]
        where = ".".join(map(str, error["loc"]))
        raise ValueError(f"not a control record of this release: {where}: {error['msg']}") from None


def control_in(header: dict[str, Any]) -> AnyControl:
    control = read(header["control"])
    assert not isinstance(control, Start | Receipt)
    return control


def undo_name(control: AnyControl, offset: int) -> str | None:
    """Of the snapshot that is taken just before it, if one is."""
    undoable = isinstance(control, Rollback | Promote | Rename | ChangeFeatures)
    return f"before-{control.action}-{offset}" if undoable else None


class Piece(NamedTuple):
    """A control's share for a few streams, so that no step takes long."""

    streams: list[Stream]
    number: int
    total: int
    serials: list[int]
    """Of the forgotten events in the window that have no tag."""

    @classmethod
    def of(cls, header: dict[str, Any]) -> Self:
        return cls(*header["piece"])

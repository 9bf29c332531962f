"""The kinds of column."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from pkgutil import resolve_name
from typing import Any, Literal, get_args, get_origin

from learners.features.column import Column

# A mapping knows a kind by the name on the left. The first to recognise a column takes it.
_CLASSES = {
    "time": "time:Time",
    "duration": "duration:Duration",
    "number": "number:Number",
    "vector": "vector:Vector",
    "tags": "tags:Tags",
    "text": "text:Text",
    "category": "category:Category",
}

COLUMN_KINDS: dict[str, type[Column]] = {
    name: resolve_name(f"{__name__}.{path}") for name, path in _CLASSES.items()
}


def column_of(setting: str | Mapping[str, Any]) -> Column:
    """The opposite of `Column.setting`. A name alone is a column of numbers.

    >>> column_of({"name": "line", "kind": "category", "values": ["a", 7]}).features
    ['line=a', 'line=7']
    """
    given: dict[str, Any] = {"name": setting} if isinstance(setting, str) else dict(setting)
    name, kind = given.get("name", ""), str(given.pop("kind", "number"))
    if kind not in COLUMN_KINDS:
        raise ValueError(f"{name!r}: kind is {kind!r}, not one of {', '.join(COLUMN_KINDS)}")
    known = {field.name: field for field in fields(COLUMN_KINDS[kind])}
    if unknown := given.keys() - known.keys():
        raise ValueError(f"{name!r}: a {kind} has no setting {min(unknown)!r}")
    for key, field in known.items():
        if isinstance(given.get(key), list):
            given[key] = tuple(str(v).lower() if isinstance(v, int) else v for v in given[key])
        if key not in given and field.default is MISSING:
            raise ValueError(f"{name!r}: a {kind} needs the setting {key!r}")
        if key in given and not _fits(given[key], field.type):
            wanted = _described(field.type)
            raise ValueError(f"{name!r}: {key} is {given[key]!r:.60}, not {wanted}")
    return COLUMN_KINDS[kind](**given)


def _fits(value: Any, hint: Any) -> bool:
    hint = getattr(hint, "__value__", hint)  # what a `type` statement stands for
    if get_origin(hint) is Literal:
        return value in get_args(hint)
    if get_origin(hint) is tuple:
        return isinstance(value, tuple) and all(_fits(item, get_args(hint)[0]) for item in value)
    if options := get_args(hint):
        return any(_fits(value, option) for option in options)
    return type(value) is hint or (hint is float and type(value) is int)


def _described(hint: Any) -> str:
    hint = getattr(hint, "__value__", hint)
    if get_origin(hint) is Literal:
        return f"one of {', '.join(get_args(hint))}"
    if get_origin(hint) is tuple:
        return f"a list of {_described(get_args(hint)[0])}"
    if options := get_args(hint):
        return _described(options[0])
    return {str: "text", int: "a whole number", bool: "true or false"}.get(hint, "a number")

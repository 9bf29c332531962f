"""The kinds of column."""

from pkgutil import resolve_name

from learners.features.column import Column

# A mapping knows a kind by the name on the left. The first to recognise a column takes it.
_CLASSES = {
    "number": "number:Number",
    "vector": "vector:Vector",
    "category": "category:Category",
}

COLUMN_KINDS: dict[str, type[Column]] = {
    name: resolve_name(f"{__name__}.{path}") for name, path in _CLASSES.items()
}

"""Restates any Avro schema in the few types that the batch decoder knows, for the same bytes."""

from collections import Counter
from typing import Any, Literal

from avro import schema as avro

# Past these, Apache's own reader does the work.
MAX_DEPTH = 24
MAX_SELF_NESTING = 4
MAX_TYPES = 50_000
MAX_FLOATS = 16  # a longer `fixed` is cheaper to rewrite than to read as that many columns

type Use = Literal["batch", "read", "rewrite"]


class Wire:
    """Drops logical types, unrolls recursion and renames every field by its position.

    For the batch decoder, `bytes` is a string that is never checked for UTF-8, and a `fixed` is
    so many floats. A `fixed` of another size has no such twin. Then `needs_rewriting` is set,
    and each record is first read with the `read` schema and written with the `rewrite` one.
    """

    def __init__(self, schema: avro.Schema, use: Use) -> None:
        self._use, self._types, self._names = use, 0, Counter[str]()
        self.needs_rewriting = False
        self.schema = self._record(self._restate(schema, ()))

    def _restate(self, schema: avro.Schema, above: tuple[int, ...]) -> Any:
        self._types += 1
        if len(above) > MAX_DEPTH:
            raise ValueError(f"it nests deeper than the limit of {MAX_DEPTH}")
        if self._types > MAX_TYPES:
            raise ValueError(f"it has more fields than the limit of {MAX_TYPES:,}")
        inside = (*above, id(schema))
        match schema:
            case avro.RecordSchema() if above.count(id(schema)) == MAX_SELF_NESTING:
                return self._named("enum", symbols=[])  # which no bytes can be
            case avro.RecordSchema():
                return self._record(*(self._restate(f.type, inside) for f in schema.fields))
            case avro.UnionSchema():
                return [self._restate(branch, above) for branch in schema.schemas]
            case avro.ArraySchema():
                items = self._restate(schema.items, inside)
                if _takes_no_bytes(items):  # so ten bytes could stand for 2**60 of them
                    raise ValueError("it has an array whose items can hold nothing")
                return {"type": "array", "items": items}
            case avro.MapSchema():
                return {"type": "map", "values": self._restate(schema.values, inside)}
            case avro.EnumSchema():
                return self._named("enum", symbols=list(schema.symbols))
            case avro.FixedSchema():
                return self._fixed(schema.size)
        return self._bytes() if schema.type == "bytes" else schema.type

    def _bytes(self) -> Any:
        return self._record("string" if self._use == "batch" else "bytes")

    def _fixed(self, size: int) -> Any:
        if size % 4 == 0 and 0 < size <= 4 * MAX_FLOATS:
            if self._use == "batch":
                return self._record(*["float"] * (size // 4))
            return self._record(self._named("fixed", size=size))
        self.needs_rewriting = True
        if self._use == "read":
            return self._record(self._named("fixed", size=size))
        return self._bytes()

    def _record(self, *types: Any) -> dict[str, Any]:
        fields = [{"name": f"f{n}", "type": kind} for n, kind in enumerate(types or ["null"])]
        return self._named("record", fields=fields)

    def _named(self, kind: str, **parts: Any) -> dict[str, Any]:
        self._names[kind] += 1
        return {"type": kind, "name": f"{kind}{self._names[kind]}", **parts}


def _takes_no_bytes(restated: Any) -> bool:
    if isinstance(restated, dict) and restated["type"] == "record":
        return all(_takes_no_bytes(field["type"]) for field in restated["fields"])
    return bool(restated == "null" or (isinstance(restated, dict) and restated.get("size") == 0))

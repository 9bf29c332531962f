"""Whatever Apache's reader accepts is read, and each value is found where it was written."""

import io
import json
from itertools import count

from avro import schema as apache
from avro.io import BinaryDecoder, DatumReader
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.records.avro.writer import Writer
from tests.estate.support import avro, record

VALUES = {
    "null": st.none(),
    "boolean": st.booleans(),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32, allow_nan=False),
    "double": st.floats(allow_nan=False),
    "string": st.text(max_size=3),
    "bytes": st.binary(max_size=3),
}
KEYS = "ab"


def schemas(draw, names, depth, kinds=None):
    containers = ["record", "array", "map", "union", "optional"] * 3 * (depth > 0)
    kind = draw(st.sampled_from(kinds or [*containers, *VALUES, "enum", "fixed"]))
    inner = lambda *only: schemas(draw, names, depth - 1, only)  # noqa: E731
    match kind:
        case "record":
            return record(
                f"R{next(names)}", **{key: inner() for key in KEYS[: draw(st.integers(0, 2))]}
            )
        case "array":
            return {"type": "array", "items": inner()}
        case "map":
            return {"type": "map", "values": inner()}
        case "enum":
            return {"type": "enum", "name": f"E{next(names)}", "symbols": ["A", "B"]}
        case "fixed":
            return {
                "type": "fixed",
                "name": f"F{next(names)}",
                "size": draw(st.sampled_from([3, 4])),
            }
        case "union" | "optional":
            options = ["record", "record", "array", "map", "enum", "fixed", *VALUES]
            chosen = draw(st.permutations(options))[: draw(st.integers(1, 4))]
            if kind == "optional":
                chosen = draw(st.permutations(["null", draw(st.sampled_from(options[:4]))]))
            return [schemas(draw, names, depth - 1, [one]) for one in chosen]
    return kind


def written(draw, schema):
    """The bytes of a value. They are put together here, so that any branch can be chosen."""
    if isinstance(schema, list):
        branch = draw(st.integers(0, len(schema) - 1))
        return avro("long", branch) + written(draw, schema[branch])
    if isinstance(schema, str):
        return avro(schema, draw(VALUES[schema]))
    match schema["type"]:
        case "record":
            return b"".join(written(draw, field["type"]) for field in schema["fields"])
        case "enum":
            return avro("long", draw(st.integers(0, 1)))
        case "fixed":
            return draw(st.binary(min_size=schema["size"], max_size=schema["size"]))
    keys = KEYS[: draw(st.integers(0, 2))]
    if schema["type"] == "map":
        items = [avro("string", key) + written(draw, schema["values"]) for key in keys]
    else:
        items = [written(draw, schema["items"]) for _ in keys]
    return avro("long", len(items)) + b"".join(items) + b"\0" * bool(items)


def single_values(value, above=()):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from single_values(item, (*above, key))
    elif value is not None:
        yield above, len(value) * [0] if isinstance(value, list) else value


@settings(max_examples=500)
@given(st.data())
def test_any_schema_is_read_as_apaches_reader_reads_it(data):
    names = count()
    schema = record("Top", a=schemas(data.draw, names, 4), b=schemas(data.draw, names, 2))
    values = [written(data.draw, schema) for _ in range(data.draw(st.integers(1, 4)))]
    reference = DatumReader(apache.parse(json.dumps(schema)))
    expected = [dict(single_values(reference.read(BinaryDecoder(io.BytesIO(v))))) for v in values]

    writer = Writer(json.dumps(schema))
    batch, errors = writer.decode(values, 0)
    assert not errors
    tree, found = writer.tree(batch), [{} for _ in values]
    for path in set(tree.paths()):
        for column in tree.find(path):
            is_list = hasattr(column, "value_lengths") and not hasattr(column, "keys")
            if is_list or not column.type.num_fields:
                for row, cell in zip(
                    found, column.value_lengths() if is_list else column, strict=True
                ):
                    if cell.is_valid:
                        row[path] = cell.as_py() * [0] if is_list else cell.as_py()
    assert found == expected
    assert len(tree.plain({})) in (0, len(values))

"""A team's records, in schemas of their own, and what a mapping makes of them."""

import io
import json

import fastavro

from pipeline.records import formats
from pipeline.settings import Settings
from schemas import as_dicts
from tests.support.records import Raw


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def avro(schema, datum, schema_id=None):
    """A bare record, or one framed with a registry's id."""
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, datum)
    return (b"" if schema_id is None else b"\0" + schema_id.to_bytes(4)) + out.getvalue()


def as_json(*objects):
    return [Raw(json.dumps(found).encode()) for found in objects]


def read(records, role="features", url=None, **mapping):
    """The rows that a mapping makes, and the cause for each record that it refuses."""
    settings = Settings.of(mapping={role: {"format": "json"} | mapping}, registry={"url": url})
    batch, errors = formats.reader(settings, role)(records)
    batch.validate(full=True)
    assert batch.schema == formats.RECORDS[role].arrow
    assert len(batch) + len(errors) == len(records)
    return as_dicts(batch), errors

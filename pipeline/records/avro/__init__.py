"""Avro in any schema, as columns in which a field can be found by name."""

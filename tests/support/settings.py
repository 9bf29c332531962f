"""The settings' names, and their values as TOML."""

import json
from typing import get_args

from pipeline.settings import Settings


def setting_names(model=Settings, above=""):
    """Each setting's dotted name, with its field."""
    names = {}
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        section = next((kind for kind in kinds if hasattr(kind, "model_fields")), None)
        names |= setting_names(section, f"{above}{name}.") if section else {above + name: field}
    return names


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)

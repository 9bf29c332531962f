"""Stream learners for scarce labels, and the strategies that choose what to ask.

Names load on first use, so reading a `Budget` does not wait for NumPy or Numba.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from learners.active import ActiveLearner as ActiveLearner
    from learners.active import Step as Step
    from learners.base import Learner as Learner
    from learners.encoder import open_encoder as open_encoder
    from learners.encoder.text import TextModel as TextModel
    from learners.encoder.text import open_text_model as open_text_model
    from learners.encoder.training import fit_encoder as fit_encoder
    from learners.ensemble import ParsNet as ParsNet
    from learners.features import cells as cells
    from learners.features.alignment import Alignment as Alignment
    from learners.features.alignment import column_name as column_name
    from learners.features.column import Column as Column
    from learners.features.columns import COLUMN_KINDS as COLUMN_KINDS
    from learners.features.columns import column_of as column_of
    from learners.features.events import FIELDS as FIELDS
    from learners.features.events import LARGE as LARGE
    from learners.features.events import Events as Events
    from learners.features.events import as_map as as_map
    from learners.features.events import position_name as position_name
    from learners.features.frames import as_table as as_table
    from learners.features.layout import Features as Features
    from learners.features.leaks import leaking_columns as leaking_columns
    from learners.features.packing import Packed as Packed
    from learners.features.packing import pack as pack
    from learners.features.packing import pack_values as pack_values
    from learners.features.packing import unpack as unpack
    from learners.features.values import named_values as named_values
    from learners.kernels.arrays import Array as Array
    from learners.kernels.arrays import Floats as Floats
    from learners.kernels.arrays import Record as Record
    from learners.kernels.compiler import compiler as compiler
    from learners.kinds import KINDS as KINDS
    from learners.loading import load as load
    from learners.loading import loads as loads
    from learners.mpart import MPART as MPART
    from learners.queries.budget import OPENING_SLOT as OPENING_SLOT
    from learners.queries.budget import STRATEGIES as STRATEGIES
    from learners.queries.budget import Budget as Budget
    from learners.rows import COUNTING_BITS as COUNTING_BITS
    from learners.rows import Op as Op
    from learners.spelling import Spellings as Spellings
    from learners.spelling import class_key as class_key
    from learners.spelling import is_blank as is_blank
    from learners.spelling import near_twins as near_twins

__all__ = [
    "KINDS",
    "MPART",
    "ActiveLearner",
    "Budget",
    "Features",
    "Learner",
    "Op",
    "ParsNet",
    "load",
    "loads",
]

_MODULES = {
    "ActiveLearner": "active",
    "Alignment": "features.alignment",
    "Array": "kernels.arrays",
    "Budget": "queries.budget",
    "COLUMN_KINDS": "features.columns",
    "COUNTING_BITS": "rows",
    "Column": "features.column",
    "Events": "features.events",
    "FIELDS": "features.events",
    "Features": "features.layout",
    "Floats": "kernels.arrays",
    "KINDS": "kinds",
    "LARGE": "features.events",
    "Learner": "base",
    "MPART": "mpart",
    "OPENING_SLOT": "queries.budget",
    "Op": "rows",
    "Packed": "features.packing",
    "ParsNet": "ensemble",
    "Record": "kernels.arrays",
    "STRATEGIES": "queries.budget",
    "Spellings": "spelling",
    "Step": "active",
    "TextModel": "encoder.text",
    "as_map": "features.events",
    "as_table": "features.frames",
    "cells": "features",
    "class_key": "spelling",
    "column_name": "features.alignment",
    "column_of": "features.columns",
    "compiler": "kernels.compiler",
    "fit_encoder": "encoder.training",
    "is_blank": "spelling",
    "leaking_columns": "features.leaks",
    "load": "loading",
    "loads": "loading",
    "named_values": "features.values",
    "near_twins": "spelling",
    "open_encoder": "encoder",
    "open_text_model": "encoder.text",
    "pack": "features.packing",
    "pack_values": "features.packing",
    "position_name": "features.events",
    "unpack": "features.packing",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_MODULES[name]}.{name}")

"""Reads a model file or a checkpoint of any released format as one of today's.

Format 1 had one flat state. Format 2 has parts with versions of their own, so a change to a part
is that part's migration, and nothing here changes with it: this gives version 1 of each.
"""

from collections.abc import Mapping

import numpy as np

from learners.kernels.arrays import Array
from learners.storage.files import Arrays, Meta, refusing_faults, unpack

type Parts = dict[str, Arrays]

RENAMED_FIELDS = {
    "chance_repeats": "expected_repeats",
    "debt": "overdraft",
    "next_digest": "next_update",
    "seat_key": "pending_keys",
    "seat_since": "pending_since",
    "seats": "max_pending",
}


def read(data: bytes) -> tuple[Meta, Arrays]:
    version, meta, arrays = unpack(data)
    if version > 1:
        return meta, arrays
    with refusing_faults():
        if "model" in meta:
            sampler = _fields(arrays.pop("active.gate"))
            model, arrays = _model(meta["model"], arrays)
            return meta | {"model": model}, arrays | {"sampler": sampler}
        return _model(meta, arrays) if "learner" in meta else (meta, arrays)


def _model(meta: Meta, old: Arrays) -> tuple[Meta, Arrays]:
    base = "MPART" if "max_nodes" in meta["settings"] else "ParsNet"
    # Format 1 named a subclass but not its module, and opened without it.
    origin = {"module": None} if meta["learner"] == base else {"module": "__main__", "base": base}
    split = _mpart if base == "MPART" else _paper if meta["settings"]["paper"] else _ensemble
    parts = split(old) if old else {}
    arrays = {name: a for part, own in parts.items() for name, a in _under(part, own).items()}
    return meta | origin | {"parts": [(part, 1) for part in parts]}, arrays


def _mpart(old: Arrays) -> Parts:
    groups = {
        "scaler": "centre scale evidence axes",
        "boxes": "lo hi weight size",
        "graph": "messages degree neighbours together labelled awaited birth",
    }
    arrays = {f"{group}.{n}": old[n] for group, names in groups.items() for n in names.split()}
    return {"mpart": arrays | {"scalars": _fields(old["scalars"]), "graph.pending": old["seats"]}}


def _paper(old: Arrays) -> Parts:
    clock = _fields(old["clock"], "rows labels last_label least_error most_error")
    return {
        "parsnet": _network(old) | _inputs(old) | {"clock": clock},
        "queries": _of("notes", old),
    }


def _ensemble(old: Arrays) -> Parts:
    clock = _fields(old["clock"], "rows labels last_label label_gap era era_born")
    nodes, entries = old["graph.nodes"], old["memory.entries"]
    dormant = np.zeros(len(entries), bool)
    if len(old["basis"]) and len(nodes):
        dormant = (nodes["awake"] == 0) & (nodes["born"] == entries["born"])
        dormant[old["memory.tally"]["size"][0] :] = False
    context = _inputs(old) | {
        "clock": _joined(
            clock,
            _fields(old["clock"], "next_digest next_recode"),
            _fields(old["net.tally"], "classes"),
        ),
        "dormant": dormant,
        "detector": _fields(old["watch"]),
        "shares": old["shares"],
    }
    blend = _of("blend", old)
    blend["events"] = blend.pop("tickets")
    parts = {
        "context": context,
        "blend": blend,
        "queries": _of("notes", old),
        "network": _network(old) | {"backlog": _fields(old["clock"], "untrained credit")},
        "neighbours": _under("graph", _of("graph", old))
        | {"clock": _fields(old["clock"], "next_sweep")},
    }
    lines = zip(old["linear.weights"], old["linear.covariance"], strict=True)
    for name, (weights, covariance) in zip(("slow_line", "fast_line"), lines, strict=False):
        parts[name] = {"weights": weights, "covariance": covariance}
    if old["recipe"]["tracks"][0]:
        parts["clusters"] = _of("clusters", old)
    return parts


def _network(old: Arrays) -> Arrays:
    model = {name: old[name] for name in old if name.startswith(("net.", "mixture.", "charts"))}
    buffer = _of("inbox", old) | {"tally": _fields(old["clock"], "waiting")}
    return _under("model", model | {"random": old["dice"]}) | _under("buffer", buffer)


def _inputs(old: Arrays) -> Arrays:
    return {name: old[name] for name in old if name.startswith(("scaler.", "memory.", "basis"))}


def _of(group: str, arrays: Arrays) -> Arrays:
    prefix = f"{group}."
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def _under(group: str, arrays: Mapping[str, Array]) -> Arrays:
    return {f"{group}.{name}": array for name, array in arrays.items()}


def _fields(record: Array, names: str = "") -> Array:
    """Some fields of a record, or all, under today's names."""
    chosen = names.split() or record.dtype.names or ()
    dtype = [(RENAMED_FIELDS.get(name, name), record.dtype[name]) for name in chosen]
    return record[list(chosen)].astype(dtype)


def _joined(*records: Array) -> Array:
    dtype = [field for record in records for field in record.dtype.descr]
    return np.array([sum((record.item() for record in records), ())], dtype)

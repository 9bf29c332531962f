"""The way back from a model file to the learner that saved it."""

import os
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from learners.base import Learner
from learners.kinds import KINDS
from learners.storage import migrations
from learners.storage.files import Arrays, Meta, refusing_faults


def load(
    path: str | os.PathLike[str],
    encoder: str | os.PathLike[str] | None = None,
    text_model: str | os.PathLike[str] | None = None,
) -> Learner:
    """Read a file that `model.save` wrote. Name an `encoder` or `text_model` that has moved."""
    return loads(Path(path).read_bytes(), encoder, text_model)


def loads(
    data: bytes,
    encoder: str | os.PathLike[str] | None = None,
    text_model: str | os.PathLike[str] | None = None,
) -> Learner:
    """The same, from the file's bytes."""
    meta, arrays = migrations.read(data)
    with refusing_faults():
        if "learner" not in meta:
            raise ValueError("the file holds no learner")
        given = {"encoder": encoder, "text_model": text_model}
        return restore(meta, arrays, **{name: path for name, path in given.items() if path})


def restore(meta: Meta, arrays: Arrays, **paths: Any) -> Learner:
    return _class_of(meta)._from_snapshot(meta, arrays, **paths)


def _class_of(meta: Meta) -> type[Learner]:
    """A user's subclass must be defined already: a file never chooses what is imported."""
    name, module = meta["learner"], meta["module"]
    for subclass in _descendants(Learner.__subclasses__()) if module else ():
        if subclass.__name__ == name and module in (subclass.__module__, "__main__"):
            return subclass
    ours = {kind.maker.partition(":")[2]: kind.maker for kind in KINDS.values()}
    if maker := ours.get(meta.get("base", "") if module else name):
        found: type[Learner] = resolve_name(maker)
        return found
    cure = f"import that class from {module} first" if module else "upgrade Weakstream"
    raise ValueError(f"the model was saved by a {name}; {cure}")


def _descendants(classes: list[type[Learner[Any]]]) -> Iterator[type[Learner]]:
    """These and their subclasses, the latest first, since a notebook may define a class again."""
    for kind in reversed(classes):
        yield from _descendants(kind.__subclasses__())
        yield kind

"""A model's state comes in parts. Each is a named tuple of arrays, with a version of its own."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, cast

import numpy as np

from learners.kernels.arrays import Array
from learners.storage.files import Arrays

type Migration = Callable[[Arrays], Arrays]

DERIVED = ("hyperparameters", "scratch")


class Part:
    """A mixin for a named tuple. Its arrays are stored, and those of the named tuples in it.

    Plain numbers, and fields called `hyperparameters` or `scratch`, are made afresh instead.
    """

    __slots__ = ()

    migrations: ClassVar[tuple[Migration, ...]] = ()
    """The first takes the stored arrays from version 1 to 2, and so on."""

    @classmethod
    def version(cls) -> int:
        return len(cls.migrations) + 1


def stored_arrays(part: Any, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Each under a dotted name."""
    for name, value in zip(part._fields, part, strict=True):
        if name in DERIVED:
            continue
        if isinstance(value, np.ndarray):
            yield prefix + name, value
        elif isinstance(value, tuple):
            yield from stored_arrays(value, f"{prefix}{name}.")


def dump(parts: Mapping[str, Part]) -> tuple[list[tuple[str, int]], Arrays]:
    """The parts' versions, in order, and their arrays."""
    arrays: Arrays = {}
    for name, part in parts.items():
        arrays.update(stored_arrays(part, f"{name}."))
    return [(name, part.version()) for name, part in parts.items()], arrays


def grown[P](old: P, larger: P) -> P:
    """`larger`, a fresh part with more room, holding all that `old` holds."""
    part: Any = larger
    fields = list(part)
    for n, (name, held, fresh) in enumerate(zip(part._fields, cast(Any, old), part, strict=True)):
        if name in DERIVED:
            continue
        if isinstance(held, tuple):
            fields[n] = grown(held, fresh)
        elif not isinstance(held, np.ndarray) or held.shape == fresh.shape:
            fields[n] = held
        else:
            fresh[tuple(map(slice, held.shape))] = held
    return type(larger)(*fields)


class Stored:
    """The parts in a file."""

    def __init__(self, versions: Mapping[str, int], arrays: Arrays) -> None:
        self.versions, self._arrays = versions, arrays
        self._migrated: dict[str, Arrays] = {}

    def arrays(self, name: str, kind: type[Part]) -> Arrays:
        """Those of one part, migrated to this release's version only once."""
        if name in self._migrated:
            return self._migrated[name]
        version, prefix = self.versions[name], f"{name}."
        if not 1 <= version <= kind.version():
            raise ValueError(
                f"the model's {name} has version {version}, and this release reads up to "
                f"{kind.version()}: upgrade Weakstream"
            )
        arrays = {
            n.removeprefix(prefix): a for n, a in self._arrays.items() if n.startswith(prefix)
        }
        for migrate in kind.migrations[version - 1 :]:
            arrays = migrate(arrays)
        self._migrated[name] = arrays
        return arrays

    def fill[P: Part](self, name: str, fresh: P) -> P:
        """The stored part, whose arrays must have the types and shapes of a fresh one's."""
        arrays = self.arrays(name, type(fresh))
        wanted = {n: (array.dtype, array.shape) for n, array in stored_arrays(fresh)}
        found = {n: (array.dtype, array.shape) for n, array in arrays.items()}
        wrong = sorted({n for n, _ in wanted.items() ^ found.items()})
        require(not wrong, f"the type or shape of {name}'s {', '.join(wrong):.200}")
        return _filled(fresh, arrays)


def require(sound: Any, what: str) -> None:
    if not sound:
        raise ValueError(f"the model file is not sound: {what} cannot be right")


def within(values: Any, least: int, most: int) -> bool:
    if not isinstance(values, np.ndarray):
        return bool(least <= values <= most)
    return not values.size or bool(least <= int(values.min()) and int(values.max()) <= most)


def _filled[P](part: P, arrays: Arrays, prefix: str = "") -> P:
    def field(name: str, value: Any) -> Any:
        if isinstance(value, tuple) and name not in DERIVED:
            return _filled(value, arrays, f"{prefix}{name}.")
        return arrays.get(prefix + name, value)

    fields: Any = part
    return type(part)(*map(field, fields._fields, fields, strict=True))

"""The model file: JSON metadata and raw arrays, versioned and checksummed. Nothing is pickled.

magic (8 bytes) | version (4) | header length (4) | JSON header | arrays | XXH3-64 (8)
"""

import json
import math
import os
import struct
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from xxhash import xxh3_64, xxh3_64_digest

from learners.kernels.arrays import Array, zeros

type Meta = dict[str, Any]
type Arrays = dict[str, Array]

MAGIC = b"WEAKSTRM"
VERSION = 3  # which adds merged classes and ignored columns
PREFIX = struct.Struct("<8sII")
CHECKSUM_BYTES = 8

_describe = lru_cache(maxsize=256)(dtype_to_descr)  # slow for records, and a worker saves many


def pack(meta: Mapping[str, Any], arrays: Mapping[str, Array], version: int = VERSION) -> bytes:
    """Equal input gives equal bytes."""
    names = sorted(arrays)
    layout = [(name, _describe(arrays[name].dtype), arrays[name].shape) for name in names]
    header = json.dumps({"meta": meta, "arrays": layout}, sort_keys=True).encode()
    parts: list[Any] = [PREFIX.pack(MAGIC, version, len(header)), header]
    parts += [np.ravel(arrays[name]).view(np.uint8) for name in names]
    checksum = xxh3_64()
    for part in parts:
        checksum.update(part)
    return b"".join([*parts, checksum.digest()])


def unpack(data: bytes) -> tuple[int, Meta, Arrays]:
    """The format's version, the metadata, and a writeable copy of each array."""
    if len(data) < PREFIX.size + CHECKSUM_BYTES or not data.startswith(MAGIC):
        raise ValueError("not a Weakstream model file")
    _, version, header_size = PREFIX.unpack_from(data)
    if not 1 <= version <= VERSION:
        raise ValueError(f"the model file has format {version}; this release reads up to {VERSION}")
    if xxh3_64_digest(memoryview(data)[:-CHECKSUM_BYTES]) != data[-CHECKSUM_BYTES:]:
        raise ValueError("the model file is damaged or cut short: its checksum does not match")
    offset = PREFIX.size + header_size
    arrays = {}
    with refusing_faults():
        header = json.loads(data[PREFIX.size : offset])
        for name, description, shape in header["arrays"]:
            dtype = descr_to_dtype(description)
            if dtype.hasobject or min(shape, default=0) < 0:
                raise TypeError(f"{name} is not an array of plain values")
            stored = np.frombuffer(data, np.uint8, math.prod(shape) * dtype.itemsize, offset)
            arrays[name] = zeros(shape, dtype)
            np.ravel(arrays[name]).view(np.uint8)[:] = stored
            offset += len(stored)
        return version, dict(header["meta"]), arrays


@contextmanager
def refusing_faults() -> Iterator[None]:
    """Around code that reads a file whose checksum matches, but which may hold anything."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"the model file is not sound: {error!r:.200}") from error


def write(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file in one step, so that a crash leaves the old one whole."""
    target = Path(path)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        temporary = Path(folder, target.name)
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)

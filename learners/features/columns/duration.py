"""A length of time, as its seconds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners.features import cells as cell
from learners.features.column import Column
from learners.features.dates import MILLISECONDS, digits, flags
from learners.features.sample import NEARLY_ALL, Sample
from learners.kernels.arrays import Array

DAY = 86_400
SECONDS = {
    "y": 365.25 * DAY,
    "mo": 30.4375 * DAY,
    "w": 7 * DAY,
    "d": DAY,
    "h": 3600,
    "m": 60,
    "s": 1,
}
_PARTS = [rf"(?:(?P<{name}>-?\d+(?:\.\d+)?){name[0]})?" for name in SECONDS]
ISO = rf"^(?P<sign>-?)p{''.join(_PARTS[:4])}(?:t{''.join(_PARTS[4:])})?$"
CLOCK = (  # as pandas and Python write it
    r"^(?:(?P<d>-?\d+) days?(?:,? \+?|$))?(?:(?P<h>\d+):(?P<m>\d\d):(?P<s>\d\d(?:\.\d+)?))?$"
)


@dataclass(frozen=True)
class Duration(Column):
    @classmethod
    def infer(cls, sample: Sample) -> Self | None:
        if sample.content != "text":
            is_duration = sample.content == "times" and pa.types.is_duration(sample.values.type)
            return cls(sample.name) if is_duration else None
        text = sample.written[:500]
        readable = pa.array(~np.isnan(_written(text)))
        return cls(sample.name) if cell.share(readable) >= NEARLY_ALL else None

    @property
    def features(self) -> list[str]:
        return [self.name]

    def numbers(self, cells: pa.Array) -> Array:
        if pa.types.is_duration(cells.type):
            counts = cell.as_numbers(cells.view(pa.int64()))
            return (counts * MILLISECONDS[cells.type.unit] / 1000)[:, None]
        if not cell.is_text(cells.type) and not pa.types.is_dictionary(cells.type):
            return cell.as_numbers(cells)[:, None]
        text = cell.without_missing(cell.as_text(cells))
        plain = cell.as_numbers(pc.if_else(cell.matches(text, cell.NUMBER), text, None))
        seconds = np.where(np.isnan(plain), _written(text), plain)
        cause = "is not a duration such as PT1H30M or 0 days 01:30:00"
        cell.refuse(pc.and_(text.is_valid(), pa.array(np.isnan(seconds))), text, cause)
        return seconds[:, None]


def _written(text: pa.Array) -> Array:
    """NaN for what is no duration.

    >>> _written(pa.array(["-PT1M30S", "P1D", "-1 days +23:59:00", "100:00:00", "P"])).tolist()
    [-90.0, 86400.0, -60.0, 360000.0, nan]
    """
    text = pc.utf8_lower(pc.if_else(cell.matches(text, r"\d"), text, None))
    iso, clock = (_seconds(pc.extract_regex(text, pattern)) for pattern in (ISO, CLOCK))
    return np.where(np.isnan(iso), clock, iso)


def _seconds(found: pa.StructArray) -> Array:
    parts = dict(zip(found.type.names, found.flatten(), strict=True))
    negative = flags(pc.equal(parts.pop("sign"), "-")) if "sign" in parts else False
    seconds = np.sum([SECONDS[name] * digits(part) for name, part in parts.items()], axis=0)
    return np.where(negative, -seconds, seconds)

"""Free text. It differs from a category in that a text model embeds it."""

from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from learners.features.cells import as_text, is_tidy, matches, share, spelled
from learners.features.column import Column
from learners.features.sample import Sample
from learners.features.values import TEXT_WORDS

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"  # scripts with no space between words
PHRASE = rf"(\S+\s+){{{TEXT_WORDS - 1}}}\S|{UNSPACED}{{{2 * TEXT_WORDS}}}"
FEW_VALUES, OFTEN = 50, 10
MAX_CHARACTERS = 10_000  # so that one long text does not take its event over the limit of bytes


@dataclass(frozen=True)
class Text(Column):
    @classmethod
    def infer(cls, sample: Sample) -> Self | None:
        """A third of its different values are phrases, and not a few that often repeat."""
        if sample.content != "text":
            return None
        distinct = sample.values.unique()
        repeats = len(distinct) <= min(FEW_VALUES, len(sample.values) / OFTEN)
        return None if repeats or share(matches(distinct, PHRASE)) < 1 / 3 else cls(sample.name)

    @property
    def field(self) -> str:
        return "texts"

    def plain(self, value: Any) -> Any:
        return value if is_tidy(value) and len(value) <= MAX_CHARACTERS else None

    def entries(self, cells: pa.Array) -> pa.Array:
        return pc.utf8_slice_codeunits(as_text(spelled(cells)), 0, MAX_CHARACTERS)

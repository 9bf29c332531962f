"""When two labels are one class, and when a label is none: one rule for every source of labels."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

type Label = str | int

# Not "none", "unknown" or "-", which are often real classes.
BLANKS = frozenset(("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"))
WHOLE_NUMBER = re.compile(r"\+?(-?[0-9]+)(?:\.0+)?")


@lru_cache(maxsize=4096, typed=True)
def class_key(label: Label) -> str:
    """What all the spellings of a class have in common.

    >>> [class_key(label) for label in (" Very  GOOD", True, 7, "+7.0", "007")]
    ['very good', 'true', '7', '7', '007']
    """
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    return number[1] if (number := WHOLE_NUMBER.fullmatch(text)) else text


def is_blank(label: Label) -> bool:
    return class_key(label) in BLANKS


class Spellings[L: Label]:
    """Classes, each spelt as it first came. One that is known stays one, however it is spelt.

    >>> list(map(Spellings(["NA"]).add, ["Good", "GOOD", "?", "na"]))
    ['Good', 'Good', None, 'NA']
    """

    def __init__(self, classes: Iterable[L] = ()) -> None:
        self._exact = {label: label for label in classes}
        self._by_key = {class_key(label): label for label in reversed(self._exact)}

    def find(self, label: L) -> L | None:
        """Its class, if that is known."""
        return self._exact.get(label, self._by_key.get(class_key(label)))

    def add(self, label: L) -> L | None:
        """Its class, which may be new; None if it stands for no label."""
        if (found := self.find(label)) is None and not is_blank(label):
            found = self._exact[label] = self._by_key[class_key(label)] = label
        return found


def near_twins(classes: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Classes that differ only in spaces, or in punctuation that seldom means anything.

    >>> list(near_twins(["good", "good.", "not ok", "not_ok", "1", "-1", "1.1", "11", "A", "A+"]))
    [('good', 'good.'), ('not ok', 'not_ok')]
    """
    firsts: dict[str, str] = {}
    for name in classes:
        bare = re.sub(r"""(?<=[^\W\d])[ _-]+(?=[^\W\d])|^["']+|["'.,;!]+$""", "", class_key(name))
        if (first := firsts.setdefault(bare or name, name)) != name:
            yield first, name

"""A string's tokens: its whole value, its words, their pairs, and their runs of four letters.

Letter case, accents, full-width forms and spacing make no difference.
"""

import math
import unicodedata
from functools import cache

import numpy as np

from learners.kernels.arrays import Array
from learners.kernels.compiler import kernel, outlined
from learners.tokens import LETTERS, PART, VALUE, WORD, WORD_PAIR, add, mix

# The sorts of character. A sign is a word by itself, as is a character of a script without spaces.
SPACE, LETTER, DIGIT, SIGN, IDEOGRAPH, IGNORED = range(6)
PLANE = 2**16
SEEN = 4096
MOST_PER_CHARACTER = 8  # tokens


@cache
def folding() -> Array:
    """For each character of Unicode's first plane: its plain form, times 8, plus its sort."""
    return np.array([_fold(chr(code)) for code in range(PLANE)], np.int32)


def _fold(character: str) -> int:
    category = unicodedata.category(character)
    if category == "Cf" or "\u0300" <= character <= "\u036f":  # invisible, or an accent
        return IGNORED
    plain = unicodedata.normalize("NFKD", character).lower()
    if len(plain) > 1 and not all("\u0300" <= mark <= "\u036f" for mark in plain[1:]):
        plain = character
    if character.isspace() or category == "Cc":
        sort = SPACE
    elif category == "Nd":
        sort = DIGIT
    elif category[0] in "LM":
        sort = IDEOGRAPH if unicodedata.east_asian_width(plain[0]) == "W" else LETTER
    else:
        sort = SIGN
    return ord(plain[0]) * 8 + sort


@outlined
def tokenise(
    text: Array, fold: Array, seed: int, column: int, prose: bool, items: Array, seen: Array
) -> int:
    """Fill `items`, as far as they go, with the tokens of UTF-8 `text`. Returns their count.

    A string that is not `prose` gives only its value and its words. `seen` is all 0, and left so.
    """
    count, at, whole, word, earlier, letters, length, last = 1, 0, seed, seed, 0, 0, 0, SPACE
    spaced = False
    while at <= len(text):
        code, at = _decode(text, at)
        folded = fold[code] if code < PLANE else code * 8 + SIGN
        code, sort = folded >> 3, folded & 7
        if sort == IGNORED:
            continue
        roomy = count + MOST_PER_CHARACTER < len(items)
        if length and (sort != last or sort >= SIGN):
            if roomy and prose:
                count = add(items, count, word, 1, column, WORD)
                if earlier:
                    count = add(items, count, mix(earlier, word), 1, column, WORD_PAIR)
                if last < SIGN:
                    count = add(items, count, mix(seed + 1, letters << 16), 1, column, LETTERS)
            elif roomy and last != SIGN:
                count = add(items, count, word, 1, column, PART)
            earlier, word, length = word, seed, 0
        last = sort
        if sort == SPACE:
            spaced = whole != seed
            continue
        whole, spaced = mix(whole, code + (spaced << 32)), False
        word, length = mix(word, code), length + 1
        # All digits are alike here, so that a run of them tells the shape of a number.
        letters = (letters << 16 if length > 1 else 0) | (48 if sort == DIGIT else code & 0xFFFF)
        if roomy and prose and length >= 3:
            count = add(items, count, mix(seed + 1, letters), 1, column, LETTERS)
    if whole == seed:
        return 0
    add(items, 0, mix(whole, VALUE), 1, column, VALUE)
    return 1 if count == 2 and not prose else _weigh(items[:count], seen)


@kernel
def _decode(text: Array, at: int) -> tuple[int, int]:
    """The character at a place, and the next place. After the end there is one space."""
    code = int(text[at]) if at < len(text) else 32
    if code < 0xC0:
        return code, at + 1
    size = min(2 + (code >= 0xE0) + (code >= 0xF0), len(text) - at)
    code &= 0x7F >> size
    for following in range(1, size):
        code = code << 6 | text[at + following] & 0x3F
    return code, at + size


@kernel
def _weigh(items: Array, seen: Array) -> int:
    """Drop repeats, and give each token 1/√(the count of its kind). Returns how many are left."""
    kept = words = pairs = 0
    for i in range(len(items)):
        token = items[i]
        if seen[token.key & SEEN - 1] != token.key:
            seen[token.key & SEEN - 1] = token.key
            words += token.kind in (WORD, PART)
            pairs += token.kind == WORD_PAIR
            kept = add(items, kept, token.key, 1, token.column, token.kind)
    for i in range(kept):
        token = items[i]
        seen[token.key & SEEN - 1] = 0
        if token.kind != VALUE:
            runs = kept - 1 - words - pairs
            alike = runs if token.kind == LETTERS else pairs if token.kind == WORD_PAIR else words
            token.value = 1 / math.sqrt(alike)
    return kept

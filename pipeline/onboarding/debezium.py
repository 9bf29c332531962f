"""Recognises Debezium's change events, and finds the row and its outcome in them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from pipeline.onboarding.survey import GLANCE, MOST, Profile, Survey

NEW_ROW = ["c", "r"]  # an insert, or a row that a snapshot read
ANY_ROW = [*NEW_ROW, "u"]
DECIMAL = "org.apache.kafka.connect.data.Decimal"
BASE64 = re.compile(r"([A-Za-z0-9+/]{4}){0,5}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


@dataclass
class Changes:
    """A sample of a table's change events."""

    survey: Survey
    prefix: str
    """Of the envelope's fields. Connect's JSON has them under `payload`, beside their schema."""

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        places = {profile.place for profile in survey.profiles}
        for prefix in ("", "payload."):
            has_row = any(place.startswith(f"{prefix}after.") for place in places)
            if has_row and {f"{prefix}op", f"{prefix}source.ts_ms"} <= places:
                return cls(survey, prefix)
        return None

    @property
    def row(self) -> list[Profile]:
        """The table's columns. A decimal with a scale of its own is one."""
        places = (p.place for p in self.survey.profiles if p.place.startswith(self._after))
        whole = self._scaled()
        merged = (head if (head := p.rpartition(".")[0]) in whole else p for p in places)
        return [Profile(place, self.survey.records) for place in dict.fromkeys(merged)]

    @property
    def envelope(self) -> list[str]:
        """The fields around the row, those of later versions and of other databases included."""
        names = ["before", "source", "op", "ts_ms", "ts_us", "ts_ns", "transaction"]
        return [self.prefix + name for name in names] + ["schema"] * bool(self.prefix)

    @property
    def id(self) -> str | None:
        """The primary key, if it is one column."""
        keys = (p.place for p in self.survey.profiles if p.place.startswith("$key."))
        names = [k.rpartition(".")[2] for k in keys if not k.startswith("$key.schema.")]
        return self._after + names[0] if len(names) == 1 else None

    def mapping(self, operations: list[str]) -> dict[str, Any]:
        """The clock is the database's, as that of the commit."""
        return {
            "timestamp": f"{self.prefix}source.ts_ms",
            "where": {f"{self.prefix}op": operations},
        }

    def rows_of(self, operations: Sequence[str]) -> list[int]:
        return [n for n, op in enumerate(self._texts(f"{self.prefix}op")) if op in operations]

    def decimals(self) -> dict[str, int]:
        """Each decimal column's scale. With no schema, only base64 shows one, and 0 is a guess."""
        found = dict.fromkeys(self._scaled(), 0)
        if self.prefix:
            return found | dict(self._declared())
        for profile in self.row:
            if profile.column.type == pa.string() and self.survey.reading["format"] == "json":
                texts = profile.column[:GLANCE].to_pylist()
                if all(map(BASE64.fullmatch, texts)) and _looks_encoded(texts):
                    found[profile.place] = 0
        return found

    def outcomes(self, id_: str) -> dict[str, str | None]:
        """The columns that updates change, each with the value that inserts give it, if one."""
        ids, inserts = self._texts(id_), self.rows_of(["c"])
        inserted = {ids[n]: n for n in self.rows_of(NEW_ROW)}
        pairs = [(inserted[ids[n]], n) for n in self.rows_of(["u"]) if ids[n] in inserted]
        found = {}
        for profile in self.row:
            if not pa.types.is_nested(profile.column.type):
                values = self._texts(profile.place)
                if any(values[old] != values[new] for old, new in pairs):
                    firsts = Counter(values[n] for n in inserts or (old for old, _ in pairs))
                    [(first, count)] = firsts.most_common(1)
                    found[profile.place] = first if count >= MOST * firsts.total() else None
        return found

    @property
    def _after(self) -> str:
        return f"{self.prefix}after."

    def _texts(self, place: str) -> list[str]:
        found = self.survey.records.text(place)
        texts: list[str] = found.cast(pa.string()).fill_null("").to_pylist()
        return texts

    def _scaled(self) -> list[str]:
        places = dict.fromkeys(profile.place for profile in self.survey.profiles)
        heads = (p.removesuffix(".scale") for p in places if p.endswith(".scale"))
        return [h for h in heads if f"{h}.value" in places and h.startswith(self._after)]

    def _declared(self) -> Iterator[tuple[str, int]]:
        values = self.survey.records.values.plain({})
        for value in values[:: len(values) // GLANCE + 1]:
            match value:
                case {"schema": {"fields": list(parts)}}:
                    row: Any = next((p for p in parts if p.get("field") == "after"), {})
                    for field in row.get("fields", ()):
                        if field.get("name") == DECIMAL:
                            yield self._after + field["field"], int(field["parameters"]["scale"])


def _looks_encoded(texts: list[str]) -> bool:
    """A word of four or eight letters is base64 too, but has no padding and few kinds of sign.

    >>> _looks_encoded(["AYag", "E4g=", "ZA=="]), _looks_encoded(["paid", "Open", "DONE"])
    (True, False)
    """
    mixed = sum(bool(re.search("[a-z+/][A-Z]|[A-Z]{2}[a-z]", text)) for text in set(texts))
    return any(text.endswith("=") for text in texts) or mixed > max(len(set(texts)) / 2, 10)

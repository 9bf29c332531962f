"""How many labels may be asked for."""

import re
from dataclasses import dataclass
from typing import Self

STRATEGIES = ("explorer", "memory", "random")
OPENING_SLOT = 10  # events from one query of an opening allowance to the next, at most
MAX_PERIOD = 10**9  # keeps the slot arithmetic within 64 bits


@dataclass(frozen=True)
class Budget:
    """At most `queries` queries in each period of `period` events; none if `queries` is 0.

    >>> budget = Budget.parse("2/500")
    >>> budget.queries, budget.period, str(budget)
    (2, 500, '2/500')
    """

    queries: int
    period: int

    def __post_init__(self) -> None:
        if not (0 <= self.queries <= self.period and 1 <= self.period <= MAX_PERIOD):
            raise ValueError(f"budget {self}: B/W needs 0 <= B <= W and 1 <= W <= {MAX_PERIOD:,}")

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\d{1,20})\s*/\s*(\d{1,20})\s*", text)
        if match is None:
            raise ValueError(f"budget {text!r}: write B/W, such as 1/500 for 1 query in 500 events")
        return cls(int(match[1]), int(match[2]))

    def slot(self, position: int) -> tuple[int, int]:
        """The first position of the slot that holds this one, and the first after it."""
        return slot_edges(position, max(self.queries, 1), self.period)

    def __str__(self) -> str:
        return f"{self.queries}/{self.period}"


def slot_edges(position: int, queries: int, period: int) -> tuple[int, int]:
    """A period of W events is cut into B slots, with edges at floor(kW/B)."""
    offset = position % period
    slot = ((offset + 1) * queries - 1) // period
    origin = position - offset
    return origin + slot * period // queries, origin + (slot + 1) * period // queries

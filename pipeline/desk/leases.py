"""Which browser tab has which query, so that no two annotators get the same."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pipeline.desk.board import Board, Key
from pipeline.settings import HOUR, SECOND

LEASE = 30 * SECOND  # a page renews it every two seconds
FORGET_SKIPS = HOUR


@dataclass
class Seat:
    seen_at: int = 0
    held: list[Key] = field(default_factory=list)
    skipped: set[Key] = field(default_factory=set)


class Leases:
    """Pages say what they hold with each request, so a restart of the desk loses no lease."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._seats: dict[str, Seat] = {}

    def renew(self, name: str, wanted: Iterable[Key], now: int) -> Seat:
        """The seat keeps those that are open and nobody else's, and lets go of any others."""
        self._seats = {n: s for n, s in self._seats.items() if s.seen_at > now - FORGET_SKIPS}
        seat = self._seats.setdefault(name, Seat())
        seat.seen_at, seat.held = now, []
        taken = self._taken(now)
        seat.held = [key for key in wanted if key not in taken and self._board.is_open(key, now)]
        return seat

    def deal(self, seat: Seat, now: int) -> Key | None:
        """The newest free query, since it is what the model is unsure of now."""
        taken = self._taken(now)
        for key in self._board.newest_first(now):
            if key not in taken and key not in seat.skipped:
                seat.held.append(key)
                return key
        return None

    def _taken(self, now: int) -> set[Key]:
        present = (seat for seat in self._seats.values() if seat.seen_at > now - LEASE)
        return {key for seat in present for key in seat.held}

"""Which browser tab has which query, so that no two annotators get the same."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pipeline.settings import HOUR, SECOND
from pipeline.web.desk.board import Board, Key

LEASE = 30 * SECOND  # a page renews it every two seconds
RECLAIM = 3 * SECOND
FORGET_SKIPS = HOUR


@dataclass
class Tab:
    seen_at: int = 0
    held: list[Key] = field(default_factory=list)
    skipped: set[Key] = field(default_factory=set)


class Leases:
    """Pages say what they hold with each request, so a restart of the desk loses no lease."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self.opened_at = 0
        """When the desk began to answer. Pages get a moment from then to say what they hold."""
        self._tabs: dict[str, Tab] = {}

    def renew(self, name: str, wanted: Iterable[Key], now: int) -> Tab:
        """The tab keeps those that are open and nobody else's, and lets go of any others."""
        self._tabs = {n: s for n, s in self._tabs.items() if s.seen_at > now - FORGET_SKIPS}
        tab = self._tabs.setdefault(name, Tab())
        tab.seen_at, tab.held = now, []
        taken = self._taken(now)
        tab.held = [key for key in wanted if key not in taken and self._board.is_open(key, now)]
        return tab

    def deal(self, tab: Tab, now: int) -> Key | None:
        """The newest free query, since it is what the model is unsure of now."""
        taken = self._taken(now)
        for key in self._board.newest_first(now):
            if key.asked_at < self.opened_at and now < self.opened_at + RECLAIM:
                return None
            if key not in taken and key not in tab.skipped:
                tab.held.append(key)
                return key
        return None

    def _taken(self, now: int) -> set[Key]:
        present = (tab for tab in self._tabs.values() if tab.seen_at > now - LEASE)
        return {key for tab in present for key in tab.held}

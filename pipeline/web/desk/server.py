"""The desk's site. Kafka is its only store."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Annotated, Any

from aiohttp import web
from pydantic import BaseModel, Field, StringConstraints, ValidationError

from pipeline.clock import now_ms
from pipeline.errors import Outage, Refusal
from pipeline.kafka.feed import Feed
from pipeline.kafka.outbox import Outbox
from pipeline.settings import Settings
from pipeline.web.desk.board import ROLES, Board, Key, answer_to
from pipeline.web.desk.cards import card
from pipeline.web.desk.drivers import Drivers
from pipeline.web.desk.leases import Leases
from pipeline.web.monitor.watch import Watch
from pipeline.web.site import application, json_response

RETRY_SECONDS = 2
PATIENCE = 4.0  # seconds that a request waits for Kafka
TIDY_EVERY = 5000  # milliseconds
CLOSED = "That query was already answered, or has expired."
TOO_LATE = "That answer can no longer be changed."
NO_WORKER = "No worker is running. Answers are kept, and are learned once one is."

log = logging.getLogger("weakstream")
type Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)]


class Turn(BaseModel):
    """What a page holds, and whether it wants another query."""

    tab: Name
    holding: list[Key] = Field([], max_length=20)
    showing: Key | None = None
    skip: Key | None = None
    unskip: bool = False
    deal: bool = False


class Asked(BaseModel):
    key: Key


class Answer(Asked):
    label: str
    corrects: bool = False
    annotator: Name = ""


class Desk:
    def __init__(self, settings: Settings, classes: Sequence[str] = ()) -> None:
        self._settings, self._classes = settings, classes
        self._outbox, self._drivers = Outbox(settings, "answers", give_up=False), Drivers(settings)
        self._watch = Watch(settings, samples=False)
        self._sending: dict[Key, tuple[dict[str, Any], Future[None]]] = {}
        self._start_afresh("Reading the open queries…")
        self.app = application(settings.web, Path(__file__).with_name("static"))
        self.app.router.add_post("/api/turn", self._turn)
        self.app.router.add_post("/api/answer", self._answer)
        self.app.router.add_post("/api/explain", self._explain)
        self.app.cleanup_ctx.append(self._following)
        self.app.on_cleanup.append(self._watch.close)

    def _start_afresh(self, waiting: str) -> None:
        self._board = Board(self._settings, self._classes)
        self._leases = Leases(self._board)
        self._waiting: str | None = waiting
        """Why the board cannot be trusted yet."""

    async def _turn(self, request: web.Request) -> web.Response:
        turn, now = await self._body(request, Turn), now_ms()
        tab = self._leases.renew(turn.tab, turn.holding, now)
        if turn.unskip:
            tab.skipped.clear()
        if turn.skip:
            tab.skipped.add(turn.skip)
        dealt = None
        if turn.deal and (key := self._leases.deal(tab, now)):
            [query] = self._board.queries([key])
            dealt = card(query, self._board.context, self._settings.features) | {"key": key}
        self._watch.refresh()
        view = self._watch.latest
        return json_response(
            {
                "name": self._settings.name,
                "card": dealt,
                "classes": turn.showing and self._board.context.choices(turn.showing.stream),
                "down": NO_WORKER if view and not view["workers"] else None,
                "guarded": bool(self._settings.web.secret()),
                "holding": tab.held,
                "open": len(self._board),
                "skipped": sum(self._board.is_open(key, now) for key in tab.skipped),
                "accuracy": view and view["accuracy"]["rolling"],
            }
        )

    async def _answer(self, request: web.Request) -> web.Response:
        """A page asks again until it is told, and however often it does, one record is sent."""
        answer, now = await self._body(request, Answer), now_ms()
        key, board = answer.key, self._board
        try:
            label = board.context.admit(
                key.stream, answer.label, self._settings.learner.max_classes
            )
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"Not sent: {error}.") from None
        record = answer_to(key, label, answer.annotator or None, now)
        if key not in self._sending and not board.has_answer(key, label):
            if not (
                board.is_open(key, now)
                or (answer.corrects and board.would_correct(key, label, now))
            ):
                raise web.HTTPConflict(text=TOO_LATE if answer.corrects else CLOSED)
            self._sending[key] = record, self._outbox.post([record])[0]
        if key in self._sending:
            sent, receipt = self._sending[key]
            deadline = time.monotonic() + PATIENCE
            while not receipt.done() and time.monotonic() < deadline:
                await asyncio.sleep(0.005)
                self._settle()
            if not receipt.done() or receipt.exception() or sent["label"] != label:
                cause = (receipt.done() and receipt.exception()) or "Kafka has yet to confirm it"
                raise web.HTTPServiceUnavailable(text=f"{cause}.")
        return json_response(record)

    def _settle(self) -> None:
        self._outbox.poll()
        for key, (record, receipt) in list(self._sending.items()):
            if receipt.done():
                del self._sending[key]
                if not receipt.exception():
                    self._board.answered(record)

    async def _explain(self, request: web.Request) -> web.Response:
        key, found = (await self._body(request, Asked)).key, list[str]()
        if self._board.is_open(key, now_ms()):
            found = await self._drivers.of(self._board.records([key]))
        return json_response(found)

    async def _body[Body: BaseModel](self, request: web.Request, kind: type[Body]) -> Body:
        if request.content_type != "application/json":  # which no other site's form can send
            raise web.HTTPUnsupportedMediaType(text="Send application/json.")
        try:
            body = kind.model_validate_json(await request.read())
        except ValidationError as errors:
            causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in errors.errors())
            raise web.HTTPBadRequest(text="; ".join(causes)) from None
        if self._waiting:
            raise web.HTTPServiceUnavailable(text=self._waiting)
        return body

    async def _following(self, app: web.Application) -> AsyncIterator[None]:
        stop = asyncio.Event()
        task = asyncio.create_task(self._keep_following(stop))
        yield
        stop.set()
        await task
        self._drivers.close()

    async def _keep_following(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                await self._follow(stop)
            except Exception as error:  # a desk that stopped reading would offer closed queries
                if (waiting := f"Waiting for Kafka: {error}.") != self._waiting:
                    log.warning(waiting, exc_info=not isinstance(error, Refusal | Outage))
                self._start_afresh(waiting)
                await asyncio.sleep(RETRY_SECONDS)

    async def _follow(self, stop: asyncio.Event) -> None:
        feed, tidied_at = await asyncio.to_thread(Feed, self._settings, ROLES), 0
        try:
            while not stop.is_set():
                self._board.read(await asyncio.to_thread(feed.poll, 0.1))
                self._settle()
                if feed.caught_up and (now := now_ms()) > tidied_at + TIDY_EVERY:
                    self._board.tidy(now)
                    self._leases.opened_at = self._leases.opened_at or now
                    self._waiting, tidied_at = None, now
        finally:
            feed.close()

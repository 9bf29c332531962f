"""The desk's site. Kafka is its only store."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Annotated

from aiohttp import web
from pydantic import BaseModel, Field, StringConstraints, ValidationError

from pipeline.clock import now_ms
from pipeline.errors import Outage, Refusal
from pipeline.kafka.feed import Feed
from pipeline.kafka.outbox import Outbox
from pipeline.settings import Settings
from pipeline.web.desk.board import ROLES, Board, Key, answer_to
from pipeline.web.desk.cards import card
from pipeline.web.desk.leases import Leases
from pipeline.web.monitor.watch import Watch
from pipeline.web.site import application, json_response

RETRY_SECONDS = 2
TIDY_EVERY = 5000  # milliseconds

log = logging.getLogger("weakstream")
type Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)]


class Turn(BaseModel):
    """What a page holds, and whether it wants another query."""

    tab: Name
    holding: list[Key] = Field([], max_length=20)
    skip: Key | None = None
    unskip: bool = False
    deal: bool = False


class Answer(BaseModel):
    key: Key
    label: str
    annotator: Name = ""


class Desk:
    def __init__(self, settings: Settings, classes: Sequence[str] = ()) -> None:
        self._settings, self._classes = settings, classes
        self._outbox, self._watch = Outbox(settings, "answers"), Watch(settings)
        self._sending: set[Key] = set()
        self._start_afresh("Reading the open queries…")
        self.app = application(settings.web, Path(__file__).with_name("static"))
        self.app.router.add_post("/api/turn", self._turn)
        self.app.router.add_post("/api/answer", self._answer)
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
                "holding": tab.held,
                "open": len(self._board),
                "skipped": sum(self._board.is_open(key, now) for key in tab.skipped),
                "accuracy": view and view["accuracy"]["rolling"],
            }
        )

    async def _answer(self, request: web.Request) -> web.Response:
        answer, now = await self._body(request, Answer), now_ms()
        key, board = answer.key, self._board
        if key in self._sending or not board.is_open(key, now):
            raise web.HTTPConflict(text="That query was already answered, or has expired.")
        try:
            limit = self._settings.learner.max_classes
            label = board.context.admit(key.stream, answer.label, limit)
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"Not sent: {error}.") from None
        record = answer_to(key, label, answer.annotator or None, now)
        self._sending.add(key)
        try:
            await asyncio.to_thread(self._outbox.send, [record])
        except Refusal as error:
            raise web.HTTPServiceUnavailable(text=f"{error}.") from None
        finally:
            self._sending.remove(key)
        board.answered(record)
        return json_response(record)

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

    async def _keep_following(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                await self._follow(stop)
            except Exception as error:  # a desk that stopped reading would offer closed queries
                if (waiting := f"Waiting for the pipeline: {error}") != self._waiting:
                    log.warning(waiting, exc_info=not isinstance(error, Refusal | Outage))
                self._start_afresh(waiting)
                await asyncio.sleep(RETRY_SECONDS)

    async def _follow(self, stop: asyncio.Event) -> None:
        feed, tidied_at = await asyncio.to_thread(Feed, self._settings, ROLES), 0
        try:
            while not stop.is_set():
                self._board.read(await asyncio.to_thread(feed.poll, 0.1))
                if feed.caught_up and (now := now_ms()) > tidied_at + TIDY_EVERY:
                    self._board.tidy(now)
                    self._waiting, tidied_at = None, now
        finally:
            feed.close()

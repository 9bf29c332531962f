"""`POST /predict`. Requests that come together are predicted together, and none waits for more."""

import asyncio
from functools import partial

from aiohttp import web
from pydantic_core import from_json, to_json

from pipeline.clock import now_ms
from pipeline.kafka.clients import Raw
from pipeline.limits import MAX_RECORD_BYTES
from pipeline.settings import Settings
from pipeline.web.guard import Guard
from pipeline.web.serve.scorer import Outcome, Scorer
from pipeline.web.site import json_response

MOST_EVENTS, MOST_EXPLAINED = 10_000, 20  # in one request
MOST_COLUMNS = 1000  # of one explanation


class Server:
    def __init__(self, settings: Settings, score: Scorer) -> None:
        self._score, self._waiting = score, list[tuple[Raw, asyncio.Future[Outcome]]]()
        mapping = settings.mapping.features
        self._needs_headers = (
            any(p.startswith("$header") for p in mapping.places) if mapping else False
        )
        self._guard = Guard(settings.web.secret())

    def app(self) -> web.Server:
        """With one route it needs no router, which would take a sixth of a request's time."""
        loop = asyncio.get_running_loop()
        requests = partial(web.BaseRequest, loop=loop, client_max_size=MAX_RECORD_BYTES)
        guarded = partial(self._guard.check, handler=self._route)
        return web.Server(guarded, request_factory=requests, access_log=None)

    async def _route(self, request: web.BaseRequest) -> web.Response:
        if request.path in ("/healthz", "/readyz"):
            return web.Response(text="running\n")
        if (request.method, request.path) != ("POST", "/predict"):
            return _reply({"error": "the one route is POST /predict"}, 404)
        if request.headers.get("Expect", "").lower() == "100-continue":  # as curl does
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await request.read()
        is_list = body.lstrip()[:1] == b"["
        try:
            explain = _explain(request)
            events = self._events(
                request, body, is_list, MOST_EXPLAINED if explain else MOST_EVENTS
            )
        except ValueError as error:
            return _reply({"error": str(error)}, 400)
        outcomes = (
            self._score(events, explain) if is_list or explain else [await self._join(*events)]
        )
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, str):
                return _reply({"error": f"event {index}: " * is_list + outcome}, 400)
        return _reply(outcomes if is_list else outcomes[0])

    def _events(self, request: web.BaseRequest, body: bytes, is_list: bool, most: int) -> list[Raw]:
        """Each as if it were a record that Kafka has just taken."""
        try:
            values = from_json(body) if is_list else [body]
        except ValueError as error:
            raise ValueError(f"not JSON: {error}") from None
        if len(values) > most:
            raise ValueError(f"this request may have {most:,} events, and has {len(values):,}")
        key = (
            request.query["key"].encode()
            if request.query_string and "key" in request.query
            else None
        )
        headers = [(n.decode("latin-1"), v) for n, v in request.raw_headers if self._needs_headers]
        now = now_ms()
        return [Raw(0, 0, now, key, to_json(v) if is_list else v, headers) for v in values]

    def _join(self, event: Raw) -> asyncio.Future[Outcome]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer)
        self._waiting.append((event, future := loop.create_future()))
        return future

    def _answer(self) -> None:
        waiting, self._waiting = [each for each in self._waiting if not each[1].done()], []
        try:
            outcomes = self._score([event for event, _ in waiting])
        except Exception as error:  # or its requests would wait for ever
            for _, future in waiting:
                future.set_exception(error)
        else:
            for (_, future), outcome in zip(waiting, outcomes, strict=True):
                future.set_result(outcome)


def _explain(request: web.BaseRequest) -> int:
    count = (request.query.get("explain", "0") or "3") if request.query_string else "0"
    if not (count.isdecimal() and len(count) < 9 and int(count) <= MOST_COLUMNS):
        raise ValueError(f"explain is how many columns to name, up to {MOST_COLUMNS:,}")
    return int(count)


def _reply(value: object, status: int = 200) -> web.Response:
    return json_response(value, status, {"X-Content-Type-Options": "nosniff"})

"""Serves a page from a thread of its own, so that it answers whatever the worker is doing."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aiohttp import web
from pydantic_core import to_json

from pipeline.settings import Web
from pipeline.web.address import url_of
from pipeline.web.guard import Guard

SHARED = Path(__file__).with_name("static")
MAX_REQUEST_BYTES = 64 * 1024


def guarded(settings: Web, most_bytes: int = MAX_REQUEST_BYTES) -> web.Application:
    app = web.Application(client_max_size=most_bytes)
    Guard(settings.secret()).protect(app)
    return app


def application(settings: Web, static: Path) -> web.Application:
    """A guarded site whose page is the folder's `index.html`."""

    async def page(request: web.Request) -> web.FileResponse:
        return web.FileResponse(static / "index.html")

    app = guarded(settings)
    app.add_routes([web.get("/", page), web.static("/static", static)])
    app.router.add_static("/shared", SHARED)
    return app


def json_response(value: Any, status: int = 200) -> web.Response:
    body = to_json(value, inf_nan_mode="null")
    return web.Response(body=body, status=status, content_type="application/json")


@contextmanager
def serving(app: web.Application, listener: socket.socket) -> Iterator[str]:
    """Yields the site's address."""
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)

    async def start() -> None:
        await runner.setup()
        await web.SockSite(runner, listener).start()

    thread = threading.Thread(target=loop.run_forever, name="web", daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield url_of(listener)
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

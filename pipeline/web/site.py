"""Serves a page from a thread of its own, so that it answers whatever the worker is doing."""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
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


def application(settings: Web, static: Path) -> web.Application:
    """A guarded site whose page is the folder's `index.html`."""

    async def page(request: web.Request) -> web.FileResponse:
        return web.FileResponse(static / "index.html")

    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    Guard(settings.secret()).protect(app)
    app.add_routes([web.get("/", page), web.static("/static", static)])
    app.router.add_static("/shared", SHARED)
    return app


def json_response(
    value: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    body = to_json(value, inf_nan_mode="null")
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


@contextmanager
def serving(
    app: web.Application | Callable[[], web.Server], listener: socket.socket
) -> Iterator[str]:
    """Yields the site's address. `app` may be a function that makes a server with no router."""
    loop = asyncio.new_event_loop()

    async def start() -> web.BaseRunner:
        runner: web.BaseRunner = (
            web.AppRunner(app, access_log=None, shutdown_timeout=2)
            if isinstance(app, web.Application)
            else web.ServerRunner(app(), shutdown_timeout=2)
        )
        await runner.setup()
        await web.SockSite(runner, listener).start()
        return runner

    thread = threading.Thread(target=loop.run_forever, name="web", daemon=True)
    thread.start()
    runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield url_of(listener)
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

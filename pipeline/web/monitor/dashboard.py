"""A worker's web port: the dashboard, Prometheus's figures and the health probes."""

from pathlib import Path

from aiohttp import web

from pipeline.runtime.reporter import Reporter
from pipeline.runtime.timeline import SPANS
from pipeline.settings import Settings
from pipeline.web.monitor.health import health
from pipeline.web.monitor.prometheus import Exposition
from pipeline.web.monitor.watch import Watch
from pipeline.web.site import application, json_response

ROWS_SHOWN = 12  # of classes, and of streams
TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def dashboard(settings: Settings, reporter: Reporter, desk: str | None = None) -> web.Application:
    """`desk` is the address of a desk to link to."""
    watch = Watch(settings)

    async def figures(request: web.Request) -> web.Response:
        if view := await watch.view():
            wanted, span = request.query.get("stream", "").casefold(), request.query.get("span")
            streams = [own for own in view["streams"] if wanted in (own["name"] or "").casefold()]
            view = view | {"classes": view["classes"][:ROWS_SHOWN], "streams": streams[:ROWS_SHOWN]}
            if watch.past:
                names = [own["name"] for own in view["streams"]] * (view["models"]["count"] > 1)
                view["past"] = watch.past.curves(
                    span if span in SPANS else "hour", view["time"], names
                )
        state = {"state": health(reporter).state, "guarded": bool(settings.web.secret())}
        return json_response({"view": view, "error": watch.error, "desk": desk} | state)

    async def metrics(request: web.Request) -> web.Response:
        text = Exposition(settings.name, reporter, await watch.view(), watch.error).text()
        return web.Response(body=text, headers={"Content-Type": TEXT_FORMAT})

    async def probe(request: web.Request) -> web.Response:
        state, healthy, ready = health(reporter)
        passed = ready if request.path == "/readyz" else healthy
        return web.Response(text=f"{state}\n", status=200 if passed else 503)

    app = application(settings.web, Path(__file__).with_name("static"))
    routes = {"/api/view": figures, "/metrics": metrics, "/healthz": probe, "/readyz": probe}
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    app.on_cleanup.append(watch.close)
    return app

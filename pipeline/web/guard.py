"""Who may use a page: the token, and the refusal of requests that other sites make."""

import hmac
from collections.abc import Awaitable, Callable
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from pipeline.settings import is_loopback

SIGN_IN = Path(__file__).with_name("sign_in.html")
PUBLIC = ("/healthz", "/readyz", "/shared/style.css", "/shared/icon.svg")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """Without a token, a site answers only to loopback names; with one, only to who has it."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._cookie = hmac.new(token.encode(), b"weakstream session", "sha256").hexdigest()

    def protect(self, app: web.Application) -> None:
        @web.middleware
        async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await self.check(request, handler)

        app.middlewares.append(middleware)
        app.on_response_prepare.append(_add_headers)

    async def check[R: web.BaseRequest](
        self, request: R, handler: Callable[[R], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        is_write = request.method not in ("GET", "HEAD")
        if is_write and _is_cross_site(request):
            raise web.HTTPForbidden(text="Another site's page may not post here.")
        if request.path in PUBLIC:
            return await handler(request)
        if not self._token:
            # Another site can point its own name at 127.0.0.1, but cannot hide that name.
            if not _is_local(request.host):
                raise web.HTTPForbidden(text="Use localhost, or set web.token for other names.")
        elif is_write and request.path == "/":
            return self._sign_in(request, str((await request.post()).get("token", "")).strip())
        elif is_write and request.path == "/sign-out":
            response = web.json_response({})
            response.del_cookie(self._cookie_name(request))
            return response
        elif not self._knows(request):
            return _sign_in_page("") if request.path == "/" else _unauthorized()
        return await handler(request)

    def _knows(self, request: web.BaseRequest) -> bool:
        if _same(request.headers.get("Authorization", ""), f"Bearer {self._token}"):
            return True
        return _same(request.cookies.get(self._cookie_name(request), ""), self._cookie)

    def _cookie_name(self, request: web.BaseRequest) -> str:
        """Browsers share a host's cookies among its ports and paths, so each site has its own."""
        site = request.host.encode(errors="replace")
        return f"weakstream-{hmac.new(self._token.encode(), site, 'sha256').hexdigest()[:12]}"

    def _sign_in(self, request: web.BaseRequest, token: str) -> web.Response:
        if not _same(token, self._token):
            return _sign_in_page("That is not the token.")
        response = web.Response(status=303, headers={"Location": "./"})
        response.set_cookie(self._cookie_name(request), self._cookie, httponly=True, samesite="Lax")
        return response


def _is_cross_site(request: web.BaseRequest) -> bool:
    """Browsers send at least one of these headers with a POST; other clients send neither."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host


@lru_cache(maxsize=64)
def _is_local(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _sign_in_page(error: str) -> web.Response:
    page = SIGN_IN.read_text(encoding="utf-8").replace("<!-- error -->", error)
    return web.Response(status=401, text=page, content_type="text/html")


def _unauthorized() -> web.Response:
    text = "Reload the page to sign in, or send the header Authorization: Bearer TOKEN."
    return web.Response(status=401, text=text, headers={"WWW-Authenticate": "Bearer"})


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)

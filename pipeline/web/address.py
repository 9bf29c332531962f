"""Opens a page's port. It imports little, so that a taken port is reported at once."""

import ipaddress
import socket

from pipeline.errors import Refusal
from pipeline.settings import Web


def token_of(web: Web) -> str:
    return web.token.get_secret_value().strip() if web.token else ""


def is_loopback(host: str) -> bool:
    """
    >>> [is_loopback(host) for host in ("localhost", "::1", "0.0.0.0", "localhost.example")]
    [True, True, False, False]
    """
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(web: Web, setting: str) -> socket.socket:
    """`setting` names the port's field. Port 0 means any."""
    if not is_loopback(web.host) and not token_of(web):
        raise Refusal(
            f"web.host is {web.host!r}, which other machines may reach: "
            "set web.token, or WEAKSTREAM_WEB__TOKEN, too"
        )
    port, family = getattr(web, setting), socket.AF_INET6 if ":" in web.host else socket.AF_INET
    try:
        return socket.create_server((web.host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).split(" (while")[0]
        raise Refusal(
            f"cannot serve on {web.host}:{port}: {cause}; choose another web.{setting}, "
            f"or any free one with WEAKSTREAM_WEB__{setting.upper()}=0"
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"

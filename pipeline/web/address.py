"""Opens a page's port. It imports little, so that a taken port is reported at once."""

import socket

from pipeline.errors import Refusal
from pipeline.settings import Web


def listen(web: Web, setting: str) -> socket.socket:
    """`setting` names the port's field. Port 0 means any."""
    web.refuse_if_exposed()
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

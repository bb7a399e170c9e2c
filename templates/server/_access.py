"""Keeps out foreign pages, and WebSockets that nobody asked for."""

from collections.abc import Iterable

from starlette.requests import HTTPConnection

from .._errors import show

_DEFAULT_PORTS = {"http": 80, "https": 443}


class SocketPolicy:
    """Decides on a handshake, which neither CORS nor HTTP middleware ever sees."""

    def __init__(self, enabled: bool, origins: Iterable[str] | None) -> None:
        listed = [origins] if isinstance(origins, str) else origins or ()
        self._enabled = enabled
        self._origins = frozenset(map(_normal, listed))

    def objection(self, socket: HTTPConnection) -> str | None:
        """Say why the handshake must be refused, if it must."""
        if not self._enabled:
            return "if your authentication covers WebSockets, pass websocket=True"
        origin = foreign_origin(socket)
        if origin and self._origins.isdisjoint(("*", _normal(origin))):
            return f"the origin {show(origin)} is foreign; to allow it, pass origins="
        return None


def foreign_origin(connection: HTTPConnection) -> str | None:
    """Return the origin of the page that sent a request, unless it is the server's.

    No page can set these headers without the leave of CORS, so they can be believed.
    """
    headers = connection.headers
    origin = headers.get("origin")
    if origin is None or headers.get("sec-fetch-site") == "same-origin":
        return None
    # Behind a proxy that ends TLS, a request to https arrives as http.
    is_secure = connection.scope.get("scheme") in ("https", "wss")
    schemes = ["https"] if is_secure else ["https", "http"]
    hosts = headers.get("host"), headers.get("x-forwarded-host", "").partition(",")[0]
    own = {_normal(f"{s}://{host}") for s in schemes for host in hosts if host}
    return None if _normal(origin) in own else origin


def _normal(origin: str) -> str:
    """Spell an origin as a browser does: in lower case, with no default port."""
    origin = origin.strip().lower().removesuffix("/")
    scheme = origin.partition(":")[0]
    return origin.removesuffix(f":{_DEFAULT_PORTS.get(scheme, '')}")

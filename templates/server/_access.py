"""Keeps out foreign pages, and WebSockets that would get past the host's guards."""

from collections.abc import Iterable

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection

from .._errors import show
from ._middleware import HostMiddleware

_DEFAULT_PORTS = {"http": 80, "https": 443}


class SocketPolicy:
    """Decides on a handshake, which neither CORS nor HTTP middleware ever sees."""

    def __init__(self, enabled: bool | None, origins: Iterable[str] | None) -> None:
        listed = [origins] if isinstance(origins, str) else origins
        self._enabled = enabled
        self._origins = None if listed is None else frozenset(map(_normal, listed))

    def objection(self, socket: HTTPConnection) -> str | None:
        """Say why the handshake must be refused, if it must."""
        if self._enabled is False:
            return "the app was made with websocket=False"
        host = HostMiddleware(socket.scope)
        if not self._enabled and (guard := host.http_only()):
            return (
                f"{guard} may guard only HTTP; "
                "if a WebSocket needs no more guarding, pass websocket=True"
            )
        origin = foreign_origin(socket)
        if origin and not self._allows(origin, socket, host.cors()):
            return f"the origin {show(origin)} is foreign; to allow it, pass origins="
        return None

    def _allows(
        self, origin: str, socket: HTTPConnection, cors: CORSMiddleware | None
    ) -> bool:
        if self._origins is not None:
            return not self._origins.isdisjoint(("*", _normal(origin)))
        if cors is None or not cors.is_allowed_origin(origin):
            return False
        # CORS may let in every page but not the user's cookies, which a handshake has.
        return (
            not cors.allow_all_origins
            or "Access-Control-Allow-Credentials" in cors.simple_headers
            or not ("cookie" in socket.headers or "authorization" in socket.headers)
        )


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

"""Tells a foreign page from the server's own."""

from starlette.requests import HTTPConnection

_DEFAULT_PORTS = {"http": 80, "https": 443}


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
    own = {normal_origin(f"{s}://{host}") for s in schemes for host in hosts if host}
    return None if normal_origin(origin) in own else origin


def normal_origin(origin: str) -> str:
    """Spell an origin as a browser does: in lower case, with no default port."""
    origin = origin.strip().lower().removesuffix("/")
    scheme = origin.partition(":")[0]
    return origin.removesuffix(f":{_DEFAULT_PORTS.get(scheme, '')}")

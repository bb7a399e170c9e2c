"""Chooses a response's binding by the request's Accept header."""

import re
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Scope

from .._bindings import WRITERS
from .._wire.bindings import PROTOBUF, SSE, SSE_BINDING, Binding

_QUALITY = re.compile(r";\s*q=([01](\.\d*)?)\s*(;|$)")
_BINARY = WRITERS.get(PROTOBUF)


def negotiate(
    scope: Scope, headers: Iterable[tuple[bytes, bytes]]
) -> tuple[Binding, list[tuple[bytes, bytes]]]:
    """Return the binding, and the response's headers. A wildcard never gets protobuf."""
    # Middleware adds to the list that it is sent, so each response needs its own.
    response = MutableHeaders(raw=[*headers])
    if _BINARY is None:
        return SSE_BINDING, response.raw
    response.add_vary_header("Accept")
    accepted = ",".join(Headers(scope=scope).getlist("accept")).lower().split(",")
    qualities = {item.partition(";")[0].strip(): _quality(item) for item in accepted}
    quality = qualities.get(PROTOBUF, 0)
    if not quality or quality < qualities.get(SSE, 0):
        return SSE_BINDING, response.raw
    response["content-type"] = PROTOBUF
    # Gzip middleware spares only SSE, and may hold any other stream back to its end.
    response["content-encoding"] = "identity"
    return _BINARY, response.raw


def _quality(item: str) -> float:
    return float(found[1]) if (found := _QUALITY.search(item)) else 1

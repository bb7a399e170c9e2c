"""The request that goes to a live agent: `--input`, or a plain one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from uuid import uuid4

from ..._problems import failure
from ..package import Package

if TYPE_CHECKING:
    from ..package import agui

_PROMPT = "Say hello in one sentence."
_STANDARD_FIELDS = {
    *("threadId", "runId", "parentRunId", "protocolVersion", "forwardedProps"),
    *("messages", "state", "tools", "context", "resume"),
}


def request_data(
    package: Package, request: agui.RunAgentInput | None
) -> dict[str, Any]:
    # Servers on 0.x require even the empty fields.
    empty: dict[str, Any] = {
        "state": {},
        "tools": [],
        "context": [],
        "forwardedProps": {},
    }
    if request is not None:
        return {**empty, **package.to_wire(request)}
    return {
        "threadId": str(uuid4()),
        "runId": str(uuid4()),
        "protocolVersion": package.version,
        "messages": [{"id": str(uuid4()), "role": "user", "content": _PROMPT}],
        **empty,
    }


def decode_plain_request(package: Package, data: dict[str, Any]) -> agui.RunAgentInput:
    try:
        return package.decode_input(data)
    except package.AguiError as error:
        problem = f"a plain request does not fit it: {error}"
        raise failure("--schema", problem, "give a request with --input") from None


def fork_fields(package: Package, request: agui.RunAgentInput | None) -> dict[str, Any]:
    """Return a fork's own fields of `--input`. Refuse if a required one is not given."""
    data = request_data(package, request)
    if request is None:
        decode_plain_request(package, data)
    return {key: data[key] for key in data if key not in _STANDARD_FIELDS}

"""The request that goes to a live agent: `--input`, or a plain one."""

from typing import Any
from uuid import uuid4

from ..._problems import failure
from ..package import Bindings

_PROMPT = "Say hello in one sentence."
_STANDARD_FIELDS = {
    *("threadId", "runId", "parentRunId", "protocolVersion", "forwardedProps"),
    *("messages", "state", "tools", "context", "resume"),
}


def request_data(bindings: Bindings) -> dict[str, Any]:
    # Servers on 0.x require even the empty fields.
    empty: dict[str, Any] = {
        "state": {},
        "tools": [],
        "context": [],
        "forwardedProps": {},
    }
    if bindings.request is not None:
        return {**empty, **bindings.agui.to_wire(bindings.request)}
    return {
        "threadId": str(uuid4()),
        "runId": str(uuid4()),
        "protocolVersion": bindings.agui.PROTOCOL_VERSION,
        "messages": [{"id": str(uuid4()), "role": "user", "content": _PROMPT}],
        **empty,
    }


def decode_plain_request(bindings: Bindings, data: dict[str, Any]) -> Any:
    try:
        return bindings.agui.decode_input(data)
    except bindings.agui.AguiError as error:
        problem = f"a plain request does not fit it: {error}"
        raise failure("--schema", problem, "give a request with --input") from None


def fork_fields(bindings: Bindings) -> dict[str, Any]:
    """Return a fork's own fields of `--input`. Refuse if a required one is not given."""
    data = request_data(bindings)
    if bindings.request is None:
        decode_plain_request(bindings, data)
    return {key: data[key] for key in data if key not in _STANDARD_FIELDS}

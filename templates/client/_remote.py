"""An agent that is another endpoint."""

import re
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator, Mapping
from contextlib import aclosing
from typing import Any

from .._consumer import Consumer
from .._errors import (
    DecodeError,
    ProtocolWarning,
    TruncatedStreamError,
    WarningHandler,
    WarningLog,
    show,
)
from .._framing import SSE, Framer
from .._json import dump_json, load_json
from .._limits import DEFAULT_LIMITS, Limits
from .._versions import Translator
from .._wire.forwarding import UpstreamRefused, event_from, whole_request
from ..models import PROTOCOL_VERSION, Event, EventType, RunAgentInput
from . import _http, _websocket
from ._errors import HTTPStatusError
from ._exchange import Exchange
from ._route import Route

_KNOWN_TYPES: set[str] = {kind.value for kind in EventType}
_REFUSAL_CODE = re.compile(r"http_([45][0-9][0-9])")


class UpstreamStatusError(HTTPStatusError, UpstreamRefused):
    """A refusal that a server restates for its own caller."""


def remote_agent(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    timeout: float | None = 300.0,
    http_client: Any = None,
    on_warning: WarningHandler | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Callable[[RunAgentInput], AsyncGenerator[Event, None]]:
    """Return an agent that forwards each request to `url`, and yields what comes back.

    The arguments are those of `AsyncClient`.
    """
    warn, sent_headers = on_warning or WarningLog(), dict(headers or {})

    async def agent(request: RunAgentInput) -> AsyncGenerator[Event, None]:
        wire = whole_request(request, limits)
        wire["messages"] = [m for m in wire["messages"] if m.get("role") != "activity"]
        reader = _ForwardingReader(len(wire["messages"]), warn, limits)
        exchange = Exchange(
            url, sent_headers, timeout, limits, request.run_id, dump_json(wire), reader
        )
        if exchange.is_websocket:
            events = _websocket.async_events(exchange)
        else:
            events = _http.async_events(exchange, http_client)
        try:
            async with aclosing(events):
                async for event in events:
                    if reader.run.run_id is None and event.type == "RUN_ERROR":
                        _raise_if_refusal(event, Route(url, sent_headers))
                    yield event
        except HTTPStatusError as error:
            if error.status < 400:
                raise
            raise UpstreamStatusError(
                error.status, error.body, retry_after=error.retry_after
            ) from None

    return agent


def _raise_if_refusal(event: Any, route: Route) -> None:
    """Over WebSocket or after a keep-alive, our server refuses with a RUN_ERROR."""
    if status := _REFUSAL_CODE.fullmatch(event.code or ""):
        body = dump_json({"detail": route.redact(event.message)})
        raise HTTPStatusError(int(status[1]), body.decode())


class _ForwardingReader(Consumer):
    """Decodes events, and neither checks their order nor applies them to a thread."""

    def __init__(self, known_ids: int, warn: WarningHandler, limits: Limits) -> None:
        super().__init__(on_warning=warn, limits=limits)
        self._known_ids = known_ids
        self._warn = warn
        self._translator = Translator(warn)

    async def astream(
        self, chunks: AsyncIterable[bytes], content_type: str = SSE
    ) -> AsyncGenerator[Event, None]:
        framer = Framer(self._writable.limits.max_frame_bytes)
        async for chunk in chunks:
            for frame in framer.feed(chunk):
                for event in self._events_of(frame):
                    yield event
        try:
            for event in self._events_of(framer.finish()):
                yield event
        except DecodeError as error:
            raise TruncatedStreamError("the stream ended within an event") from error
        self.close()

    async def areceive(
        self, frames: AsyncIterable[object]
    ) -> AsyncGenerator[Event, None]:
        async for frame in frames:
            for event in self._events_of(frame):
                yield event
        self.close()

    def close(self) -> None:
        if self.run.status in ("idle", "running"):
            raise TruncatedStreamError("expected the run to end, but the stream ended")

    def _events_of(self, frame: Any) -> Iterator[Event]:
        text = frame.decode(errors="replace") if isinstance(frame, bytes) else frame
        if text.strip() in ("", "[DONE]"):
            return
        wire = load_json(text, self._writable.limits)
        self._translator.translate_event(wire)
        kind = wire.get("type") if type(wire) is dict else None
        if type(wire) is dict and kind == "RUN_STARTED":
            wire.setdefault("protocolVersion", PROTOCOL_VERSION)
        if "RAW" not in _KNOWN_TYPES and type(kind) is str and kind not in _KNOWN_TYPES:
            self._drop(kind, "this schema has no RAW event to carry it")
            return
        event: Any = event_from(wire)
        if event.type == "RUN_STARTED":
            self.run.status, self.run.run_id = "running", event.run_id
            self._translator.start_run(event.thread_id, event.run_id, self._known_ids)
        elif event.type in ("RUN_FINISHED", "RUN_ERROR"):
            self.run.status = "failed" if event.type == "RUN_ERROR" else "succeeded"
        elif event.type != kind and self.run.status != "running":
            self._drop(kind, "outside a run")
            return
        yield event

    def _drop(self, kind: object, reason: str) -> None:
        problem = f"dropped {show(kind)}: it is unknown, and {reason}"
        self._warn(ProtocolWarning("unknown-event", problem))

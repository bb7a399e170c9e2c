"""Reads what a peer of another version sends: a newer one, or AG-UI 0.x.

The retired shapes of 0.x are translated before decoding, in place in the JSON data.
"""

import json
import re
from collections.abc import Iterator
from hashlib import sha256
from itertools import compress
from typing import cast

from . import _schema as schema
from ._errors import ProtocolWarning, WarningHandler, WarningLog, show
from ._json import Json, JsonObject
from ._limits import DEFAULT_LIMITS, Limits
from ._second_pass import load, read
from ._shapes import MOST_FINDINGS
from .models import PROTOCOL_VERSION, RunAgentInput

_MEDIA_TYPES = ("image", "audio", "video", "document")

# Where 0.x wrote null for an absent field. "*" is every item of an array.
_NULLS_OF_ANY_EVENT = ("rawEvent", "subagentRunId")
_NULLS_OF_INPUT = ("state", "forwardedProps", "tools/*/parameters", "resume/*/payload")
_NULLS_BY_TYPE = {
    "RUN_STARTED": ("parentRunId", "input"),
    "RUN_FINISHED": (
        "result",
        "outcome",
        "outcome/pendingToolCallIds",
        "usage/*/provider",
        "usage/*/reasoningTokens",
        "usage/*/cachedInputTokens",
        "usage/*/cacheWriteInputTokens",
    ),
    "RUN_ERROR": ("usage",),
    "SUBAGENT_FINISHED": ("result",),
    "TOOL_CALL_START": ("parentMessageId",),
    "TOOL_CALL_CHUNK": ("parentMessageId",),
    "TOOL_CALL_RESULT": ("role",),
}

# Each THINKING event: its successor, and the opener whose id it shares.
_THINKING = {
    "THINKING_START": ("REASONING_START", "THINKING_START"),
    "THINKING_END": ("REASONING_END", "THINKING_START"),
    **{
        f"THINKING_TEXT_MESSAGE_{part}": (
            f"REASONING_MESSAGE_{part}",
            "THINKING_TEXT_MESSAGE_START",
        )
        for part in ("START", "CONTENT", "END")
    },
}


def decode_input(
    data: object,
    *,
    on_warning: WarningHandler | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> RunAgentInput:
    """Decode a request tolerantly: translate retired shapes, and remove unknown ones.

    Raises:
        DecodeError: The request is malformed.
        LimitError: The request is too large, or nested too deeply.
    """
    warn = on_warning or WarningLog()
    parsed = load(data, limits)
    translate = Translator(warn).translate_input
    request = read(schema.RunAgentInput, parsed, "input", warn, translate)
    if request is None:
        # A required field is of an unknown kind: a strict reading says which.
        request = read(schema.RunAgentInput, parsed, "input")
    check_version(getattr(request, "protocol_version", None), warn)
    return cast(RunAgentInput, request)


class Translator:
    """Translates the events of one stream, and warns once a run of each shape."""

    def __init__(self, warn: WarningHandler) -> None:
        self._warn = warn
        self._warned: set[str] = set()
        self._open_ids: dict[str, str] = {}
        self._seed = b""
        self._minted = 0

    def start_run(self, *identity: object) -> None:
        """Begin a run. Minted ids follow from `identity`, so a replay repeats them."""
        self._warned.clear()
        self._seed = json.dumps(identity).encode()

    def translate_event(self, event: Json) -> None:
        if type(event) is not dict or type(kind := event.get("type")) is not str:
            return
        self._drop_nulls(event, _NULLS_OF_ANY_EVENT + _NULLS_BY_TYPE.get(kind, ()), "")
        if kind in _THINKING:
            self._translate_thinking(event, kind)
        elif kind == "MESSAGES_SNAPSHOT":
            self.translate_messages(event.get("messages"), "/messages")
        elif kind == "RUN_STARTED":
            self._translate_request(event.get("input"), "/input")

    def translate_input(self, request: Json) -> None:
        """Translate a request, in which a server takes more nulls than a client would."""
        self._translate_request(request, "")
        self._drop_nulls(request, ("parentRunId",), "")
        messages = request.get("messages") if type(request) is dict else None
        for index, message in _tagged(messages, "role"):
            if message["role"] == "assistant":
                self._drop_nulls(message, ("content",), f"/messages/{index}")

    def _translate_request(self, request: Json, path: str) -> None:
        if type(request) is dict:
            self._drop_nulls(request, _NULLS_OF_INPUT, path)
            self.translate_messages(request.get("messages"), f"{path}/messages")

    def translate_messages(self, messages: Json, path: str = "") -> None:
        for index, message in _tagged(messages, "role"):
            if type(parts := message.get("content")) is list:
                self._translate_parts(parts, f"{path}/{index}/content")

    def _translate_thinking(self, event: JsonObject, kind: str) -> None:
        successor, opener = _THINKING[kind]
        self._warn_once(kind, f"{kind} is retired; read as {successor}", "/type")
        if kind == opener or opener not in self._open_ids:
            self._minted += 1
            digest = sha256(b"%b%d" % (self._seed, self._minted)).hexdigest()
            self._open_ids[opener] = f"reasoning-{digest[:24]}"
        event.update(type=successor, messageId=self._open_ids[opener])
        if kind.endswith("_END"):
            del self._open_ids[opener]
        elif kind == "THINKING_TEXT_MESSAGE_START":
            event["role"] = "reasoning"
        elif kind == opener and (title := event.pop("title", None)) is not None:
            message = f"{successor} has no title; dropped {show(title)}"
            self._warn(ProtocolWarning("retired-shape", message, "/title"))

    def _translate_parts(self, parts: list[Json], path: str) -> None:
        modern: set[tuple[Json, ...]] = set()
        has_binary = False
        for index, tagged in _tagged(parts, "type"):
            has_binary |= tagged["type"] == "binary"
            if tagged["type"] in _MEDIA_TYPES:
                self._drop_nulls(tagged, ("metadata",), f"{path}/{index}")
                identity = _identity(tagged)
                modern.update({identity, (*identity[:-1], None)})
        if not has_binary:
            return
        kept: list[Json] = []
        for index, part in enumerate(parts):
            if type(part) is dict and part.get("type") == "binary":
                message = "binary parts are retired; read as media parts"
                self._warn_once("binary", message, f"{path}/{index}")
                # A part with only an id has no successor. Decoding drops it, and warns.
                part = _media_part(part) or part
                if _identity(part) in modern:
                    continue
            kept.append(part)
        parts[:] = kept

    def _drop_nulls(self, data: Json, places: tuple[str, ...], path: str) -> None:
        for place in places:
            key, _, rest = place.partition("/")
            if key == "*" and type(data) is list:
                for index, item in compress(enumerate(data), data):  # Those not empty.
                    if type(item) is dict and rest in item:
                        self._drop_nulls(item, (rest,), f"{path}/{index}")
            elif type(data) is not dict or key not in data:
                continue
            elif rest:
                self._drop_nulls(data[key], (rest,), f"{path}/{key}")
            elif data[key] is None:
                del data[key]
                message = f"{path}/{key}: null is retired here; read as absent"
                self._warn_once(key, message, f"{path}/{key}")

    def _warn_once(self, subject: str, message: str, path: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            self._warn(ProtocolWarning("retired-shape", message, path))


def _tagged(items: Json, tag: str) -> Iterator[tuple[int, JsonObject]]:
    """Yield an array's objects that have a tag, as far as decoding will read.

    Each other item is a fault, and decoding gives up after so many.
    """
    faults = 0
    for index, item in enumerate(items if type(items) is list else ()):
        if type(item) is dict and tag in item:
            yield index, item
        elif (faults := faults + 1) == MOST_FINDINGS:
            return


def _media_part(binary: JsonObject) -> JsonObject | None:
    mime_type = binary.get("mimeType")
    source = "data" if binary.get("data") else "url"
    if type(mime_type) is not str or not binary.get(source):
        return None
    kind = next((t for t in _MEDIA_TYPES if mime_type.startswith(f"{t}/")), "document")
    part: JsonObject = {
        "type": kind,
        "source": {"type": source, "value": binary[source], "mimeType": mime_type},
    }
    if binary.get("filename"):
        part["metadata"] = {"filename": binary["filename"]}
    return part


def _identity(part: JsonObject) -> tuple[Json, ...]:
    """Return what makes two media parts the same attachment; the file name is last."""
    source = [_text(part.get("source"), key) for key in ("type", "value", "mimeType")]
    return part["type"], *source, _text(part.get("metadata"), "filename")


def _text(holder: Json, key: str) -> str | None:
    value = holder.get(key) if type(holder) is dict else None
    return value if type(value) is str else None


def check_version(declared: str | None, warn: WarningHandler) -> None:
    """Warn if a peer is newer, or declares something that cannot be read."""
    if declared is None:
        return
    theirs = _numbers(declared)
    if not theirs:
        code, problem = "unreadable-version", "which is not MAJOR.MINOR"
    elif theirs > _numbers(PROTOCOL_VERSION):
        code, problem = "newer-version", "so what is new in it will be removed"
    else:
        return
    message = (
        f"this package speaks AG-UI {PROTOCOL_VERSION}, and the peer declares"
        f" {show(declared)}, {problem}"
    )
    warn(ProtocolWarning(code, message, "/protocolVersion"))


def _numbers(version: str) -> tuple[int, ...]:
    match = re.fullmatch(r"([0-9]{1,9})\.([0-9]{1,9})", version)
    return tuple(map(int, match.groups())) if match else ()

"""Keeps what a provider needs back with its answer, such as signed reasoning.

It travels in `metadata`, under its own names and in its own form. Only the fields that
are named here return to a model, so a client cannot add any other to a request.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, cast

from .._codec import to_wire
from .._values import member
from ._parts import Data, present

KEY = "chat-completions"
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
BLOCK_FIELDS = ("reasoning_details", "thinking_blocks")
_WHOLE_FIELDS = ("extra_content", "reasoning_opaque")
_MESSAGE_FIELDS = (*REASONING_FIELDS, *BLOCK_FIELDS, *_WHOLE_FIELDS)
_CALL_FIELDS = ("extra_content", "provider_specific_fields")
_BLOCK_TEXTS = ("text", "summary", "thinking")


class ProviderFields:
    """Gathers those fields from the deltas of one message."""

    def __init__(self) -> None:
        self._pieces: defaultdict[str, list[Any]] = defaultdict(list)

    def feed(self, delta: object) -> None:
        for name in _MESSAGE_FIELDS:
            if (value := member(delta, name)) is not None:
                piece = value if type(value) is str else to_wire(value)
                self._pieces[name].append(piece)
        if is_thought(delta):  # Sent back, the mark would make the answer a thought.
            extra = self._pieces["extra_content"]
            del extra[-1]["google"]["thought"]
            if not extra[-1]["google"]:
                extra.pop()

    def fields(self, uses_tools: bool) -> Data:
        """Plain reasoning is wanted only in a turn with calls, and may be refused elsewhere."""
        fields: Data = {}
        for name, pieces in self._pieces.items():
            if name in _WHOLE_FIELDS and pieces:
                fields[name] = pieces[-1]
            elif name in BLOCK_FIELDS:
                if blocks := list(_joined([b for piece in pieces for b in piece])):
                    fields[name] = blocks
            elif uses_tools and pieces and all(type(piece) is str for piece in pieces):
                fields[name] = "".join(pieces)
        if "reasoning_details" in fields:
            fields.pop("reasoning", None)  # It says the same.
        return fields


def call_fields(call: object) -> Data:
    return {n: to_wire(value) for n in _CALL_FIELDS if (value := member(call, n))}


def as_metadata(provider: str | None, **kept: object) -> Data:
    """Return the metadata for a message or a call: none, if there is nothing to keep."""
    kept = {name: value for name, value in kept.items() if value}
    return {KEY: present(provider=provider, **kept)} if kept else {}


def for_message(message: Data, provider: str | None) -> Data:
    """A message with calls may have no events of its own, so a call holds its fields."""
    holders = (*message.get("toolCalls", ()), message)
    kept = (_kept(holder, "message", _MESSAGE_FIELDS, provider) for holder in holders)
    return next((fields for fields in kept if fields), Data())


def for_call(call: Data, provider: str | None) -> Data:
    return _kept(call, "call", _CALL_FIELDS, provider)


def is_custom(call: object) -> bool:
    """Tell whether a call is of a custom tool, which takes free text."""
    return member(call, "metadata", KEY, "custom") is True


def is_thought(delta: object) -> bool:
    """Gemini sends its reasoning as content, with a mark."""
    return member(delta, "extra_content", "google", "thought") is True


def text_of(value: object) -> str:
    """Return the text in a block or a part, or in a list of them."""
    if isinstance(value, str | None):
        return value or ""
    if isinstance(value, list):
        return "".join(map(text_of, cast("list[object]", value)))
    texts = (text_of(member(value, key)) for key in (*_BLOCK_TEXTS, "refusal"))
    return next(filter(None, texts), "")


def _kept(
    holder: Data, part: str, names: tuple[str, ...], provider: str | None
) -> Data:
    if not (kept := member(holder, "metadata", KEY)):
        return {}
    if provider and member(kept, "provider") not in (None, provider):
        return {}
    return present(**{name: member(member(kept, part), name) for name in names})


def _joined(fragments: list[Data]) -> Iterator[Data]:
    """A block of reasoning comes in fragments, and its signature ends it."""
    runs: list[list[Data]] = []
    for fragment in fragments:
        last: Data = runs[-1][-1] if runs else {"signature": True}
        is_same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if not is_same or last.get("signature") or "data" in fragment:
            runs.append([])
        runs[-1].append(fragment)
    for run in runs:
        block = {k: v for fragment in run for k, v in fragment.items() if v is not None}
        for key in (key for key in _BLOCK_TEXTS if isinstance(block.get(key), str)):
            *earlier, last_text = (text_of(fragment.get(key)) for fragment in run)
            text = "".join(earlier)
            is_repeated = block.get("signature") and text == last_text  # By LiteLLM.
            block[key] = text if is_repeated else text + last_text
        yield block

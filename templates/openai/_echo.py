"""Keeps what a provider needs back with its answer, such as signed reasoning.

It travels in `metadata`, under its own names and in its own form. Only the fields that
are named here return to a model, so a client cannot add any other to a request.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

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


class Echo:
    """Gathers those fields from the deltas of one message."""

    def __init__(self) -> None:
        self._pieces: defaultdict[str, list[Any]] = defaultdict(list)

    def feed(self, delta: object) -> None:
        for name in _MESSAGE_FIELDS:
            if (value := member(delta, name)) is not None:
                self._pieces[name].append(
                    value if type(value) is str else to_wire(value)
                )

    def fields(self, has_calls: bool) -> Data:
        """Plain reasoning is wanted only ahead of a call, and may be refused elsewhere."""
        fields: Data = {}
        for name, pieces in self._pieces.items():
            if name in _WHOLE_FIELDS:
                fields[name] = pieces[-1]
            elif name in BLOCK_FIELDS:
                if blocks := list(_joined([b for piece in pieces for b in piece])):
                    fields[name] = blocks
            elif has_calls and all(type(piece) is str for piece in pieces):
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
    return next(filter(None, kept), {})


def for_call(call: Data, provider: str | None) -> Data:
    return _kept(call, "call", _CALL_FIELDS, provider)


def is_custom(call: object) -> bool:
    """Tell whether a call is of a custom tool, which takes free text."""
    return member(call, "metadata", KEY, "custom") is True


def text_of(block: object) -> str:
    texts = (member(block, key) for key in _BLOCK_TEXTS)
    return next((text for text in texts if isinstance(text, str)), "")


def _kept(
    holder: Data, part: str, names: tuple[str, ...], provider: str | None
) -> Data:
    kept = member(holder, "metadata", KEY)
    if provider and member(kept, "provider") not in (None, provider):
        return {}
    return present(**{name: member(member(kept, part), name) for name in names})


def _joined(fragments: list[Data]) -> Iterator[Data]:
    """A block of reasoning comes in fragments, and its signature ends it."""
    runs: list[list[Data]] = []
    for fragment in fragments:
        last = runs[-1][-1] if runs else {"signature": True}
        is_same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if not is_same or last.get("signature") or "data" in fragment:
            runs.append([])
        runs[-1].append(fragment)
    for run in runs:
        block = {k: v for fragment in run for k, v in fragment.items() if v is not None}
        for key in block.keys() & _BLOCK_TEXTS:
            block[key] = "".join(fragment.get(key) or "" for fragment in run)
        yield block

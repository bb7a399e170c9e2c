"""What a client may write into a thread, besides its prompts and the results that it owes."""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from ..._errors import EncodeError
from ..._json import JsonObject, fingerprint
from ..._wire.checks import check_state
from ..._wire.conventions import RefusalCode
from ...models import Message
from ...server._refusals import RunRefused

_T = TypeVar("_T")

_AGENTS_FIELDS = ("encrypted_value", "subagent_run_id")


@dataclass(frozen=True, kw_only=True, slots=True)
class Trust:
    """What a client may write besides its prompts. Any user can forge what it allows."""

    instructions: bool = False
    """System and developer messages. Those that open a request are for that run alone."""

    history: bool = False
    """Assistant, reasoning and activity messages. `replace` then replaces anything."""

    tools: Collection[str] = ()
    """The names of the client's own tools, which it may call and answer at any time."""

    state: Collection[str] | None = None
    """The top-level keys of the state that it may write. None is the whole state."""

    def __post_init__(self) -> None:
        for name in "instructions", "history":
            if not isinstance(value := getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False; got {value!r}")
        _check_names("tools", self.tools)
        if self.state is not None:
            _check_names("state", self.state)


def is_instruction(message: Message) -> bool:
    return message.role in ("system", "developer")


def may_write(trust: Trust, message: Message) -> bool:
    """Judge any message but a result, which depends on its call."""
    if is_instruction(message):
        return trust.instructions
    if message.role == "user" or trust.history:
        return True
    if message.role != "assistant" or message.content or not message.tool_calls:
        return False
    return all(call.function.name in trust.tools for call in message.tool_calls)


def written_message(trust: Trust, sent: Message) -> Message:
    """Return a client's message without the fields in which only an agent speaks.

    Pydantic AI reads a prompt's `encryptedValue` as the application's words, and
    the metadata of a call goes back to the model as its own reasoning.
    """
    if trust.history:
        return sent
    if sent.role != "assistant":
        return _without(sent, *_AGENTS_FIELDS)
    message = _without(sent, *_AGENTS_FIELDS, "name", "metadata")
    message.tool_calls = [
        _without(call, *_AGENTS_FIELDS, "metadata") for call in sent.tool_calls or ()
    ]
    return message


def written_state(trust: Trust, stored: Any, sent: Any) -> Any:
    """Clients send the whole state back, so a key that is not theirs is only ignored."""
    if trust.state is None:
        return sent
    if not (isinstance(stored, dict) and isinstance(sent, dict)):
        return cast(object, stored)
    ours, theirs = cast(JsonObject, stored), cast(JsonObject, sent)
    kept = {key: value for key, value in ours.items() if key not in trust.state}
    return kept | {key: value for key, value in theirs.items() if key in trust.state}


def refuse_if_invalid(state: Any, stored: Any) -> None:
    """An unchanged state passes, or a new type for it would lock every old thread."""
    if state != {} and fingerprint(state) != fingerprint(stored):
        try:
            check_state(state, stored)
        except EncodeError as error:
            message = f"The state is invalid: {error}"
            raise RunRefused(message, code=RefusalCode.INVALID_STATE.value) from None


def _without(sent: _T, *fields: str) -> _T:
    bare = copy.copy(sent)
    for field in fields:
        if getattr(bare, field, None) is not None:
            setattr(bare, field, None)
    return bare


def _check_names(field: str, names: object) -> None:
    is_list = isinstance(names, Collection) and not isinstance(names, str)
    if not (is_list and all(isinstance(n, str) for n in cast(Any, names))):
        raise TypeError(f"{field} must be a list of names; got {names!r}")

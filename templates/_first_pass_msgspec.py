"""The first pass: it gives the exact result quickly, or gives up with `MISMATCHES`.

Whatever it gives up on goes to the second pass, which says what is wrong, or finds it
valid after all.

Here it is msgspec itself. It covers each `ExactModel`, less the fields marked `Unread`.
"""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, cast

import msgspec

from . import _schema as schema
from ._exact_model import ExactModel, Nothing
from ._shapes import Mismatch, Object, Tagged
from .models import Event

_encode = msgspec.json.Encoder().encode


def _exact_classes(shapes: Iterable[object]) -> list[Any]:
    classes = (shape.cls for shape in shapes if isinstance(shape, Object))
    return [cls for cls in classes if _is_exact(cls)]


def _is_exact(cls: Any) -> bool:
    """BaseEvent and BaseMessage are not, nor is a subclass of theirs without a tag."""
    if ExactModel in cls.__bases__:
        return not cls.__subclasses__()
    return cls.__struct_config__.tag is not None


def _by_tag(union: Tagged) -> dict[str, Any]:
    configs = {c: c.__struct_config__ for c in _exact_classes(union.members.values())}
    return {of.tag: cls for cls, of in configs.items() if of.tag_field == union.tag}


def _convert(classes: dict[str, Any], tag: str, data: Any) -> Any:
    # Given the union itself, `convert` would study all its members on every call.
    return msgspec.convert(data, classes[data[tag]])


def _written(decoders: dict[type, Callable[[Any], Any]], instance: object) -> bytes:
    """What comes back equal has the right types, no NaN, and only text as keys."""
    decode, text = decoders[type(instance)], _encode(instance)
    if decode(text) != instance:
        raise Mismatch
    return text


for _shape in vars(schema).values():
    if isinstance(_shape, Tagged):
        _shape.compiled = partial(_convert, _by_tag(_shape), _shape.tag)
    elif _exact_classes([_shape]) and not _shape.cls.__struct_config__.tag:
        # Outside a union, msgspec would not insist on a tag.
        _shape.compiled = partial(msgspec.convert, type=_shape.cls)

_EVENTS = list(_by_tag(schema.Event).values())
_UNION: Any = reduce(lambda a, b: a | b, _EVENTS) if len(_EVENTS) > 1 else Nothing
read_event = cast("Callable[[Any], Event]", msgspec.json.Decoder(_UNION).decode)
"""Reads JSON text that is within the limits."""

_DECODERS = {
    cls: msgspec.json.Decoder(cls).decode
    for cls in _exact_classes(vars(schema).values())
}
write: Callable[[object], bytes] = partial(_written, _DECODERS)
write_event: Callable[[object], bytes] = partial(
    _written, {cls: _DECODERS[cls] for cls in _EVENTS}
)

"""All that depends on the class library: msgspec."""

from collections.abc import Callable
from itertools import repeat
from typing import TYPE_CHECKING, Annotated, Any, Final, TypeAlias, TypeVar

import msgspec

_T = TypeVar("_T")

REFUSALS: tuple[type[Exception], ...] = (
    msgspec.MsgspecError,
    TypeError,
    ValueError,
    RecursionError,
)
"""How the library turns something down. That is never the verdict."""

Absent: TypeAlias = msgspec.UnsetType
ABSENT: Final = msgspec.UNSET
"""What a field holds when it is left out, if None there means null."""

TAGS: Any = {}
"""The default of each tag field, which msgspec leaves out only if it is this object."""


class Model(msgspec.Struct, kw_only=True, omit_defaults=True, rename="camel", gc=False):
    """Base of the generated classes.

    Instances are not tracked by the cycle collector, which makes decoding a tenth
    quicker. JSON has no cycles; do not put an object inside itself.
    """


class ExactModel(Model, forbid_unknown_fields=True):
    """Base of the classes that msgspec itself decodes, accepting only what is valid.

    These annotations tell a type checker what an attribute holds, and tell msgspec
    what the wire may have:

    Omissible[T]  None if absent. The wire may not have null.
    NotNull       Any JSON value but null.
    Tagged[T]     A class whose tag the wire must have, even outside a union.
    Unread[T]     Never read by msgspec. If the wire has it, the second pass reads it.
    """


Nothing = Annotated[str, msgspec.Meta(pattern="(?!)")]

if TYPE_CHECKING:
    Omissible: TypeAlias = _T | None
    NotNull: TypeAlias = Any
    Tagged: TypeAlias = Annotated[_T, ...]
    Unread: TypeAlias = Annotated[_T, ...]
else:
    Omissible = Annotated[_T, "None if absent"]
    NotNull = bool | int | float | str | list | dict

    class Tagged:
        def __class_getitem__(cls, struct):
            tag_field = struct.__struct_config__.tag_field
            fields = [("_", Nothing)]
            return struct | msgspec.defstruct("Nothing", fields, tag_field=tag_field)

    class Unread:
        def __class_getitem__(cls, held):
            return Nothing


def tag(value: _T) -> _T:
    """Declare the attribute for a class's tag, which msgspec reads and writes itself."""
    default: _T = TAGS.setdefault(value, value)
    return msgspec.field(default=default, name="(tag)")


def constant(value: _T, name: str | None = None) -> _T:
    """Declare a default that `omit_defaults` keeps, since the wire requires it."""
    return msgspec.field(default_factory=repeat(value).__next__, name=name)


parse: Callable[[bytes], Any] = msgspec.json.decode


def dump(data: object) -> str:
    """Write data that is known to be JSON."""
    return msgspec.json.encode(data).decode()


def builder(cls: type) -> Callable[..., object]:
    """Return a function that makes an instance from attributes known to be valid."""
    return cls

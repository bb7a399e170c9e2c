"""The base of the classes that msgspec itself decodes, accepting only what is valid.

These annotations tell a type checker what an attribute holds, and tell msgspec what the
wire may have:

Omissible[T]  None if absent. The wire may not have null.
NotNull       Any JSON value but null.
Tagged[T]     A class whose tag the wire must have, even outside a union.
Unread[T]     Never read by msgspec. If the wire has it, the second pass reads it.
"""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeAlias, TypeVar

import msgspec

from ._backend import Model
from ._second_pass import convert_dicts

_T = TypeVar("_T")
_TAG = "(tag)"
_TAGS: dict[Any, Any] = {}

Nothing = Annotated[str, msgspec.Meta(pattern="(?!)")]

if TYPE_CHECKING:
    Omissible: TypeAlias = _T | None
    NotNull: TypeAlias = Any
    Tagged: TypeAlias = Annotated[_T, ...]
    Unread: TypeAlias = Annotated[_T, ...]

    class ExactModel(Model, kw_only=True):
        _nested: ClassVar[tuple[str, ...]]

    def filled(value: _T) -> _T: ...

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

    class filled:
        """Declares a constant that the wire must have, and that a call may leave out."""

        def __init__(self, value):
            self.value = value

    class _Constructor(msgspec.StructMeta):
        """Does for a call what `__post_init__` would do for each decoded object too."""

        def __new__(mcs, name, bases, members, **options):
            constants = {k: v.value for k, v in members.items() if type(v) is filled}
            members = {k: v for k, v in members.items() if k not in constants}
            cls = super().__new__(mcs, name, bases, members, **options)
            cls._constants = {**getattr(cls, "_constants", {}), **constants}
            fields = zip(
                cls.__struct_encode_fields__, cls.__struct_fields__, strict=True
            )
            cls._tag = dict(fields).get(_TAG)
            return cls

        @property
        def __signature__(cls):
            """msgspec knows the constants as required, which they are on the wire."""
            signature = super().__signature__
            parameters = [
                each.replace(default=cls._constants.get(name, each.default))
                for name, each in signature.parameters.items()
            ]
            return signature.replace(parameters=parameters)

        def __call__(cls, /, *arguments, **fields):
            if cls._tag in fields:
                # msgspec leaves a default out only if it is that very object.
                fields[cls._tag] = _TAGS.get(fields[cls._tag], fields[cls._tag])
            if cls._constants:
                fields = cls._constants | fields
            instance = _construct(cls, *arguments, **fields)
            if cls._nested:
                convert_dicts(instance, *cls._nested)
            return instance

    _construct = msgspec.StructMeta.__call__

    class ExactModel(Model, metaclass=_Constructor, forbid_unknown_fields=True):
        _nested = ()
        """The attributes that take objects, and so dicts in wire form too."""


def tag(value: _T) -> _T:
    """Declare the attribute for a class's tag, which msgspec reads and writes itself."""
    default: _T = _TAGS.setdefault(value, value)
    return msgspec.field(default=default, name=_TAG)

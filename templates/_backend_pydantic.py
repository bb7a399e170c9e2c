"""All that depends on the class library, which is here pydantic."""

import inspect
import re
from collections.abc import Callable
from enum import Enum
from functools import lru_cache, partial
from math import isinf
from operator import is_
from typing import TYPE_CHECKING, Any, Final, Literal

from pydantic import VERSION, BaseModel, ConfigDict, Field, model_serializer
from pydantic.fields import FieldInfo
from pydantic_core import core_schema, from_json, to_json

_HAS_EXCLUDE_IF = hasattr(FieldInfo, "exclude_if")  # Since pydantic 2.12.
# Before 2.14, an object of an unbuilt class cannot be dumped where any value may stand.
_DUMPS_UNBUILT = tuple(map(int, VERSION.split(".")[:2])) >= (2, 14)
_is_deferring = True


class Absent(Enum):
    """The type of `ABSENT`."""

    ABSENT = "ABSENT"

    def __bool__(self) -> Literal[False]:
        return False

    def __repr__(self) -> str:
        return "ABSENT"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        """As an ordinary enum, it would be read from the string "ABSENT"."""
        return core_schema.is_instance_schema(cls)


ABSENT: Final = Absent.ABSENT
"""What a field holds when it is left out, if None there means null."""


def _camel_case(attribute: str) -> str:
    first, *rest = attribute.split("_")
    return first + "".join(map(str.capitalize, rest))


# A dump calls one of these for each optional field, so they are not written in Python.
_is_none = partial(is_, None)
_is_absent = partial(is_, ABSENT)


def optional(default: Any = None, **constraints: Any) -> Any:
    """Declare a field that is None when absent, and is then left out of dumps."""
    return _left_out_if(_is_none, default=default, **constraints)


def nullable(**options: Any) -> Any:
    """Declare a field that is None when null, and ABSENT when left out."""
    # A factory, since a default would have to be written in the class's JSON Schema.
    return _left_out_if(_is_absent, default_factory=lambda: ABSENT, **options)


def shown_pattern(stated: str) -> Callable[[dict[str, Any]], None]:
    """Have a field's JSON Schema keep the schema's pattern, as Python's is not valid there."""

    def restore(described: dict[str, Any]) -> None:
        for choice in described.get("anyOf", [described]):
            if "pattern" in choice:
                choice["pattern"] = stated

    return restore


def _left_out_if(test: Callable[[object], bool], **options: Any) -> Any:
    if _HAS_EXCLUDE_IF:
        return Field(exclude_if=test, **options)
    field: Any = Field(**options)
    field.metadata.append(test)
    return field


if TYPE_CHECKING:
    from pydantic import BaseModel as _Base
else:

    class _Described(type(BaseModel)):
        """pydantic would know a class's signature only once it has been used."""

        @property
        def __signature__(cls):
            keyword, empty = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty
            return inspect.Signature(
                inspect.Parameter(
                    name,
                    keyword,
                    default=empty if field.is_required() else field.default,
                    annotation=field.annotation,
                )
                for name, field in cls.model_fields.items()
            )

        @__signature__.setter
        def __signature__(cls, signature):
            pass

    class _Base(BaseModel, metaclass=_Described):
        model_config = ConfigDict(defer_build=True)


class Model(_Base):
    """Base of the generated classes."""

    model_config = ConfigDict(
        alias_generator=_camel_case,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        regex_engine="python-re",
        protected_namespaces=(),
    )

    def __init_subclass__(cls, **options: Any) -> None:
        """Read `= None` as `= optional()`: the wire has no null for an absent field."""
        super().__init_subclass__(**options)
        cls.model_config["defer_build"] = _is_deferring  # It keeps the import quick.
        for name, annotation in inspect.get_annotations(cls).items():
            is_field = not name.startswith("_") and "ClassVar" not in str(annotation)
            if is_field and vars(cls).get(name, ...) is None:
                setattr(cls, name, optional())

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Give a stored object the private attributes that its class has gained."""
        super().__setstate__(state)
        if self.__pydantic_private__ is None and self.__private_attributes__:
            self.model_post_init(None)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        # Left set, it would defer FastAPI's adapter too, which then warns.
        cls.model_config["defer_build"] = False

    if not TYPE_CHECKING and not _HAS_EXCLUDE_IF:
        # With a return type, the class's JSON Schema would be that type's.
        @model_serializer(mode="wrap")
        def _without_absent_fields(self, dump, info):
            data = dump(self)
            if not isinstance(self, Model):  # As in a list that was given a dict.
                return data
            for name, field in type(self).model_fields.items():
                value = getattr(self, name, ...)
                if value is ABSENT or (value is None and _is_none in field.metadata):
                    by_name = info.by_alias is False
                    data.pop(name if by_name else field.serialization_alias, None)
            return data


if TYPE_CHECKING:

    class OpenModel(Model):
        extra_members: dict[str, Any] | None = None

else:

    class _CheckedKeywords(type(Model)):
        """A dict may have any members, but a call only the declared keywords."""

        def __call__(cls, /, *, extra_members=None, **fields):
            instance = super().__call__(**fields)
            if unknown := ", ".join(map(repr, instance.model_extra or ())):
                raise TypeError(f"{cls.__name__} has no field {unknown}")
            if extra_members:
                instance.extra_members = extra_members
            return instance

    class OpenModel(Model, metaclass=_CheckedKeywords):
        """Base of the classes whose objects may have members that are not declared."""

        model_config = ConfigDict(extra="allow")

        @property
        def extra_members(self):
            """The members that the schema does not declare, by their wire names."""
            return self.model_extra or None

        @extra_members.setter
        def extra_members(self, members):
            members = dict(members or {})
            self.model_extra.clear()
            self.model_extra.update(members)


def build_classes() -> None:
    """Where pydantic needs it, build every class now, and later ones as they are defined.

    Call it after the first pass is compiled. A class that is built earlier is read by
    the slower second pass.
    """
    global _is_deferring
    _is_deferring = _DUMPS_UNBUILT
    classes = [] if _is_deferring else [Model]
    for cls in classes:
        cls.model_rebuild()
        classes += cls.__subclasses__()


# What the codec needs of the library.


REFUSALS: tuple[type[Exception], ...] = (TypeError, ValueError, RecursionError)
"""What the library's parser and writer raise. Some of what they refuse is valid JSON."""

assign = object.__setattr__
"""Replaces the value of an attribute, with no checks."""

# In text with every digit as 0, a number too large for a float has one of these.
_AS_ZEROS = bytes.maketrans(b"123456789+E]} \t\n\r", b"0000000000e,,,,,,")
_LONG_EXPONENT = re.compile(rb"e000+(?:,|\Z)")
_LONG_MANTISSA = b"0" * 100
_LONG_BYTES = 8192


def parse(text: Any) -> Any:
    """Parse JSON, unless it may have a number that this parser reads as infinity."""
    value = from_json(text, allow_inf_nan=False)
    if len(text) > _LONG_BYTES and _is_few_and_finite(value, len(text) // 256):
        return value
    zeros = (text.encode() if type(text) is str else text).translate(_AS_ZEROS)
    may_overflow = _LONG_EXPONENT.search(zeros) or zeros.rfind(_LONG_MANTISSA) >= 0
    if may_overflow and b"Infinity" in to_json(value):  # Hex in a string is no reason.
        raise ValueError
    return value


def _is_few_and_finite(whole: Any, most: int) -> bool:
    """Where strings make a text long, its values are quicker to search than it is."""
    values = [whole]
    for value in values:
        kind = value.__class__
        if kind is dict or kind is list:
            if len(values) + len(value) > most:
                return False
            values += value.values() if kind is dict else value
        elif kind is float and isinf(value):
            return False
    return True


dump = to_json
"""Writes data that is known to be JSON."""


def builder(cls: Any) -> Callable[..., object]:
    """Return a function that makes an instance from attributes known to be valid."""

    def build(extra_members: object = None, **values: object) -> object:
        instance = cls.model_construct(**values)
        if extra_members:
            instance.extra_members = extra_members
        return instance

    return build


def further_fields(instance: Any, cls: Any) -> list[str]:
    """Return the fields that an object has beyond those of `cls`, and does not exclude."""
    own_class, declared = instance.__class__, _field_names(cls)
    # `model_copy` sets any name that it is given, even on an object of `cls` itself.
    if own_class is cls and len(instance.__dict__) == len(declared):
        return []
    names = (_field_names(own_class) | instance.model_fields_set) - declared
    if names and hasattr(cls, "extra_members"):  # Those are sent.
        names -= instance.model_extra.keys()
    return sorted(name for name in names if not _is_excluded(own_class, name))


def _is_excluded(cls: Any, name: str) -> bool:
    return name in cls.model_fields and bool(cls.model_fields[name].exclude)


@lru_cache(1024)
def _field_names(cls: Any) -> set[str]:
    return {*cls.model_fields, *cls.model_computed_fields}


def further_fields_test(cls: Any) -> str:
    """Return an expression that is true if `instance`, of this very class, may have any."""
    if cls.model_config["extra"] == "allow":
        return "instance.__pydantic_extra__"
    return f"len(instance.__dict__) != {len(cls.model_fields)}"

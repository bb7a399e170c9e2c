"""All that depends on the class library: pydantic."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field


def _camel_case(attribute: str) -> str:
    first, *rest = attribute.split("_")
    return first + "".join(map(str.capitalize, rest))


def _is_none(value: object) -> bool:
    return value is None


def optional(default: Any = None, **constraints: Any) -> Any:
    """Declare a field that is None when absent, and is then left out of dumps."""
    return Field(default=default, exclude_if=_is_none, **constraints)


class Model(BaseModel):
    """Base of the generated classes."""

    model_config = ConfigDict(
        alias_generator=_camel_case,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        regex_engine="python-re",
        protected_namespaces=(),
        # Validators are built on first use, which keeps the import quick.
        defer_build=True,
    )

    def __init_subclass__(cls, **options: Any) -> None:
        """Read `= None` as `= optional()`: the wire has no null for an absent field."""
        super().__init_subclass__(**options)
        for name, annotation in inspect.get_annotations(cls).items():
            is_field = not name.startswith("_") and "ClassVar" not in str(annotation)
            if is_field and vars(cls).get(name, ...) is None:
                setattr(cls, name, optional())


class OpenModel(Model):
    """Base of the classes whose objects may have members that are not declared."""

    model_config = ConfigDict(extra="allow")

    if TYPE_CHECKING:
        extra_members: dict[str, Any] | None = None
    else:

        def __init__(self, /, *, extra_members=None, **fields):
            super().__init__(**fields)
            if self.__pydantic_extra__:
                unknown = ", ".join(map(repr, self.__pydantic_extra__))
                raise TypeError(f"{type(self).__name__} has no field {unknown}")
            self.extra_members = extra_members

        # Validating a dict must not go through the keyword check above.
        __init__.__pydantic_base_init__ = True

        @property
        def extra_members(self):
            """The members that the schema does not declare, by their wire names."""
            return self.__pydantic_extra__ or None

        @extra_members.setter
        def extra_members(self, members):
            object.__setattr__(self, "__pydantic_extra__", dict(members or {}))


# An instance is these four slots. Filling them directly takes half the time of
# validating again, and a sixth of the time of `model_construct`.
new_instance = object.__new__
set_values = vars(BaseModel)["__dict__"].__set__
set_given = vars(BaseModel)["__pydantic_fields_set__"].__set__
set_extra = vars(BaseModel)["__pydantic_extra__"].__set__
set_private = vars(BaseModel)["__pydantic_private__"].__set__


class _Fields:
    """Shares the fields of an instance, but not the `__setattr__` of its class."""


def unguarded(instance: object) -> Any:
    """Return an object through which an instance's fields are set most quickly."""
    fields = _Fields()
    fields.__dict__ = instance.__dict__
    return fields


def builder(cls: Any) -> Callable[[dict[str, Any]], Any]:
    """Return a function that makes an instance from attributes known to be valid."""
    # The class exists by now. Left set, this would defer FastAPI's adapter too, which
    # then warns on its first request.
    cls.model_config["defer_build"] = False
    defaults = {
        name: None if field.is_required() else field.default
        for name, field in cls.model_fields.items()
    }
    is_open = issubclass(cls, OpenModel)

    def build(values: dict[str, Any]) -> Any:
        instance = new_instance(cls)
        set_extra(instance, values.pop("extra_members", {}) if is_open else None)
        set_values(instance, defaults | values)
        set_given(instance, set(values))
        set_private(instance, None)
        return instance

    return build

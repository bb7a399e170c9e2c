"""The base of a drop-in's classes, which behave as the official SDK's do."""

from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, ConfigDict, model_serializer
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from ._backend import ABSENT
from ._sdk_pickles import as_declared, as_unknown

_HAS_EXCLUDE_IF = hasattr(FieldInfo, "exclude_if")  # Since pydantic 2.12.


class GeneratedBaseModel(BaseModel):
    """Takes both spellings of a name, keeps unknown fields, and omits absent ones."""

    model_config = ConfigDict(
        extra="allow",
        alias_generator=to_camel,
        populate_by_name=True,
        defer_build=True,  # Until `build_classes`.
    )

    _fork_fields: ClassVar[tuple[str, ...]] = ()
    """The attributes that the SDK's class of the same name lacks."""

    @property
    def extra_members(self) -> dict[str, Any] | None:
        """The members that the schema does not declare."""
        return self.model_extra or None

    @extra_members.setter
    def extra_members(self, members: dict[str, Any] | None) -> None:
        self.__pydantic_extra__ = dict(members or {})

    def __getstate__(self) -> dict[Any, Any]:
        return as_unknown(type(self), self._fork_fields, super().__getstate__())

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(as_declared(type(self), self._fork_fields, state))

    if not TYPE_CHECKING and _HAS_EXCLUDE_IF:

        @classmethod
        def __pydantic_on_complete__(cls):
            """Omit None from a subclass's own fields too, where it is their default."""
            fields = cls.model_fields.values()
            fields = [f for f in fields if f.default is None and f.exclude_if is None]
            for field in fields:
                field.exclude_if = lambda value: value is None
            if fields:
                cls.model_rebuild(force=True)

    elif not TYPE_CHECKING:
        # With a return type, the class's JSON Schema would be that type's.
        @model_serializer(mode="wrap")
        def _without_absent_fields(self, dump):
            if not isinstance(self, GeneratedBaseModel):  # A dict was put in a list.
                return dump(self)
            data = dump(self)
            for name, key, absent in _absences(type(self)):
                if vars(self).get(name, absent) is absent:
                    data.pop(key if key in data else name, None)
            return data


ConfiguredBaseModel = GeneratedBaseModel


@cache
def _absences(cls: type[BaseModel]) -> list[tuple[str, str | None, object]]:
    """Return each field that may be left out: its two names, and what it then holds."""
    return [
        (name, field.serialization_alias, None if field.default is None else ABSENT)
        for name, field in cls.model_fields.items()
        if field.default is None or field.default_factory
    ]


def build_classes(cls: type[BaseModel] = GeneratedBaseModel) -> None:
    """Make every class ready for use, and later subclasses as they are defined.

    Call it after the first pass is compiled. A class that is built earlier is read by
    the slower second pass.
    """
    cls.model_config.pop("defer_build", None)
    cls.model_rebuild()
    for subclass in cls.__subclasses__():
        build_classes(subclass)

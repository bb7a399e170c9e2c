"""Finds the shape of a class or an alias."""

from collections.abc import Mapping
from types import ModuleType

from .containers import Object
from .scalars import Shape

_SHAPES: dict[object, Shape] = {}


def register(models: ModuleType, shapes: Mapping[str, object]) -> None:
    """Pair each definition of a module with the shape of the same name."""
    for name, shape in shapes.items():
        if isinstance(shape, Shape):
            _SHAPES[getattr(models, name)] = shape


def shape_of(definition: object) -> Shape:
    """Return the shape of a generated class or alias, or of a subclass."""
    if shape := _SHAPES.get(definition):
        return shape
    if isinstance(definition, type) and (inherited := class_shape(definition)):
        return inherited.for_subclass(definition)
    raise TypeError(f"expected a class or alias of this package, got {definition!r}")


def class_shape(cls: type) -> Object | None:
    for ancestor in cls.__mro__:
        if isinstance(shape := _SHAPES.get(ancestor), Object):
            return shape
    return None

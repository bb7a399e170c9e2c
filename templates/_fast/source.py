"""Compiles a function for a class on first use, as `dataclasses` does for `__init__`.

Text from the schema enters the source only through `repr`.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from .. import _shapes as shapes

_K = TypeVar("_K")
_V = TypeVar("_V")


class Lazy(dict[_K, _V]):
    """A table that makes each entry when it is first asked for."""

    def __init__(self, make: Callable[[_K], _V]) -> None:
        self._make = make

    def __missing__(self, key: _K) -> _V:
        return self.setdefault(key, self._make(key))


def give_up(*values: object) -> NoReturn:
    raise shapes.Mismatch


def is_covered(shape: shapes.Shape) -> bool:
    """Tell whether the first pass has code for a shape. No other place decides that.

    These are the forms that AG-UI itself is made of. A subclass is never one of them,
    so a further kind of check cannot be passed over.
    """
    if type(shape) is shapes.Object:
        return shape.rule is None
    if type(shape) is shapes.Constant or type(shape) is shapes.Choice:
        return shape.kinds == {str}
    if type(shape) is shapes.Map:
        return shape.values is shapes.ANY
    kinds = shapes.Array, shapes.Integer, shapes.Pattern, shapes.Tagged, shapes.TextOr
    singles = shapes.STRING, shapes.BOOLEAN, shapes.ANY, shapes.NOT_NULL
    return type(shape) in kinds or shape in singles


class Source:
    """The body of one function, and the objects that it names."""

    def __init__(self, parameter: str) -> None:
        self.lines: list[str] = []
        self._parameter = parameter
        self._names: dict[str, Any] = {"give_up": give_up}

    def name(self, value: object) -> str:
        name = f"named_{len(self._names)}"
        self._names[name] = value
        return name

    def checked(self, shape: shapes.Shape, value: str) -> str:
        """Return an expression for a value that is the same in JSON and in Python."""
        if isinstance(shape, shapes.Integer):
            least, most = self.name(shape.minimum), self.name(shape.maximum)
            test = f"type({value}) is int and {least} <= {value} <= {most}"
        elif isinstance(shape, shapes.Pattern):
            test = f"type({value}) is str and {self.name(shape.search)}({value})"
        elif shape is shapes.ANY:
            return value
        elif shape is shapes.NOT_NULL:
            test = f"{value} is not None"
        else:
            (kind,) = shape.kinds
            test = f"type({value}) is {kind.__name__}"
        return f"({value} if {test} else give_up())"

    def items(self, shape: shapes.Array, value: str, each: str) -> str:
        """Return an expression for a list, in which `each` converts `{value}_item`."""
        test = f"type({value}) is list and len({value}) >= {shape.min_items}"
        return f"([{each} for {value}_item in {value}] if {test} else give_up())"

    def function(self) -> Callable[[Any], Any]:
        text = "\n    ".join([f"def compiled({self._parameter}):", *self.lines])
        exec(text, self._names)  # noqa: S102
        compiled: Callable[[Any], Any] = self._names["compiled"]
        return compiled

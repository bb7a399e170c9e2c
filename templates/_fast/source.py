"""Compiles a function for a class on first use, as `dataclasses` does for `__init__`.

Text from the schema enters the source only through `repr`.
"""

from collections.abc import Callable
from typing import Any

from .. import _shapes as shapes
from .coverage import give_up


class Source:
    """The body of one function, and the objects that it names."""

    def __init__(self, parameter: str) -> None:
        self.lines: list[str] = []
        self._parameter = parameter
        self._names: dict[str, Any] = {"give_up": give_up}

    def name(self, value: object) -> str:
        """Return an expression for an object."""
        if value is None or type(value) is int:
            return repr(value)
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

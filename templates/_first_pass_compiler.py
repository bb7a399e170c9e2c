"""Compiles the first pass's functions from the shapes, each on its first use.

It works as `dataclasses` does for `__init__`. Text from the schema enters the source only
through `repr`. The writers are here, and each backend's `_first_pass` adds its readers.
"""

from collections.abc import Callable, Iterable
from functools import cache
from json.encoder import encode_basestring as quote
from math import isfinite, isinf
from typing import Any, NoReturn, cast

from . import _schema as schema
from . import _shapes as shapes
from ._backend import dump, further_fields_test
from ._json import type_of


def give_up(*values: object) -> NoReturn:
    raise shapes.Mismatch


def is_covered(shape: shapes.Shape) -> bool:
    """Tell whether the first pass has code for a shape.

    These are the forms that AG-UI itself is made of. A subclass is never one of them,
    so a further kind of check cannot be passed over.
    """
    if type(shape) is shapes.Object:
        return shape.rule is None
    if type(shape) is shapes.Constant or type(shape) is shapes.Choice:
        return shape.kinds == frozenset({str})
    if type(shape) is shapes.Integer:
        return all(type(n) is int or isinf(n) for n in (shape.minimum, shape.maximum))
    kinds = shapes.Array, shapes.Pattern, shapes.Events, shapes.Tagged, shapes.TextOr
    open_json = shapes.ANY, shapes.NOT_NULL, shapes.ANY_OBJECT
    return type(shape) in kinds or shape in (shapes.STRING, shapes.BOOLEAN, *open_json)


def check_plain(values: Any) -> None:
    """Give up unless the values are JSON data just as they are."""
    for value in values:
        kind = type_of(value)
        if kind is str:
            continue
        if kind is dict:
            "".join(value)  # It refuses a key that is not a string.
            check_plain(value.values())
        elif kind is list:
            check_plain(value)
        elif kind is int or kind is float:
            if not isfinite(value):  # A huge integer overflows.
                give_up()
        elif kind is not bool and value is not None:
            give_up()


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


# From objects to JSON text: a writer for each class, which checks as it writes.


_Writer = Callable[[Any], str]
_LONG_TEXT = 2000
_LONGEST_TEXT = 2**21
"""With one emoji beside it, each copy of a text takes four bytes for each character."""


@cache
def _writer(shape: shapes.Shape) -> _Writer:
    if not (isinstance(shape, shapes.Object) and is_covered(shape)):
        return give_up
    source = Source("instance")
    source.lines.append(f"if type(instance) is not {source.name(shape.cls)}: give_up()")
    if test := further_fields_test(shape.cls):
        source.lines.append(f"if {test}: give_up()")
    members = ""
    for index, (key, field) in enumerate(shape.fields.items()):
        label, text = f",{quote(key)}:", _writing(source, field.shape, "value")
        if field.required:
            members += label.replace("{", "{{").replace("}", "}}")
        else:
            text = f"'' if value is {source.name(field.absent)} else {label!r} + {text}"
        source.lines.append(
            f"value = instance.{field.attribute}; text_{index} = {text}"
        )
        members += f"{{text_{index}}}"
    # Each member follows a comma, which the first must lose.
    if members.startswith(","):
        source.lines.append(f"return f{'{{' + members[1:] + '}}'!r}")
    else:
        source.lines.append(f"return '{{' + f{members!r}[1:] + '}}'")
    return source.function()


def _writers(members: Iterable[shapes.Shape]) -> Callable[[Any], _Writer]:
    """Return what finds the writer for a class."""
    by_class = {s.cls: s for s in members if isinstance(s, shapes.Object)}
    find: Callable[[Any], _Writer] = lambda cls: _writer(by_class[cls])
    return cache(find)


def _writing(source: Source, shape: shapes.Shape, value: str) -> str:
    """Return an expression for the JSON text of what is in a variable."""
    if not is_covered(shape):
        return "give_up()"
    match shape:
        case shapes.Object():
            return f"{source.name(_writer(shape))}({value})"
        case shapes.Tagged():
            writers = source.name(_writers(shape.members.values()))
            return f"{writers}(type({value}))({value})"
        case shapes.Constant():
            texts = {v: quote(v) for v in cast("tuple[str, ...]", shape.values)}
            return f"{source.name(texts)}[{value}]"
        case shapes.Array():
            each = _writing(source, shape.items, f"{value}_item")
            return f"'[%s]' % ','.join({source.items(shape, value, each)})"
        case shapes.TextOr():
            text = _writing(source, shapes.STRING, value)
            array = _writing(source, shape.array, value)
            return f"({text} if type({value}) is str else {array})"
        case shapes.STRING:
            short, long = source.name(quote), source.name(_long_text)
            # Both refuse all but text.
            return f"({short} if len({value}) < {_LONG_TEXT} else {long})({value})"
        case shapes.Integer():
            return f"repr({source.checked(shape, value)})"
        case _:
            return f"{source.name(_any_json)}({source.checked(shape, value)})"


def _long_text(value: object) -> str:
    """The library's writer is slower to start than `quote`, and then twice as quick."""
    is_suited = type(value) is str and len(value) <= _LONGEST_TEXT
    return dump(value).decode() if is_suited else give_up()


def _any_json(value: object) -> str:
    if type(value) is str and len(value) < _LONG_TEXT:
        return quote(value)
    # Serialisers would write NaN as null, and each has its own way with other types.
    check_plain((value,))
    return dump(value).decode()


_event_writer_for = _writers(schema.Event.members.values())
_writer_for = _writers(vars(schema).values())


def write(instance: object) -> bytes:
    """Write an instance of any class of the schema."""
    return _writer_for(type(instance))(instance).encode()


def write_event(event: object) -> bytes:
    return _event_writer_for(type(event))(event).encode()

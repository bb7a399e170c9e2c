"""The first pass: it gives the exact result quickly, or gives up with `MISMATCHES`.

Whatever it gives up on goes to the second pass, which says what is wrong, or finds it
valid after all.

Here it reads with a function that is compiled for each class.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from . import _schema as schema
from . import _shapes as shapes
from ._backend import parse
from ._first_pass_compiler import write, write_event
from .models import Event

__all__ = ["read_event", "write", "write_event"]
from ._first_pass_compiler import Source, give_up, is_covered

_Reader = Callable[[Any], Any]


@cache
def _reader(shape: shapes.Shape) -> _Reader:
    if not (isinstance(shape, shapes.Object) and is_covered(shape)):
        return give_up
    source = Source("data")
    new = f"{source.name(object.__new__)}({source.name(shape.cls)})"
    source.lines += [
        "if type(data) is not dict: give_up()",
        f"instance, unread = {new}, len(data) - {len(shape.required)}",
        "instance.extra_members = None" if shape.is_open else "",
    ]
    for key, field in shape.fields.items():
        assignment = f"instance.{field.attribute} ="
        read = f"value = data[{key!r}]; {assignment} {_reading(source, field.shape, 'value')}"
        if field.required:
            source.lines.append(read)
        else:
            source.lines.append(f"if unread and {key!r} in data: {read}; unread -= 1")
            source.lines.append(f"else: {assignment} {source.name(field.absent)}")
    source.lines.append("return give_up() if unread else instance")
    return source.function()


@cache
def _readers(union: shapes.Tagged) -> Callable[[str], _Reader]:
    """Return what finds the reader for a tag."""
    find: Callable[[str], _Reader] = lambda tag: _reader(union.members[tag])
    return cache(find)


def _reading(source: Source, shape: shapes.Shape, value: str) -> str:
    """Return an expression for what the JSON in a variable stands for."""
    if not is_covered(shape):
        return "give_up()"
    match shape:
        case shapes.Object():
            return f"{source.name(_reader(shape))}({value})"
        case shapes.Tagged():
            return f"{source.name(_readers(shape))}({value}[{shape.tag!r}])({value})"
        case shapes.Constant():
            return f"{source.name({str(v): v for v in shape.values})}[{value}]"
        case shapes.Array():
            each = _reading(source, shape.items, f"{value}_item")
            return source.items(shape, value, each)
        case shapes.TextOr():
            array = _reading(source, shape.array, value)
            return f"({value} if type({value}) is str else {array})"
        case _:
            return source.checked(shape, value)


def _serve(shape: shapes.Shape) -> None:
    """Let whoever reads by this shape try its reader first."""
    if isinstance(shape, shapes.Tagged):
        readers, tag = _readers(shape), shape.tag
        shape.compiled = lambda data: readers(data[tag])(data)
    elif isinstance(shape, shapes.Object):
        shape.compiled = lambda data: _reader(shape)(data)


for _shape in vars(schema).values():
    _serve(_shape)
_event_reader_for = _readers(schema.Event)


def read_event(text: Any) -> Event:
    """Read JSON text that is within the limits."""
    data = parse(text)
    event: Event = _event_reader_for(data["type"])(data)
    return event

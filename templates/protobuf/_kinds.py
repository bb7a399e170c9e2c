"""What the binding's messages are made of. Each kind maps JSON to a payload, and back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, cast

from .. import _schema as schema
from .._errors import DecodeError, WarningHandler
from .._json import Json, JsonObject
from .._second_pass import read
from .._shapes import Shape, class_shape
from ._encoding import (
    SIZED,
    VARINT,
    Malformed,
    Memo,
    field_at,
    number_in,
    utf_8,
    varint,
)
from ._values import read_struct, read_value, write_struct, write_value

_TINY_BYTES = 12
"""Shorter items are judged as they are read: a frame has room for millions of them."""


@dataclass(frozen=True)
class Kind:
    write: Callable[[Any], bytes]
    read: Callable[[bytes, int], Json]
    """Takes a payload, and how much deeper its JSON may nest."""
    wire_type: int = SIZED
    is_message: bool = True
    """A message that comes twice is merged. Of any other field, the last counts."""


def _signed(data: bytes, depth: int) -> int:
    number = number_in(data)
    return number - 2**64 if number >= 2**63 else number


STRING = Kind(utf_8, lambda data, _: data.decode(errors="replace"), is_message=False)
INT64 = Kind(varint, _signed, VARINT, is_message=False)
BOOL = Kind(varint, lambda data, _: bool(_signed(data, 0)), VARINT, is_message=False)
VALUE = Kind(write_value, lambda data, depth: read_value(data, 0, len(data), depth))
STRUCT = Kind(write_struct, lambda data, depth: read_struct(data, 0, len(data), depth))
_KINDS_BY_TYPES: dict[frozenset[type], Kind] = {
    frozenset({str}): STRING,
    frozenset({int, float}): INT64,
    frozenset({bool}): BOOL,
    frozenset({dict}): STRUCT,
}


def enum(numbers: Mapping[str, int]) -> Kind:
    """A number with no name is read as its digits, which a receiver then removes."""
    payloads = {name: varint(number) for name, number in numbers.items()}
    names = {payload: name for name, payload in payloads.items()}

    def read(data: bytes, depth: int) -> str:
        if data in names:
            return names[data]
        number = _signed(data, depth)
        return names.get(varint(number), str(number))

    return Kind(payloads.__getitem__, read, VARINT, is_message=False)


@dataclass
class Field:
    number: int
    key: str
    """Its JSON key. With none, it is a message whose members are its holder's own."""
    kind: Kind
    required: bool = False
    """Then a zero is not written, and nothing is read as zero or as an empty array."""
    repeated: bool = False
    only: type = object
    """The JSON type that it carries, where several fields share a key."""
    within: str = ""
    """The key of the object that it belongs to, if that is flattened into its holder."""
    item: str = ""
    """The definition of its items, if it repeats a message."""

    def __post_init__(self) -> None:
        self.repeated |= bool(self.item)
        self.tag = self.number << 3 | self.kind.wire_type
        self.heads = Memo(self._head)
        """What comes before a payload of each size."""
        has_presence = self.repeated or self.kind.is_message or not self.required
        zero = b"\0" if self.kind.wire_type == VARINT else b""
        self.zero = None if has_presence else zero
        """The payload that is left out, if there is one."""
        self.is_text = self.kind is STRING and not self.repeated
        self.is_plain = not (self.repeated or self.within or self.only is not object)
        self.nesting = bool(self.key) + bool(self.within)
        self._unknown = Memo(self._judge)
        self._carries = str if self.is_text else self.only

    def _head(self, size: int) -> bytes:
        return varint(self.tag) + varint(size) * (self.kind.wire_type == SIZED)

    def getter(self, cls: type) -> tuple[Callable[[Any], Any], object]:
        """Return what gets this field from a class's instance, and what stands for none."""
        shape = class_shape(cls)
        if not self.key:
            return lambda holder: holder, None
        if shape and self.is_plain and (declared := shape.fields.get(self.key)):
            return attrgetter(declared.attribute), ... if declared.required else None
        return self._find, ...

    def _find(self, holder: object) -> object:
        if self.within:
            holder = _member(holder, self.within)
        member = _member(holder, self.key)
        return member if isinstance(member, self._carries) else ...

    def gather(self, found: dict[int, Any], payload: bytes, depth: int) -> None:
        """Add one occurrence of this field to those of its message."""
        if self.repeated:
            if depth <= 0:
                raise RecursionError
            is_tiny = self.item and len(payload) < _TINY_BYTES
            unknown = is_tiny and self._unknown[payload]
            item = unknown or self.kind.read(payload, depth - 1)
            found.setdefault(self.tag, []).append(item)
        elif self.kind.is_message and self.tag in found:
            if isinstance(found[self.tag], bytes):
                found[self.tag] = bytearray(found[self.tag])
            found[self.tag] += payload
        else:
            found[self.tag] = payload

    def _judge(self, payload: bytes) -> Json:
        """Refuse an invalid item. Return one that a receiver will drop, to be shared."""
        item = self.kind.read(payload, _TINY_BYTES)
        # An empty item cannot be from a newer protocol, so it is read strictly.
        tolerate: WarningHandler | None = (lambda warning: None) if payload else None
        try:
            kept = read(getattr(schema, self.item), item, self.item, tolerate)
        except DecodeError as error:
            raise Malformed(error.message) from None
        return item if kept is None else None


_SHAPES = Memo(class_shape)


def _member(holder: Any, key: str) -> Any:
    """Return a member of an object or a dict, or `...` if it has none."""
    if holder.__class__ is dict:
        return holder.get(key, ...)
    if (shape := _SHAPES[holder.__class__]) and (declared := shape.fields.get(key)):
        member = getattr(holder, declared.attribute)
        return ... if member is None and not declared.required else member
    return ...


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    at, end = 0, len(data)
    while at < end:
        tag, start, at = field_at(data, at, end)
        yield tag, data[start:at]


def message(
    shape: Shape,
    *listed: str | Field,
    complete: Callable[[JsonObject], None] | None = None,
) -> Kind:
    """An object. `complete` adds what absence means, where that depends on a member.

    A bare key has the number after the one before it, and its shape tells the rest.
    """
    fields: list[Field] = []
    for field in listed:
        if isinstance(field, str):
            declared = cast(Any, shape.target()).fields[field]
            kind = _KINDS_BY_TYPES.get(declared.shape.target().kinds, VALUE)
            number = fields[-1].number + 1 if fields else 1
            field = Field(number, field, kind, declared.required)
        fields.append(field)
    fields.sort(key=attrgetter("number"))
    return Kind(_writer(fields), _reader(fields, complete))


class Arm:
    """An event: its numbers in `Event` and `EventType`, and its fields after `base`."""

    def __init__(
        self, tag: str, number: int, code: int, *fields: str | Field, base: int = 1
    ) -> None:
        self.tag, self.number, self.code = tag, number, code
        self.fields, self.base = fields, base


def events(shared: Sequence[str | Field], *arms: Arm) -> Kind:
    """The union of the events. Each nests its type and `shared` in a `BaseEvent`."""
    types = Field(1, "type", enum({arm.tag: arm.code for arm in arms}), required=True)
    base, shapes = message(schema.BaseEvent, types, *shared), schema.Event.objects()
    members = {
        a.tag: (a.number, message(shapes[a.tag], Field(a.base, "", base), *a.fields))
        for a in arms
    }
    return one_of("type", members, restates_tag=True)


def _writer(fields: list[Field]) -> Callable[[Any], bytes]:
    def plan(cls: type) -> list[Any]:
        return [(*f.getter(cls), f.kind.write, f) for f in fields]

    plans = Memo(plan)

    def write(holder: Any) -> bytes:
        data = b""
        for get, absent, write_one, field in plans[holder.__class__]:
            if (member := get(holder)) is absent:
                continue
            if field.repeated:
                data += b"".join(
                    [field.heads[len(p)] + p for p in map(write_one, member)]
                )
            elif (payload := write_one(member)) != field.zero:
                data += field.heads[len(payload)] + payload
        return data

    return write


def _reader(
    fields: list[Field], complete: Callable[[JsonObject], None] | None
) -> Callable[[bytes, int], JsonObject]:
    by_tag = {field.tag: field for field in fields}
    texts = {f.tag: f.key for f in fields if f.is_plain and f.is_text}
    scalars = {f.tag: f for f in fields if f.is_plain and not f.kind.is_message}
    zeros = {f.key: f.kind.read(f.zero, 0) for f in fields if f.zero is not None}
    arrays = [f.key for f in fields if f.required and f.repeated]
    flattened = {field.within for field in fields if field.within}

    def read(data: bytes, depth: int) -> JsonObject:
        if depth <= 0:
            raise RecursionError
        members: Any = zeros.copy()
        gathered: dict[int, Any] = {}
        at, end = 0, len(data)
        while at < end:
            tag, start, at = field_at(data, at, end)
            if tag in texts:
                members[texts[tag]] = data[start:at].decode("utf-8", "replace")
            elif field := scalars.get(tag):
                members[field.key] = field.kind.read(data[start:at], depth)
            elif field := by_tag.get(tag):
                field.gather(gathered, data[start:at], depth - field.nesting)
        for tag, value in gathered.items():
            field = by_tag[tag]
            if not field.repeated:
                value = field.kind.read(bytes(value), depth - field.nesting)
            if not field.key:
                members.update(value)
            elif field.within:
                members.setdefault(field.within, {})[field.key] = value
            elif field.key in members:
                raise Malformed(f"{field.key} is carried by two fields")
            else:
                members[field.key] = value
        for key in arrays:
            members.setdefault(key, [])
        for key in flattened:
            if not members.get(key, {}).get("type"):
                members.pop(key, None)
        if complete:
            complete(members)
        return cast(JsonObject, members)

    return read


def one_of(
    key: str, arms: Mapping[str, tuple[int, Kind]], restates_tag: bool = False
) -> Kind:
    """A tagged union. An arm from a newer protocol is read as a tag that nobody knows."""
    fields = {name: Field(number, key, kind) for name, (number, kind) in arms.items()}
    names = {field.tag: name for name, field in fields.items()}

    def write(value: Any) -> bytes:
        field = fields[value[key] if value.__class__ is dict else getattr(value, key)]
        payload = field.kind.write(value)
        return field.heads[len(payload)] + payload

    def read(data: bytes, depth: int) -> Json:
        end = len(data)
        tag, start, stop = field_at(data, 0, end) if end else (0, 0, 0)
        payload = data[start:]
        if stop != end or tag not in names:  # A writer leaves one arm, once.
            tag, payload = _sole_arm(data, names)
            if tag not in names:
                return {key: f"(arm {tag >> 3})"}
        name = names[tag]
        members: Any = fields[name].kind.read(payload, depth)
        if restates_tag and members.get(key) != name:
            raise Malformed(f"expected base_event to have the type of its arm, {name}")
        members[key] = name
        return cast(Json, members)

    return Kind(write, read)


def _sole_arm(data: bytes, known: Mapping[int, str]) -> tuple[int, bytes]:
    """Return the known arm, merged, or else the first field that could be an arm."""
    arm, merged = 0, bytearray()
    for tag, payload in _fields(data):
        if tag != arm and tag in known and arm in known:
            raise Malformed("expected one arm, got several")
        if tag == arm:
            merged += payload
        elif tag in known or (not arm and tag & 7 == SIZED):
            arm, merged = tag, bytearray(payload)
    if not arm:
        raise Malformed("expected one arm, got none")
    if arm not in known:
        for _ in _fields(bytes(merged)):  # This raises unless it is a message.
            pass
    return arm, bytes(merged)


def later(target: Callable[[], Kind]) -> Kind:
    """A message that is defined further down, as in a recursive schema."""
    return Kind(
        lambda value: target().write(value),
        lambda data, depth: target().read(data, depth),
    )


def empty_content(*roles: str) -> Callable[[JsonObject], None]:
    """A message of these roles that has no content has an empty list of parts."""

    def complete(members: JsonObject) -> None:
        if members["role"] in roles:
            members.setdefault("content", [])

    return complete

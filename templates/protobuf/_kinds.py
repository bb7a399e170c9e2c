"""What the binding's messages are made of. Each kind maps JSON to a payload, and back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from .._json import Json, JsonObject
from .._shapes import class_shape
from ._encoding import (
    SIZED,
    SIZES,
    VARINT,
    Malformed,
    fields_in,
    read_varint,
    utf_8,
    varint,
)
from ._values import read_struct, read_value, write_struct, write_value


@dataclass(frozen=True)
class Kind:
    write: Callable[[Any], bytes]
    read: Callable[[bytes, int], Json]
    """Takes a payload, and how much deeper its JSON may nest."""
    wire_type: int = SIZED
    is_message: bool = True
    """A message that comes twice is merged. Of any other field, the last counts."""


def _signed(data: bytes, depth: int) -> int:
    number = read_varint(data, 0)[0]
    return number - 2**64 if number >= 2**63 else number


STRING = Kind(utf_8, lambda data, _: data.decode(errors="replace"), is_message=False)
INT64 = Kind(varint, _signed, VARINT, is_message=False)
BOOL = Kind(varint, lambda data, _: bool(_signed(data, 0)), VARINT, is_message=False)
VALUE = Kind(write_value, lambda data, depth: read_value(data, 0, len(data), depth))
STRUCT = Kind(write_struct, lambda data, depth: read_struct(data, 0, len(data), depth))


def enum(numbers: Mapping[str, int]) -> Kind:
    """A number with no name is read as its digits, which a receiver then removes."""
    names = {number: name for name, number in numbers.items()}

    def read(data: bytes, depth: int) -> str:
        number = _signed(data, depth)
        return names.get(number, str(number))

    return Kind(lambda name: varint(numbers[name]), read, VARINT, is_message=False)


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

    def __post_init__(self) -> None:
        self.tag = self.number << 3 | self.kind.wire_type
        self.label = varint(self.tag)

    def write(self, value: Any) -> bytes:
        payloads = (
            map(self.kind.write, value) if self.repeated else [self.kind.write(value)]
        )
        if self.kind.wire_type == VARINT:
            return b"".join([self.label + payload for payload in payloads])
        return b"".join(
            [self.label + SIZES[len(payload)] + payload for payload in payloads]
        )

    def read(self, payloads: list[bytes], depth: int) -> Json:
        if not self.repeated:
            data = b"".join(payloads) if self.kind.is_message else payloads[-1]
            return self.kind.read(data, depth)
        if depth <= 0:
            raise RecursionError
        return [self.kind.read(payload, depth - 1) for payload in payloads]

    @property
    def zero(self) -> bytes | None:
        """The payload that is left out, if the field has no presence."""
        if not self.required or self.repeated or self.kind.is_message:
            return None
        return b"\0" if self.kind.wire_type == VARINT else b""


def _members(value: Any) -> Mapping[str, Any]:
    shape = class_shape(value.__class__)
    return shape.members(value) if shape else value


def message(
    *fields: Field, complete: Callable[[JsonObject], None] | None = None
) -> Kind:
    """An object. `complete` adds what absence means, where that depends on a member."""
    by_tag = {field.tag: field for field in fields}
    left_out = {
        field.number: field.label + (zero or b"\0")
        for field in fields
        if (zero := field.zero) is not None
    }

    def write(value: Any) -> bytes:
        members = _members(value)
        parts: list[bytes] = []
        for field in fields:
            holder = (
                _members(members.get(field.within, {})) if field.within else members
            )
            if not field.key:
                parts.append(field.write(members))
            elif field.key in holder and isinstance(holder[field.key], field.only):
                data = field.write(holder[field.key])
                parts.append(b"" if data == left_out.get(field.number) else data)
        return b"".join(parts)

    def read(data: bytes, depth: int) -> JsonObject:
        if depth <= 0:
            raise RecursionError
        found: dict[int, list[bytes]] = {}
        for tag, payload in fields_in(data):
            if tag in by_tag:
                found.setdefault(tag, []).append(payload)
        members: Any = {}
        for field in fields:
            payloads = found.get(field.tag)
            if payloads is None and (zero := field.zero) is not None:
                payloads = [zero]
            if payloads is None:
                if field.required and field.repeated:
                    members.setdefault(field.key, [])
            elif not field.key:
                members.update(field.read(payloads, depth))
            elif field.within:
                inner = members.setdefault(field.within, {})
                inner[field.key] = field.read(payloads, depth - 2)
            elif field.key in members:
                raise Malformed(f"{field.key} is carried by two fields")
            else:
                members[field.key] = field.read(payloads, depth - 1)
        for key in flattened:
            if not members.get(key, {}).get("type"):
                members.pop(key, None)
        if complete:
            complete(members)
        return cast(JsonObject, members)

    flattened = {field.within for field in fields if field.within}
    return Kind(write, read)


def one_of(
    key: str, arms: Mapping[str, tuple[int, Kind]], restates_tag: bool = False
) -> Kind:
    """A tagged union. An arm from a newer protocol is read as a tag that nobody knows."""
    fields = {name: Field(number, key, kind) for name, (number, kind) in arms.items()}
    names = {field.tag: name for name, field in fields.items()}

    def write(value: Any) -> bytes:
        members = _members(value)
        return fields[members[key]].write(members)

    def read(data: bytes, depth: int) -> Json:
        sized = [(tag, payload) for tag, payload in fields_in(data) if tag & 7 == SIZED]
        known = {names[tag] for tag, _ in sized if tag in names}
        if len(known) > 1 or not sized:
            raise Malformed(f"expected one arm, got {len(known)}")
        if not known:
            for _, payload in sized:
                list(fields_in(payload))  # It must at least be a message.
            return {key: f"(arm {sized[0][0] >> 3})"}
        arm = fields[name := known.pop()]
        members: Any = arm.read(
            [payload for tag, payload in sized if tag == arm.tag], depth
        )
        if restates_tag and members.get(key) != name:
            raise Malformed(f"expected base_event to have the type of its arm, {name}")
        return {**members, key: name}

    return Kind(write, read)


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

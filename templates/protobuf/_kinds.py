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
    field_at,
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
        has_presence = self.repeated or self.kind.is_message or not self.required
        self.zero = None if has_presence else b"\0" * (self.kind.wire_type == VARINT)
        """The payload that is left out, if there is one."""

    def write(self, value: Any) -> bytes:
        if self.repeated:
            return b"".join(
                [self.label + SIZES[len(p)] + p for p in map(self.kind.write, value)]
            )
        payload = self.kind.write(value)
        if payload == self.zero:
            return b""
        size = b"" if self.kind.wire_type == VARINT else SIZES[len(payload)]
        return self.label + size + payload

    def read(self, payloads: list[bytes], depth: int) -> Json:
        if not self.repeated:
            data = b"".join(payloads) if self.kind.is_message else payloads[-1]
            return self.kind.read(data, depth)
        if depth <= 0:
            raise RecursionError
        return [self.kind.read(payload, depth - 1) for payload in payloads]


def _members(value: Any) -> Mapping[str, Any]:
    shape = None if value.__class__ is dict else class_shape(value.__class__)
    return shape.members(value) if shape else value


def _payloads(data: bytes) -> dict[int, list[bytes]]:
    """Return the payloads of a message's fields, by tag."""
    found: dict[int, list[bytes]] = {}
    at, end = 0, len(data)
    while at < end:
        tag, start, at = field_at(data, at, end)
        found.setdefault(tag, []).append(data[start:at])
    return found


def message(
    *fields: Field, complete: Callable[[JsonObject], None] | None = None
) -> Kind:
    """An object. `complete` adds what absence means, where that depends on a member."""
    flattened = {field.within for field in fields if field.within}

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
                parts.append(field.write(holder[field.key]))
        return b"".join(parts)

    def read(data: bytes, depth: int) -> JsonObject:
        if depth <= 0:
            raise RecursionError
        found = _payloads(data)
        members: Any = {}
        for field in fields:
            if (payloads := found.get(field.tag)) is None:
                if field.zero is not None:
                    members[field.key] = field.read([field.zero], depth)
                elif field.required and field.repeated:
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
        found = _payloads(data)
        known = found.keys() & names.keys()
        if len(known) != 1:
            return {key: _unknown_arm(found, len(known))}
        name = names[tag := known.pop()]
        members: Any = fields[name].read(found[tag], depth)
        if restates_tag and members.get(key) != name:
            raise Malformed(f"expected base_event to have the type of its arm, {name}")
        return {**members, key: name}

    return Kind(write, read)


def _unknown_arm(found: dict[int, list[bytes]], known: int) -> str:
    tags = [tag for tag in found if tag & 7 == SIZED]
    if known or not tags:
        raise Malformed(f"expected one arm, got {known}")
    for tag in tags:
        _payloads(b"".join(found[tag]))  # It must at least be a message.
    return f"(arm {tags[0] >> 3})"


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

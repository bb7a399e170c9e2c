"""Maps the schema to the messages of the binary binding.

The mapping is mechanical, but for the names and shapes that the tables here list.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .._problems import CodegenError
from .._schema.model import (
    Anything,
    Array,
    Field,
    Map,
    Node,
    Record,
    Ref,
    Scalar,
    Union,
    Values,
)
from .._schema.names import distinct_names, member_name, snake_case
from .._schema.protocol import Protocol
from .field_numbers import FieldNumbers
from .source import call, literal

_NAMES = {
    "TokenUsage": "Usage",
    "FunctionCall": "ToolCall.Function",
    **{
        f"{m}Part": f"{m}InputPart"
        for m in ("Text", "Image", "Audio", "Video", "Document")
    },
    **{f"{m}Source": f"InputContent{m}Source" for m in ("Data", "Url", "File")},
}
_ONE_OFS = {
    "ContentPart": "InputContent.part",
    "PartSource": "InputContentSource.source",
}
_MERGED = {"Message": "role", "JsonPatchOperation": "op"}
_FLATTENED = ("RunFinishedOutcome", "SubagentFinishedOutcome")
_OBJECTS_AS_VALUES = {"Interrupt.response_schema", "Interrupt.metadata"}
_IN_BASE_EVENT = ("type", "timestamp", "rawEvent", "metadata")
_SCALARS = {"string": "STRING", "integer": "INT64", "boolean": "BOOL"}
_TOLD_BY_SHAPES = (*_SCALARS.values(), "STRUCT")
_OWN_NAMES = (*_TOLD_BY_SHAPES, "VALUE")


@dataclass
class _Slot:
    name: str
    key: str
    kind: str
    options: dict[str, str] = field(default_factory=dict)
    is_plain: bool = False
    """Whether the package can tell its kind and options from its holder's shape."""


def plan_messages(protocol: Protocol, numbers: FieldNumbers) -> dict[str, str]:
    """Return the expression of each message by its Python name, in an order that works."""
    planner = _Planner(protocol, numbers)
    planner.use("Event")
    if numbers.problems:
        raise CodegenError(*numbers.problems)
    return planner.messages


class _Planner:
    def __init__(self, protocol: Protocol, numbers: FieldNumbers) -> None:
        self.messages: dict[str, str] = {}
        self._model = protocol.model
        self._events = protocol.events
        self._numbers = numbers
        self._python = distinct_names(self._model.definitions, member_name, _OWN_NAMES)
        self._begun: set[str] = set()

    def use(self, name: str) -> str:
        """Return how to refer to a definition's message, which is planned by then."""
        python = self._python[name]
        if name not in self._begun:
            self._begun.add(name)
            self.messages[python] = self._definition(name)
        return python if python in self.messages else f"later(lambda: {python})"

    def _definition(self, name: str) -> str:
        if name == "EventType":  # For a fork that nests an event in another message.
            return self._enum("EventType", self._events)
        if name == "Event":
            return self._all_events()
        if name in _ONE_OFS:
            slots = {
                t: f"{_ONE_OFS[name]}.{snake_case(t)}"
                for t in self._classes(name, "type")
            }
            return self._one_of(name, slots)
        if name in _MERGED:
            return self._merged(name, _MERGED[name])
        fields = self._fields(name)
        if name == "BaseEvent":
            kind = _Slot("type", "type", self.use("EventType"), {"required": "True"})
            shared = [f for f in fields if f.key in _IN_BASE_EVENT[1:]]
            return self._message(name, [kind, *self._slots(name, shared)])
        if name in self._events.values():
            own = [f for f in fields if f.key not in _IN_BASE_EVENT]
            base = _Slot("base_event", "", self.use("BaseEvent"))
            return self._message(name, [base, *self._slots(name, own)])
        is_arm = any(
            name in self._classes(union, "type").values() for union in _ONE_OFS
        )
        own = [f for f in fields if not (is_arm and f.key == "type")]
        return self._message(name, self._slots(name, own))

    def _all_events(self) -> str:
        shared = [f for f in self._fields("BaseEvent") if f.key in _IN_BASE_EVENT[1:]]
        listed = self._listed("BaseEvent", self._slots("BaseEvent", shared), after=1)
        arms = (self._arm(tag, name) for tag, name in self._events.items())
        return call("events", [f"[{', '.join(listed)}]", *arms])

    def _arm(self, tag: str, name: str) -> str:
        number = self._numbers.of(
            f"Event.event.{snake_case(name.removesuffix('Event'))}"
        )
        code = self._numbers.of(f"EventType.{member_name(tag)}")
        base = self._numbers.of(f"{name}.base_event")
        own = [f for f in self._fields(name) if f.key not in _IN_BASE_EVENT]
        listed = self._listed(name, self._slots(name, own), after=base)
        options = {} if base == 1 else {"base": str(base)}
        return call("Arm", [literal(tag), str(number), str(code), *listed], **options)

    def _message(self, name: str, slots: Iterable[_Slot], **options: str) -> str:
        listed = self._listed(name, slots, after=0)
        return call("message", [f"schema.{name}", *listed], **options)

    def _listed(self, name: str, slots: Iterable[_Slot], after: int) -> Iterator[str]:
        """Yield the fields in order. A plain one with the next number is just its key."""
        numbered = {
            self._numbers.of(f"{_NAMES.get(name, name)}.{s.name}"): s for s in slots
        }
        for number, slot in sorted(numbered.items()):
            key = literal(slot.key)
            if slot.is_plain and number == after + 1 and name not in _MERGED:
                yield key
            else:
                yield call("Field", [str(number), key, slot.kind], **slot.options)
            after = number

    def _one_of(self, name: str, slots: dict[str, str]) -> str:
        arms = (
            f"{literal(tag)}: ({self._numbers.of(slots[tag])}, {self.use(cls)})"
            for tag, cls in self._classes(name, "type").items()
        )
        return call("one_of", [literal("type"), f"{{{', '.join(arms)}}}"])

    def _enum(self, name: str, values: Iterable[str]) -> str:
        numbers = {v: self._numbers.of(f"{name}.{member_name(v)}") for v in values}
        return call("enum", [literal(numbers)])

    def _merged(self, name: str, tag: str) -> str:
        """Give all the members of a union one message. Only what all require is required."""
        classes = self._classes(name, tag)
        members = {
            t: list(self._slots(name, self._fields(c))) for t, c in classes.items()
        }
        slots = {slot.name: slot for own in members.values() for slot in own}
        for slot in slots.values():
            everywhere = (
                any(s.name == slot.name and "required" in s.options for s in own)
                for own in members.values()
            )
            if not all(everywhere):
                slot.options.pop("required", None)
        if name != "Message":
            slots[tag].kind = self._enum(f"{name}Type", classes)
            return self._message(name, slots.values())
        roles = [
            t
            for t, own in members.items()
            if any(s.name == "content_parts" for s in own)
        ]
        return self._message(
            name, slots.values(), complete=call("empty_content", map(literal, roles))
        )

    def _slots(self, holder: str, fields: Iterable[Field]) -> Iterator[_Slot]:
        for one in fields:
            name, node = snake_case(one.key), self._model.resolve(one.node)
            required = {"required": "True"} if one.required else {}
            if (union := self._named(one.node)) in _FLATTENED:
                yield from self._flattened(holder, one, union)
            elif one.key == "content" and (
                holder == "Message" or isinstance(node, Union)
            ):
                yield from self._carriers(one)
            elif (
                isinstance(node, Array)
                and not node.prefix
                and self._can_repeat(node.items)
            ):
                # The official decoder gives a request all its arrays.
                required = (
                    {"required": "True"} if holder == "RunAgentInput" else required
                )
                yield _Slot(
                    name,
                    one.key,
                    self._kind(node.items),
                    required | self._repeating(node.items),
                )
            elif f"{holder}.{name}" in _OBJECTS_AS_VALUES:
                yield _Slot(name, one.key, "VALUE")
            else:
                kind = self._kind(one.node)
                options = required if kind in _SCALARS.values() else {}
                is_plain = isinstance(node, Anything) or kind in _TOLD_BY_SHAPES
                yield _Slot(name, one.key, kind, options, is_plain)

    def _carriers(self, content: Field) -> Iterator[_Slot]:
        """Content has a field for each JSON type that it can have."""
        for node in self._model.alternatives(content.node):
            if isinstance(node, Array):
                options = {
                    "required": "True",
                    **self._repeating(node.items),
                    "only": "list",
                }
                yield _Slot(
                    "content_parts", content.key, self._kind(node.items), options
                )
            elif isinstance(node, Map | Ref):
                yield _Slot("activity_content", content.key, "STRUCT", {"only": "dict"})
            else:
                yield _Slot("content", content.key, "STRING", {"only": "str"})

    def _flattened(self, holder: str, outcome: Field, union: str) -> Iterator[_Slot]:
        within = {"within": literal(outcome.key)}
        yield _Slot(snake_case(outcome.key), "type", "STRING", within)
        for cls in self._classes(union, "type").values():
            own = [f for f in self._fields(cls) if f.key != "type"]
            for slot in self._slots(holder, own):
                slot.options.pop("required", None)
                yield _Slot(slot.name, slot.key, slot.kind, slot.options | within)

    def _kind(self, node: Node) -> str:
        name = self._named(node)
        resolved = self._model.resolve(node)
        if name and (isinstance(resolved, Record) or name in (*_ONE_OFS, *_MERGED)):
            return self.use(name)
        match resolved:
            case Scalar(kind) if kind in _SCALARS:
                return _SCALARS[kind]
            case Values(values) if all(isinstance(value, str) for value in values):
                return "STRING"
            case Map(Anything()):
                return "STRUCT"
            case _:
                return "VALUE"

    def _repeating(self, items: Node) -> dict[str, str]:
        if self._kind(items) in _OWN_NAMES:
            return {"repeated": "True"}
        return {"item": literal(self._named(items))}

    def _can_repeat(self, items: Node) -> bool:
        """Numbers would be packed, so an array of them is one Value."""
        return self._kind(items) not in ("INT64", "BOOL")

    def _named(self, node: Node) -> str:
        """Return the last name in a chain of aliases, or nothing."""
        name = ""
        while isinstance(node, Ref):
            name, body = node.name, self._model.definitions[node.name].body
            node = Anything() if isinstance(body, Record) else body
        return name

    def _classes(self, union: str, tag: str) -> dict[str, str]:
        is_defined = union in self._model.definitions
        return dict(self._model.classes_by(union, tag) or {}) if is_defined else {}

    def _fields(self, name: str) -> list[Field]:
        record = self._model.record(name)
        return list(record.fields.values()) if record else []

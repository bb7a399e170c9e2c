"""Checks a schema against what the generated package's fixed code needs."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from .._features import PARTS, Feature, with_those_brought
from .._problems import CodegenError, Problem, quote
from .model import Anything, Array, Map, Model, Node, Ref, Scalar, Values
from .names import attribute_name
from .needed_fields import (
    ANSWER_FIELDS,
    DEFAULTS,
    DISPENSABLE,
    EVENTS,
    FIELDS,
    PAYLOAD_EVENTS,
)
from .protocol import Protocol
from .unfinished_forks import unfinished_problems

_REMEDY = "restore it"


def check_compatibility(protocol: Protocol, features: Collection[Feature]) -> None:
    """Refuse a schema that the fixed code of these features would not work with."""
    if problems := _problems(protocol, features):
        by_part = {
            feature.name: _problems(protocol, with_those_brought([feature.name]))
            for feature in features
        }
        raise CodegenError(
            *(_with_parts_to_leave_out(problem, by_part) for problem in problems)
        )


def check_payload_events(protocol: Protocol, kinds: Collection[str]) -> None:
    """Refuse a kind of payload whose event or fields the schema lacks."""
    problems = []
    for kind, event in PAYLOAD_EVENTS.items():
        if kind in kinds and event not in protocol.events:
            place = protocol.model.definitions["Event"].place
            message = f"{kind} payloads are sent as {event}, which is gone"
            problems.append(
                Problem(place, message, f"{_REMEDY}, or remove those payloads")
            )
    for name, fields in ANSWER_FIELDS.items() if "answer" in kinds else ():
        found = _record_problems(protocol, name, fields.split(), name == "ResumeEntry")
        problems += [
            replace(it, remedy=f"{it.remedy}, or remove the payloads' answers")
            for it in found
        ]
    if problems:
        raise CodegenError(*problems)


def _with_parts_to_leave_out(
    problem: Problem, by_part: dict[str, list[Problem]]
) -> Problem:
    """Name the parts that have a problem, unless no package can be without it."""
    needing = [name for name, problems in by_part.items() if problem in problems]
    if not needing or "models" in needing:
        return problem
    way_out = f"leave out {', '.join(needing)}: --only and --with choose the parts"
    return replace(problem, remedy=f"{problem.remedy}, or {way_out}")


def _dropped(protocol: Protocol) -> set[str]:
    """Return the definitions that went with the events that the schema has dropped."""
    gone = [
        pattern
        for pattern, events in DISPENSABLE.items()
        if not any(_event_type(name) in protocol.events for name in events.split())
    ]
    names = *FIELDS, *(name for name in DISPENSABLE if "*" not in name)
    dropped = {name for name in names if any(fnmatchcase(name, p) for p in gone)}
    # A history can hold a kind of message that no event makes.
    has_messages = "Message" in protocol.model.definitions
    messages = protocol.model.alternatives(Ref("Message")) if has_messages else ()
    return {name for name in dropped if Ref(name) not in messages}


def _event_type(name: str) -> str:
    return attribute_name(name).upper()


def _problems(protocol: Protocol, features: Collection[Feature]) -> list[Problem]:
    dropped = _dropped(protocol)
    needs, built = dict[str, str](), set[str]()
    for feature in features:
        not_needed = dropped if feature.adapts else set[str]()
        built |= set(feature.makes) - not_needed
        for name, fields in FIELDS.items():
            if name not in not_needed and any(
                fnmatchcase(name, p) for p in feature.uses
            ):
                needs[name] = fields
    problems = [*_event_problems(protocol, needs), *_default_problems(protocol, needs)]
    if any(name.endswith("Message") for name in needs):
        problems += _message_problems(protocol, needs)
    if PARTS["consumer"] in features:
        problems += [*_text_problems(protocol), *unfinished_problems(protocol.model)]
    if "ToolMessage" in needs and "ContentPart" not in protocol.model.definitions:
        problems.append(_missing(protocol, "ContentPart"))
    for feature in features:
        for name, fields in feature.relies_on.items():
            if not (feature.adapts and name in dropped):
                needs[name] = f"{needs.get(name, '')} {fields}"
    for name, fields in needs.items():
        problems += _record_problems(protocol, name, fields.split(), name in built)
    return problems


def _event_problems(protocol: Protocol, used: Collection[str]) -> Iterator[Problem]:
    definitions = protocol.model.definitions
    enum = definitions["EventType"]
    listed = enum.body.values if isinstance(enum.body, Values) else ()
    for kind in listed:
        if not isinstance(kind, str) or kind not in protocol.events:
            message = f"EventType lists {quote(kind)}, but Event has no such event"
            yield Problem(
                enum.place, message, "add the event to Event, or drop the type"
            )
    for kind in sorted(protocol.events.keys() - set(map(str, listed))):
        message = f"Event has an event of type {quote(kind)}, which EventType lacks"
        yield Problem(enum.place, message, "add the type to EventType")
    for name, count in Counter(protocol.events.values()).items():
        if count > 1:
            message = f"{name} stands for {count} types of event"
            yield Problem(definitions[name].place, message, "define an event for each")
    for name in EVENTS:
        kind = _event_type(name)
        if f"{name}Event" in used and protocol.events.get(kind) != f"{name}Event":
            message = f"the generated code relies on {kind}, as {name}Event"
            yield Problem(definitions["Event"].place, message, _REMEDY)


def _message_problems(protocol: Protocol, used: Collection[str]) -> Iterator[Problem]:
    if "Message" not in protocol.model.definitions:
        yield _missing(protocol, "Message")
        return
    members = protocol.model.alternatives(Ref("Message"))
    place = protocol.model.definitions["Message"].place
    for name in used:
        if name.endswith("Message") and Ref(name) not in members:
            yield Problem(
                place, f"the generated code relies on {name} being a Message", _REMEDY
            )
    if protocol.model.classes_by("Message", "role") is None:
        message = "the generated code relies on messages being objects that their role tells apart"
        yield Problem(place, message, _REMEDY)
    for member in members:
        if isinstance(member, Ref):
            yield from _record_problems(protocol, member.name, ["id", "role"], False)


def _text_problems(protocol: Protocol) -> Iterator[Problem]:
    """Check that the reducer can make the message of each role that text may have."""
    model = protocol.model
    start = model.record("TextMessageStartEvent")
    if "Message" not in model.definitions or not (start and "role" in start.fields):
        return
    roles = model.resolve(start.fields["role"].node)
    for role, name in (model.classes_by("Message", "role") or {}).items():
        if isinstance(roles, Values) and role in roles.values and name not in FIELDS:
            record = model.record(name)
            content = record.fields.get("content") if record else None
            mark = "" if content and content.required else "?"
            needs = ["id", "role", f"content{mark}:text"]
            yield from _record_problems(protocol, name, needs, True)


def _default_problems(protocol: Protocol, used: Collection[str]) -> Iterator[Problem]:
    for (name, key), default in DEFAULTS.items():
        record = protocol.model.record(name)
        field = record.fields.get(key) if record else None
        if name in used and field and field.notes.default not in (None, default):
            message = (
                f"the generated code relies on an absent {name}.{key} meaning {default}"
            )
            yield Problem(field.place, message, _REMEDY)


def _missing(protocol: Protocol, name: str) -> Problem:
    message = f"the generated code relies on {name}, which is missing or not an object"
    return Problem(f"{protocol.file}#/$defs/{name}", message, _REMEDY)


def _record_problems(
    protocol: Protocol, name: str, needs: list[str], is_built: bool
) -> Iterator[Problem]:
    model = protocol.model
    record = model.record(name)
    if record is None:
        yield _missing(protocol, name)
        return
    known = set()
    for need in needs:
        marked, _, kind = need.partition(":")
        key, kind = marked.removesuffix("?"), kind or "string"
        field = record.fields.get(key)
        relies = f"the generated code relies on {name}.{key}"
        if field is None:
            yield Problem(
                model.definitions[name].place, f"{relies}, which is gone", _REMEDY
            )
        elif key == marked and not field.required:
            yield Problem(field.place, f"{relies} being required", _REMEDY)
        elif key != marked and model.lists_null(field.node):
            message = f"{relies} never being null, which would be written as absent"
            yield Problem(field.place, message, "drop null: the field is optional")
        elif not _is_kind(model, field.node, kind):
            yield Problem(field.place, f"{relies} being of type {kind}", _REMEDY)
        elif field.attribute != attribute_name(key):
            clashing = [
                k for k in record.fields if attribute_name(k) == attribute_name(key)
            ]
            message = f"{' and '.join(map(quote, clashing))} would be one attribute"
            yield Problem(
                field.place, f"{relies}, and {message}", "rename the new field"
            )
        if key == marked:
            known.add(key)
    for field in record.fields.values() if is_built else ():
        if field.required and field.key not in known and not model.constant(field):
            message = f"the generated code makes {name}, and has no value for {quote(field.key)}"
            yield Problem(field.place, message, "make the field optional")


def _is_kind(model: Model, node: Node, kind: str) -> bool:
    members = model.alternatives(node)
    if kind == "text":
        return any(_kind(member) in ("string", "any") for member in members)
    if kind.endswith("[]"):
        return all(
            isinstance(m, Array) and _is_kind(model, m.items, kind[:-2])
            for m in members
        )
    if kind in model.definitions:
        return all(m in model.alternatives(Ref(kind)) for m in members)
    return kind == "any" or all(_kind(member) == kind for member in members)


def _kind(node: Node) -> str:
    if isinstance(node, Scalar):
        return node.type
    if isinstance(node, Values):
        return "string" if all(type(v) is str for v in node.values) else "mixed"
    kinds = {Array: "array", Map: "map", Ref: "object", Anything: "any"}
    return kinds.get(type(node), "nothing")

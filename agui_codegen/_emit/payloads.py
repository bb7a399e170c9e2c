"""Plans the typed accessors for an application's own payloads."""

import copy
from dataclasses import dataclass
from typing import Any

from .._options import Payloads, Source
from .._problems import failure, quote
from .._schema.documents import Document, Documents, Place, find
from .._schema.interpreter import Interpreter, name_of
from .._schema.model import Anything, Map, Model, Ref
from .._schema.names import distinct_names, pascal_case, snake_case

_DISPATCHERS = ("PayloadDispatcher", "AsyncPayloadDispatcher")
_IMPORTED_NAMES = ("AsyncDispatcher", "Callable", "DecodeError", "Dispatcher")


@dataclass(frozen=True)
class PayloadPlan:
    wire_name: str
    suffix: str
    """What the names of its functions end in."""

    cls: str
    place: Place


@dataclass(frozen=True)
class PayloadsPlan:
    model: Model
    state: PayloadPlan | None
    custom: list[PayloadPlan]
    activities: list[PayloadPlan]
    tools: list[PayloadPlan]
    tool_schemas: dict[str, Any]

    @property
    def exports(self) -> list[str]:
        groups = [
            (self.custom, ("read_custom", "make_custom")),
            (self.activities, ("read_activity", "make_activity")),
            (self.tools, ("read_arguments", "make_arguments", "make_tool")),
        ]
        functions = [
            f"{v}_{p.suffix}" for plans, verbs in groups for p in plans for v in verbs
        ]
        functions += ["read_state", "make_state_snapshot"] if self.state else []
        return [*self.model.definitions, *_DISPATCHERS, *functions]


def plan_payloads(payloads: Payloads) -> PayloadsPlan:
    documents = Documents()
    interpreter = Interpreter(documents, [*_DISPATCHERS, *_IMPORTED_NAMES])

    def declare(files: dict[str, Source], noun: str) -> list[PayloadPlan]:
        # An activity's handler must not take the place of `on_activity_delta`.
        taken = ("snapshot", "delta") if noun == "Content" else ()
        suffixes = distinct_names(files, snake_case, taken)
        plans = []
        for name in sorted(files):
            place = _load(documents, files[name])
            is_named = place.pointer or "title" in place
            wanted = name_of(place) if is_named else pascal_case(name) + noun
            plans.append(
                PayloadPlan(
                    name, suffixes[name], interpreter.declare(place, wanted), place
                )
            )
        return plans

    state = declare({"app": payloads.state} if payloads.state else {}, "State")
    custom = declare(dict(payloads.custom), "Value")
    activities = declare(dict(payloads.activities), "Content")
    tools = declare(dict(payloads.tools), "Arguments")
    model = interpreter.finish()
    for activity in activities:
        if not any(
            isinstance(m, Ref | Map | Anything)
            for m in model.alternatives(Ref(activity.cls))
        ):
            message = (
                f"the content of activity {quote(activity.wire_name)} is not an object"
            )
            raise failure(activity.place, message, "wrap it in one, as AG-UI requires")
    schemas = {tool.wire_name: _self_contained(documents, tool.place) for tool in tools}
    return PayloadsPlan(
        model, next(iter(state), None), custom, activities, tools, schemas
    )


def _load(documents: Documents, source: Source) -> Place:
    place = find(documents.load(source.file), source.fragment)
    if place is None:
        where = f"{source.file}#{source.fragment}"
        raise failure(
            where, "the file has no such schema", "correct what follows the #"
        )
    return place


def _self_contained(documents: Documents, start: Place) -> Any:
    """Return a schema for a model to read, with all that it refers to under `$defs`."""
    names: dict[Place, str] = {}
    pending: list[Place] = []

    def rewritten(place: Place) -> Any:
        schema = copy.deepcopy(place.schema)
        if isinstance(schema, dict):
            for keyword in ("$schema", "$id", "$anchor", "$defs", "definitions"):
                schema.pop(keyword, None)
        for inner in Document(place.document.path, schema).root.walk():
            if "$ref" in inner:
                target = documents.follow(
                    Place(place.document, place.pointer, inner.schema)
                )
                if target != start and target not in names:
                    stem = pascal_case(name_of(target))
                    names[target] = (
                        f"{stem}{len(names)}" if stem in names.values() else stem
                    )
                    pending.append(target)
                inner.schema["$ref"] = (
                    f"#/$defs/{names[target]}" if target != start else "#"
                )
        return schema

    root = rewritten(start)
    for place in pending:
        root.setdefault("$defs", {})[names[place]] = rewritten(place)
    return root

"""Plans the typed accessors for an application's own payloads."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._options import Payloads, Sources
from .._problems import failure, quote
from .._schema.documents import Documents
from .._schema.interpreter import Interpreter
from .._schema.model import Anything, Map, Model, Ref, references
from .._schema.names import distinct_names, pascal_case, snake_case
from .._schema.naming import is_anonymous, name_of, title_of
from .._schema.places import Place
from .._schema.tools import read_tools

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
    tool_descriptions: dict[str, str]

    @property
    def class_names(self) -> list[str]:
        return list(self.model.definitions)

    @property
    def written_back(self) -> frozenset[str]:
        """The definitions that the state and the activities are made of."""
        names = [plan.cls for plan in (self.state, *self.activities) if plan]
        for name in names:
            used = references(self.model.definitions[name].body)
            names += set(used).difference(names)
        return frozenset(names)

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
        return [*self.class_names, *_DISPATCHERS, *functions]


def plan_payloads(payloads: Payloads, sources: Sources) -> PayloadsPlan:
    documents = Documents(sources.refs)
    for source in payloads.files:  # So that any can refer to another by its $id.
        documents.load(source.file)
    interpreter = Interpreter(
        documents,
        [*_DISPATCHERS, *_IMPORTED_NAMES],
        documents.chosen_names(sources.names),
    )

    defined = read_tools(documents, payloads)
    named = (
        {"app": payloads.state} if payloads.state else {},
        payloads.custom,
        payloads.activities,
    )
    groups = [{k: documents.require(v) for k, v in files.items()} for files in named]
    groups.append({name: tool.place for name, tool in defined.items()})
    for places in groups:
        for place in places.values():
            interpreter.survey(place)

    def declare(places: Mapping[str, Place], noun: str) -> list[PayloadPlan]:
        # An activity's handler must not take the place of `on_activity_delta`.
        taken = ("snapshot", "delta") if noun == "Content" else ()
        suffixes = distinct_names(places, snake_case, taken)
        plans = []
        for name, place in sorted(places.items()):
            has_key = place.pointer and not is_anonymous(place)
            wanted = (
                name_of(place)
                if has_key
                else title_of(place) or pascal_case(name) + noun
            )
            cls = interpreter.declare(place, wanted)
            plans.append(PayloadPlan(name, suffixes[name], cls, place))
        return plans

    nouns = "State", "Value", "Content", "Arguments"
    state, custom, activities, tools = map(declare, groups, nouns)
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
        model,
        next(iter(state), None),
        custom,
        activities,
        tools,
        schemas,
        {name: tool.description for name, tool in defined.items()},
    )


def _self_contained(documents: Documents, start: Place) -> Any:
    """Return a schema for a model to read, with all that it refers to under `$defs`."""
    names: dict[Place, str] = {}
    pending: list[Place] = []

    def rewritten(place: Place) -> Any:
        schema = copy.deepcopy(place.schema)
        if isinstance(schema, dict):
            for keyword in ("$schema", "$id", "$anchor", "$defs", "definitions"):
                schema.pop(keyword, None)
        for inner in list(Place(place.document, place.pointer, schema).walk()):
            for keyword in ("$id", "$anchor") if isinstance(inner.schema, dict) else ():
                inner.schema.pop(keyword, None)
            if "$ref" in inner:
                target = documents.follow(inner)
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

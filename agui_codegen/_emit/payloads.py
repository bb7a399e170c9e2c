"""Plans the typed accessors for an application's own payloads."""

import copy
from dataclasses import dataclass
from typing import Any

from .._config import Payloads, Sources, is_type
from .._problems import failure, quote
from .._schema.documents import Documents
from .._schema.interpreter import Interpreter
from .._schema.model import Anything, Map, Model, Ref, references
from .._schema.name_clashes import root_of
from .._schema.names import distinct_names, pascal_case, snake_case
from .._schema.naming import name_of
from .._schema.own_protocol import OwnProtocol
from .._schema.places import Place
from .._schema.tools import read_tools

_DISPATCHERS = ("PayloadDispatcher", "AsyncPayloadDispatcher")
_IMPORTED_NAMES = (
    *("AsyncDispatcher", "Conversation", "DecodeError", "Dispatcher", "PAYLOADS"),
    *("ReadOptions",),
)


@dataclass(frozen=True)
class PayloadPlan:
    kind: str
    wire_name: str
    suffix: str
    """What the names of its functions end in."""

    cls: str
    """The annotation of its values."""

    place: Place | None = None
    reference: str = ""
    """The application's own type or function, if no schema describes it."""

    @property
    def stem(self) -> str:
        """What follows `read_` and `on_`."""
        word = "arguments" if self.kind == "tool" else self.kind
        return word if self.kind == "state" else f"{word}_{self.suffix}"


@dataclass(frozen=True)
class PayloadsPlan:
    model: Model
    all: list[PayloadPlan]
    schemas: dict[tuple[str, str], Any]
    """By kind and name, those that the package sends: of tools, and of answers."""

    tool_descriptions: dict[str, str]

    def of(self, *kinds: str) -> list[PayloadPlan]:
        return [payload for payload in self.all if payload.kind in kinds]

    @property
    def in_events(self) -> list[PayloadPlan]:
        """Those that have a handler. An answer comes in a request."""
        return [payload for payload in self.all if payload.kind != "answer"]

    @property
    def own_modules(self) -> dict[str, str]:
        """The application's modules that annotations name, and what they call each."""
        types = (p.reference for p in self.all if p.reference and is_type(p.reference))
        modules = sorted({reference.partition(":")[0] for reference in types})
        return {module: _alias(module) for module in modules}

    @property
    def class_names(self) -> list[str]:
        return list(self.model.own_definitions)

    @property
    def written_back(self) -> frozenset[str]:
        """The definitions that the state and the activities are made of."""
        names = [plan.cls for plan in self.of("state", "activity") if plan.place]
        for name in names:
            used = references(self.model.definitions[name].body)
            names += set(used).difference(names)
        return frozenset(names)

    @property
    def exports(self) -> list[str]:
        functions = [f"read_{payload.stem}" for payload in self.all]
        functions += [f"make_{p.stem}" for p in self.all if p.kind != "state"]
        functions += [f"make_tool_{tool.suffix}" for tool in self.of("tool")]
        functions += ["make_state_snapshot"] if self.of("state") else []
        return [*self.class_names, *_DISPATCHERS, *functions]


def plan_payloads(
    payloads: Payloads, sources: Sources, protocol: OwnProtocol | None = None
) -> PayloadsPlan:
    documents = Documents(sources.refs, protocol)
    for source in payloads.files:  # So that any can refer to another by its $id.
        documents.load(source.file)
    interpreter = Interpreter(
        documents,
        [*_DISPATCHERS, *_IMPORTED_NAMES],
        documents.chosen_names(sources.names),
    )

    defined = read_tools(documents, payloads)
    groups = {
        kind: {name: documents.require(source) for name, source in sources.items()}
        for kind, sources in payloads.by_kind.items()
        if kind != "tool"
    }
    groups["tool"] = {name: tool.place for name, tool in defined.items()}
    roots = {
        (kind, name): root_of(kind, name, places[name])
        for kind, places in groups.items()
        for name in sorted(places)
    }
    classes = interpreter.declare_payloads(roots)

    plans = []
    for kind, places in groups.items():
        own = {name: it for (k, name), it in payloads.own.items() if k == kind}
        # An activity's handler must not take the place of `on_activity_delta`.
        taken = ("snapshot", "delta") if kind == "activity" else ()
        for name, suffix in sorted(
            distinct_names(places | own, snake_case, taken).items()
        ):
            if name in own:
                plans.append(
                    PayloadPlan(
                        kind, name, suffix, _annotation(own[name]), None, own[name]
                    )
                )
                continue
            cls = classes[kind, name]
            plans.append(PayloadPlan(kind, name, suffix, cls, places[name]))
    model = interpreter.finish()
    for plan in plans:
        if plan.kind == "activity" and plan.place:
            members = model.alternatives(Ref(plan.cls))
            if not any(isinstance(member, Ref | Map | Anything) for member in members):
                message = (
                    f"the content of activity {quote(plan.wire_name)} is not an object"
                )
                raise failure(plan.place, message, "wrap it in one, as AG-UI requires")
    return PayloadsPlan(
        model,
        plans,
        {
            (kind, name): _self_contained(documents, place)
            for kind in ("answer", "tool")
            for name, place in groups[kind].items()
        },
        {name: tool.description for name, tool in defined.items()},
    )


def _annotation(reference: str) -> str:
    """A function's arguments are its keywords."""
    module, _, name = reference.partition(":")
    return f"{_alias(module)}.{name}" if is_type(reference) else "dict[str, Any]"


def _alias(module: str) -> str:
    return f"_own_{module.replace('.', '_')}"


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

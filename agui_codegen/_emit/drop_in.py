"""What `--drop-in` changes: how a class is spelt, and the official SDK's modules."""

import keyword
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial

from .._resources import DEFAULT_SCHEMA
from .._schema.model import Field, Model, Record
from .._schema.protocol import Protocol, load_protocol
from .backends import FieldFacts, Pydantic
from .rendering import render
from .source import call, literal

CLASSES_FILE = "_generated/models.py"
PUBLIC_FILES = ("core/__init__.py", "encoder/__init__.py", "_generated/version.py")

# Where the SDK has a name, if its ending does not tell.
_ALSO_CAPABILITIES = {"SubagentInfo", "SubAgentInfo"}
_ALSO_EVENTS = {
    *("EventType", "TokenUsage", "TextMessageRole"),
    *("ReasoningMessageRole", "ReasoningEncryptedValueSubtype"),
}
_IN_EVENTS_AND_TYPES = {"Interrupt", "Message", "Role", "RunAgentInput", "State"}
_ONLY_IN_SUBMODULES = {
    *("Attributable", "SubagentRunId", "TextMessageRole"),
    *("ConfiguredBaseModel", "GeneratedBaseModel"),
}
_NOT_IN_CORE = re.compile(
    "Json(Patch|PatchOperation|Pointer)|(Add|Remove|Replace|Move|Copy|Test)Operation"
)
_USAGE_HELPERS = ["aggregate_token_usage", "token_usage_from_langchain_metadata"]

# The SDK dumps these by wire names, so that a patch has `from`.
_DUMPED_BY_ALIAS = ("MoveOperation", "CopyOperation")


@cache
def _official_model() -> Model:
    return load_protocol(DEFAULT_SCHEMA).model


def _counterpart(name: str) -> Record | None:
    """Return the SDK's class of this name."""
    official = _official_model()
    return official.record(name) if name in official.definitions else None


def new_required_fields(protocol: Protocol) -> list[str]:
    """Return the fields that a framework, written for the SDK's classes, will not pass."""
    model = protocol.model
    return [
        f"{name}.{key}"
        for name, definition in model.definitions.items()
        if isinstance(definition.body, Record) and (official := _counterpart(name))
        for key, field in definition.body.fields.items()
        if field.required and not model.constant(field)
        if not (key in official.fields and official.fields[key].required)
    ]


class DropIn(Pydantic):
    """Spells the classes so that they look to other code as the SDK's do."""

    enum_bases = "str, Enum"
    shares_attribution = False
    has_closed_classes = False

    def bases(self, parent: str | None, is_open: bool) -> list[str]:
        return [parent or "GeneratedBaseModel"]

    def class_options(self, name: str, fields: Collection[FieldFacts]) -> list[str]:
        options = ["serialize_by_alias=True"] if name in _DUMPED_BY_ALIAS else []
        if any("pattern" in self.field_options(f) for f in fields):
            options.append('regex_engine="python-re"')
        return options

    def class_lines(self, name: str, fields: Collection[Field]) -> list[str]:
        official = _counterpart(name)
        added = [f for f in fields if official and f.key not in official.fields]
        names = "".join(f"{literal(field.attribute)}, " for field in added)
        return [f"_fork_fields = ({names.rstrip()})"] if added else []

    def aliases(self, field: FieldFacts) -> dict[str, str]:
        key = literal(field.key)
        if keyword.iskeyword(field.key):
            return {"alias": key}
        # pydantic's `to_camel` has its own way with anything but plain words.
        if field.needs_alias or not re.fullmatch("[a-z]+(_[a-z]+)*", field.attribute):
            return {"validation_alias": key, "serialization_alias": key}
        return {}

    def default(self, field: FieldFacts) -> str | None:
        default = super().default(field)
        return call("optional", []) if default == "None" else default


def sdk_modules(defined: Collection[str]) -> dict[str, Callable[[], str]]:
    """Return the writers of `ag_ui.core`. A fork's names go where their kin are."""
    names = {n for n in defined if not _NOT_IN_CORE.fullmatch(n)} - {"PROTOCOL_VERSION"}
    capabilities = {
        n for n in names if n.endswith("Capabilities") or n in _ALSO_CAPABILITIES
    }
    events = {n for n in names if n.endswith(("Event", "Outcome")) or n in _ALSO_EVENTS}
    types = names - capabilities - events
    beside_types = {
        ".._sdk": {"AGUI_METADATA_KEY"} - names,
        ".._sdk_model": {"ConfiguredBaseModel", "GeneratedBaseModel"} - names,
        ".deprecated": {"BinaryInputContent"} - names,
    }
    in_core = {
        ".capabilities": capabilities,
        ".events": events - _ONLY_IN_SUBMODULES,
        ".token_usage": _USAGE_HELPERS,
        ".types": types.union(*beside_types.values()) - _ONLY_IN_SUBMODULES,
        ".version": ["PROTOCOL_VERSION"],
    }
    beside_events = {
        "..models": events | (types & _IN_EVENTS_AND_TYPES),
        ".types": ["ConfiguredBaseModel"],
    }
    version = {"..models": ["PROTOCOL_VERSION"]}
    return {
        "core/__init__.py": _module("The official SDK's names.", in_core),
        "core/capabilities.py": _module(
            "What an agent says that it can do.", {"..models": capabilities}
        ),
        "core/events.py": _module("The events.", beside_events),
        "core/types.py": _module(
            "Requests, messages and their parts.", {"..models": types, **beside_types}
        ),
        "core/version.py": _module("The protocol's version.", version),
        "_generated/version.py": _module("The protocol's version.", version),
    }


def _module(summary: str, sources: Mapping[str, Collection[str]]) -> Callable[[], str]:
    return partial(
        render,
        "reexports.py",
        summary=summary,
        sources={
            module: sources[module] for module in sorted(sources) if sources[module]
        },
        exports=[name for names in sources.values() for name in names],
    )

"""Has pydantic describe a type, and mends what its own schemas leave out."""

from collections.abc import Iterator
from enum import Flag
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, SkipJsonSchema

from ._two_way_schema import (
    SENDS_NONE,
    UNSTATED,
    VALIDATED,
    Description,
    Schema,
    alternatives,
    subschemas,
    target_of,
)

_CLASSES = "model", "dataclass", "typed-dict"
_VALIDATORS = "function-before", "function-wrap", "function-plain"
_TAG_KEYS = "$tagKeys"
"""Marks a union with the names that its tag may have."""

_NOT_READ_BACK = {
    "json": "a Json field, which is read as text and written parsed; use its inner type",
    "generator": "an Iterable field, which can be written only once; use a list",
}


def describe(adapter: TypeAdapter[Any]) -> Description:
    description = Description({}, {})
    description.read = _Generator(description).whole(adapter, "validation")
    description.written = _Generator(description).whole(adapter, "serialization")
    _require_tags(description.read)
    _require_tags(description.written)
    return description


class _Generator(GenerateJsonSchema):
    """It follows pydantic's core schema, and notes the problems that it meets."""

    def __init__(self, description: Description) -> None:
        super().__init__()
        self._description = description
        self._classes: list[tuple[str, Any]] = [("it", {})]
        """The name and the configuration of each class that is being described."""

    def whole(self, adapter: TypeAdapter[Any], mode: JsonSchemaMode) -> Schema:
        return self.generate(adapter.core_schema, mode)

    def generate_inner(self, schema: Any) -> Schema:
        is_class = schema["type"] in _CLASSES
        if is_class:
            name = getattr(schema.get("cls"), "__name__", "it")
            self._classes.append((name, schema.get("config", {})))
        is_read = self.mode == "validation"
        described = self._as_read(schema) if is_read else self._as_written(schema)
        if is_class:
            self._classes.pop()
        return described

    def _as_read(self, schema: Any) -> Schema:
        self._check_type(schema)
        if "fields" in schema and schema["type"] != "dataclass":
            schema = self._under_written_names(schema)
        described = self._with_keys(schema, super().generate_inner(schema))
        if schema["type"] in _VALIDATORS:
            return {**described, VALIDATED: True}
        return described

    def _as_written(self, schema: Any) -> Schema:
        serializer = schema.get("serialization", {})
        if "return_schema" in serializer and not _is_pydantics(serializer):
            self._description.has_serializers = True
            # A type that describes itself, such as a URL, would pass over the serializer.
            bare: Any = {**schema, "metadata": {**schema.get("metadata", {})}}
            bare["metadata"].pop("pydantic_js_functions", None)
            return super().generate_inner(bare)
        own = serializer or schema.get("lax_schema", {}).get("serialization", {})
        writer = _function_of(own).__qualname__ if _is_pydantics(own) else ""
        if writer.startswith("ImportString."):
            self._unreadable(
                "has an ImportString, which imports whatever a sender names;"
                " use a Literal of the names that you allow"
            )
        if "secret" in writer:
            self._unwritable(
                "has a secret, which is written as asterisks; give that field a default"
                " and exclude=True, or a serializer"
            )
        described = self._with_keys(schema, super().generate_inner(schema))
        self._check_fields(schema, described)
        return described

    def _with_keys(self, schema: Any, described: Schema) -> Schema:
        """pydantic says nothing of most keys of a map, nor of those that miss a pattern."""
        if "keys_schema" in schema and described.get("type") == "object":
            for values in described.pop("patternProperties", {}).values():
                described["additionalProperties"] = values or True
            described["propertyNames"] = self.generate_inner(schema["keys_schema"])
        return described

    def union_schema(self, schema: Any) -> Schema:
        """A member that `SkipJsonSchema` hides is read and sent all the same."""
        # A choice may come with a label.
        choices: list[Any] = [it if "type" in it else it[0] for it in schema["choices"]]
        shown = list(map(_unskipped, choices))
        if shown == choices:
            return super().union_schema(schema)
        if self.mode == "validation":
            return {**super().union_schema(schema), VALIDATED: True}
        whole: Any = {**schema, "choices": shown}
        return super().union_schema(whole)

    def enum_schema(self, schema: Any) -> Schema:
        if issubclass(schema["cls"], Flag):  # Its members can be combined.
            return {"title": schema["cls"].__name__, "type": "integer"}
        return super().enum_schema(schema)

    def tagged_union_schema(self, schema: Any) -> Schema:
        described, tag = super().tagged_union_schema(schema), schema["discriminator"]
        if callable(tag):  # Data may fit several of its members.
            return {"anyOf": described["oneOf"]}
        keys = [tag] if isinstance(tag, str) else [path[0] for path in tag]
        return {**described, _TAG_KEYS: keys}

    def ser_schema(self, schema: Any) -> Schema | None:
        """pydantic takes a serializer with no return type to change nothing."""
        described, function = super().ser_schema(schema), _function_of(schema)
        if function is str:
            return {"type": "string"}
        is_untyped = function and described is None and not _is_pydantics(schema)
        return {} if is_untyped else described

    def handle_invalid_for_json_schema(self, schema: object, error_info: str) -> Schema:
        return {UNSTATED: True}

    def emit_warning(self, kind: str, detail: str) -> None:
        """A default that has no JSON form does not matter here."""

    def _check_type(self, schema: Any) -> None:
        config = self._classes[-1][1]
        encodings = {config.get(f"{way}_json_bytes", "utf8") for way in ("ser", "val")}
        if schema["type"] == "bytes" and len(encodings) > 1:
            self._unwritable(
                "reads bytes in one encoding and writes another; set ser_json_bytes"
                " and val_json_bytes alike"
            )
        if schema["type"] in _NOT_READ_BACK and "serialization" not in schema:
            self._unwritable(f"has {_NOT_READ_BACK[schema['type']]}")

    def _under_written_names(self, schema: Any) -> Any:
        """Of the names that a field is read under, keep the one that is written."""
        fields: dict[str, Any] = {}
        for name, field in _fields_of(schema).items():
            written = field.get("serialization_alias") or name
            paths = list(_read_paths(name, field, self._classes[-1][1]))
            is_read = [written] in paths
            keys = [written] if is_read else [it[0] for it in paths if len(it) == 1]
            fields[name] = {**field, "validation_alias": keys[0]} if keys else field
            if not keys:
                self._unreadable(
                    f"reads {name} only by an AliasPath, which a schema cannot state;"
                    " nest a class there, or add a plain name with AliasChoices"
                )
            if not (is_read or field.get("serialization_exclude")):
                self._unwritable(
                    f"reads {'.'.join(map(str, paths[0]))} but writes {written}; give"
                    " each field one name on the wire, as Field(alias=...) does"
                )
            if field.get("init") is False:
                self._description.computed_keys.add(written)
            if field.get("serialization_exclude_if") and _is_required(field):
                self._unwritable(f"needs {name}, but may exclude it; give it a default")
        is_listed = isinstance(schema["fields"], list)
        return {**schema, "fields": list(fields.values()) if is_listed else fields}

    def _check_fields(self, schema: Any, described: Schema) -> None:
        for field in schema.get("computed_fields", ()):
            key = field.get("alias") or field["property_name"]
            self._description.computed_keys.add(key)
        if "properties" not in described or schema["type"] in ("model", "dataclass"):
            return
        owner, config = self._classes[-1]
        for name, field in _fields_of(schema).items():
            if not self.field_is_present(field) or "serialization_exclude_if" in field:
                continue
            stated = described["properties"].get(field.get("serialization_alias", name))
            if stated is None:
                if (
                    _is_required(field)
                    or config.get("extra_fields_behavior") == "forbid"
                ):
                    self._description.unstated.append(
                        f"{owner}.{name} is sent, but is kept out of the schema;"
                        " remove SkipJsonSchema"
                    )
            elif stated.get("default", ...) is None:
                stated[SENDS_NONE] = f"{owner}.{name}"

    def _unwritable(self, problem: str) -> None:
        self._description.unwritable.append(f"{self._classes[-1][0]} {problem}")

    def _unreadable(self, problem: str) -> None:
        self._description.unreadable.append(f"{self._classes[-1][0]} {problem}")


def _function_of(serializer: Any) -> Any:
    function = serializer.get("function")
    return getattr(function, "func", function)  # It may be a partial.


def _is_pydantics(serializer: Any) -> bool:
    """The serializers of pydantic's own types write what those types' schemas say."""
    module = getattr(_function_of(serializer), "__module__", None) or ""
    return module.partition(".")[0] in ("pydantic", "pydantic_extra_types")


def _unskipped(schema: Any) -> Any:
    hooks = schema.get("metadata", {}).get("pydantic_js_annotation_functions", ())
    skip: Any = SkipJsonSchema
    if any(isinstance(getattr(hook, "__self__", None), skip) for hook in hooks):
        return {key: it for key, it in schema.items() if key != "metadata"}
    return schema


def _fields_of(schema: Any) -> dict[str, Any]:
    fields: Any = schema.get("fields", {})
    return fields if hasattr(fields, "items") else {it["name"]: it for it in fields}


def _is_required(field: Any) -> bool:
    return bool(field["schema"]["type"] != "default" and field.get("required", True))


def _read_paths(name: str, field: Any, config: Any) -> Iterator[list[str | int]]:
    """An alias is a key, a path, or a list of paths."""
    alias: Any = field.get("validation_alias")
    if alias and config.get("validate_by_alias", True):
        if isinstance(alias, str):
            yield [alias]
        else:
            yield from alias if isinstance(alias[0], list) else [alias]
    if not alias or config.get("validate_by_name"):
        yield [name]


def _require_tags(whole: Schema) -> None:
    """A union needs its tag to choose a member, even if each member has a default."""
    definitions = whole.get("$defs", {})

    def require(tag: str, schema: Schema) -> None:
        target = target_of(schema, definitions)
        if (members := alternatives(target)) != [target]:
            for member in members:
                require(tag, member)
        elif tag in target.get("properties", ()):
            required = {tag, *target.get("required", ())}
            target["required"] = [
                key for key in target["properties"] if key in required
            ]

    for schema in subschemas(whole):
        for key in schema.pop(_TAG_KEYS, ()):
            require(key, schema)

"""A tool that is one of the application's own functions, or a type of its arguments."""

import dataclasses
from functools import cached_property
from typing import Any

from .._errors import WarningHandler
from .._json import Json
from ._docstrings import read_docstring
from ._functions import Function, function_of
from ._own_type import OwnType
from ._two_way_schema import Schema


class OwnTool(OwnType):
    """A function's arguments are a dict of keywords."""

    def definition(self) -> tuple[str, Schema]:
        """Return the description and the parameters that a model is given."""
        schema = self.schema_as_read()
        return self._describe(schema), schema

    def schema(self) -> Schema:
        schema = super().schema()
        self._describe(schema)
        return schema

    def _describe(self, schema: Schema) -> str:
        """Move each parameter's description into the schema, and return the tool's."""
        fields, function = schema.get("properties", {}), self._function
        docstring = function.docstring if function else schema.get("description", "")
        with self._explained():
            description, notes = read_docstring(docstring)
        if function:
            schema.pop("title", None)
            schema.pop("description", None)
            for field in dataclasses.fields(function.parameters):
                metadata = getattr(field.type, "__metadata__", ())
                for note in (it for it in metadata if isinstance(it, str) and it):
                    notes[field.name] = note
        elif not notes or notes.keys() - fields.keys():
            return docstring  # Aliases hide which fields the notes are about.
        else:
            schema["description"] = description
        for name in notes.keys() & fields.keys():
            fields[name].setdefault("description", notes[name])
        return description

    def load(self, data: Json, warn: WarningHandler | None = None) -> Any:
        value = super().load(data, warn)
        if not self._function:
            return value
        return {it.name: getattr(value, it.name) for it in dataclasses.fields(value)}

    def dump(self, value: Any) -> Any:
        if self._function:
            return self.adapter.dump(self._type(**value), only=set(value))
        return super().dump(value)

    @cached_property
    def _function(self) -> Function | None:
        target = self._target
        with self._explained():
            function = function_of(target)
        # The generator imports nothing, so it took the variable's name for the tool's.
        variable = self.reference.replace(":", ".").rpartition(".")[2]
        if function and self.name == variable and function.name not in (None, variable):
            raise self._refusal(
                f"its decorator names it {function.name}; write"
                f' tools."{function.name}" = "{self.reference}"'
            )
        return function

    @property
    def _type(self) -> Any:
        return self._function.parameters if self._function else self._target

    @cached_property
    def cls(self) -> type | None:
        return None if self._function else super().cls

"""Compiles the readers, for a backend that has no engine of its own."""

from collections.abc import Iterator

from ..._schema.model import Field, Tagging
from ..source import literal
from .coverage import ROOTS
from .functions import Compiler


class ReaderCompiler(Compiler):
    verb = "read"

    def base(self, name: str, fields: list[Field]) -> Iterator[str]:
        parameters = f"value: models.{name}, data: JsonObject"
        yield f"def _{self.function(name)}({parameters}) -> None:"
        yield from (self._assignment(name, field) for field in fields)

    def record(self, name: str, fields: list[Field]) -> Iterator[str]:
        yield f"def {self.function(name)}(data: Any) -> models.{name}:"
        has_others = f"not schema.{name}.declares(data)"
        if required := sum(field.required for field in fields):
            yield f"    if len(data) > {required} and {has_others}:"
        else:
            yield f"    if type(data) is not dict or {has_others}:"
        yield "        raise Mismatch"
        yield f"    value = new(models.{name})"
        shared = [field.key for field in self.coverage.shared(name)]
        if shared:
            yield f"    _{self.function(self.layout.parents[name])}(value, data)"
        yield from (self._assignment(name, f) for f in fields if f.key not in shared)
        if (record := self.model.record(name)) and record.is_open:
            yield "    value.extra_members = None"
        yield "    return value"

    def _assignment(self, name: str, field: Field) -> str:
        key = literal(field.key)
        expression = self.field(name, field, f"data[{key}]")
        if self._is_looked_up_by(name, field):
            is_event = name in self.layout.event_types
            constant = self.layout.constant(name, field) or expression
            expression = f"_EVENT_TYPES[data[{key}]]" if is_event else constant
        elif not field.required:
            expression += f" if {key} in data else None"
        return f"    value.{field.attribute} = {expression}"

    def _is_looked_up_by(self, name: str, field: Field) -> bool:
        """Tell whether a reader is reached only by way of this tag, which is then right."""
        keys = {
            u.key for u in self.coverage.unions.values() if name in u.classes.values()
        }
        return keys == {field.key} and name not in self.coverage.lone

    def union(self, name: str, tagging: Tagging) -> Iterator[str]:
        table = self.table(name)
        entries = (
            f"{literal(t)}: {self.function(c)}" for t, c in tagging.classes.items()
        )
        yield f"{table}: dict[str, Callable[[Any], models.{name}]] = {{{', '.join(entries)}}}"
        yield f"def {self.function(name)}(data: Any) -> models.{name}:"
        yield f"    return {table}[data[{literal(tagging.key)}]](data)"

    def ending(self) -> Iterator[str]:
        for name in ROOTS:
            if name in self.coverage.classes or name in self.coverage.unions:
                yield f"schema.{name}.compiled = {self.function(name)}"

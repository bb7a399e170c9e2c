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
        yield f"def _{self.function(name)}({parameters}) -> int:"
        yield '    """Fill in the shared fields, and return how many the data has."""'
        yield f"    {' = '.join(f'value.{field.attribute}' for field in fields)} = None"
        yield "    present = 0"
        for field in fields:
            key = literal(field.key)
            expression = self.field(name, field, f"data[{key}]")
            yield f"    if {key} in data:"
            yield f"        value.{field.attribute} = {expression}"
            yield "        present += 1"
        yield "    return present"

    def record(self, name: str, fields: list[Field]) -> Iterator[str]:
        yield f"def {self.function(name)}(data: Any) -> models.{name}:"
        yield f"    value = new(models.{name})"
        shared = [field.key for field in self.coverage.shared(name)]
        required = sum(field.required for field in fields)
        if shared:
            parent = self.function(self.layout.parents[name])
            yield f"    {'shared = ' if required else ''}_{parent}(value, data)"
        # Counting the members is quicker than looking each one up.
        has_others = f"not schema.{name}.declares(data)"
        if required:
            known = f"{required} + shared" if shared else required
            yield f"    if len(data) > {known} and {has_others}:"
        else:
            yield f"    if data.__class__ is not dict or {has_others}:"
        yield "        raise Mismatch"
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

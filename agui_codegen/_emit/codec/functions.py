"""What compiling readers and compiling writers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from ..._schema.model import (
    Anything,
    Array,
    Field,
    Map,
    Node,
    Ref,
    Scalar,
    Tagging,
    Union,
    Values,
)
from ..._schema.names import distinct_names, snake_case
from ..._schema.patterns import to_python
from ..source import call, literal
from .coverage import Coverage

PARTS = (
    *("anything", "array", "boolean", "choice", "give_up", "integer", "matching"),
    *("new", "not_null", "open_object", "string", "text_or_array"),
)
"""What reading.py and writing.py offer, under the same names."""


class Compiler(ABC):
    """Writes a function for each covered class, and a table for each union."""

    verb: str

    def __init__(self, coverage: Coverage) -> None:
        self.coverage = coverage
        self.layout = coverage.layout
        self.model = coverage.layout.model
        self._stems = distinct_names(self.model.definitions, snake_case)
        self._patterns: dict[str, str] = {}

    def source(self) -> str:
        coverage = self.coverage
        shared = {
            self.layout.parents[name]: fields
            for name in coverage.classes
            if (fields := coverage.shared(name))
        }
        blocks = [self.base(name, fields) for name, fields in shared.items()]
        blocks += [
            self.record(name, fields) for name, fields in coverage.classes.items()
        ]
        blocks += [
            self.union(name, tagging) for name, tagging in coverage.unions.items()
        ]
        texts = ["\n".join(block) for block in [*blocks, self.ending()]]
        patterns = "\n".join(
            f"{name} = re.compile({literal(to_python(pattern))})"
            for pattern, name in self._patterns.items()
        )
        return "\n\n".join([patterns, *texts])

    @abstractmethod
    def base(self, name: str, fields: list[Field]) -> Iterator[str]: ...

    @abstractmethod
    def record(self, name: str, fields: list[Field]) -> Iterator[str]: ...

    @abstractmethod
    def union(self, name: str, tagging: Tagging) -> Iterator[str]: ...

    @abstractmethod
    def ending(self) -> Iterator[str]: ...

    def function(self, name: str) -> str:
        return f"{self.verb}_{self._stems[name]}"

    def table(self, name: str) -> str:
        return f"{self._stems[name]}_{self.verb.rstrip('e')}ers".upper()

    def field(self, name: str, field: Field, operand: str) -> str:
        """Return the expression that checks and converts a field's value."""
        if not self.coverage.covers(name, field):
            return f"give_up({operand})"
        function, *arguments = self._part(field.node)
        return call(function, [operand, *arguments])

    def _part(self, node: Node) -> list[str]:
        """Return a function, and what it takes after the value."""
        if name := self.coverage.named(node):
            return [self.function(name)]
        match self.model.resolve(node):
            case Scalar("string", {"pattern": [pattern]}):
                return ["matching", self._pattern(pattern, node)]
            case Scalar("integer", bounds):
                return ["integer", f"{bounds['minimum']:_}", f"{bounds['maximum']:_}"]
            case Scalar(kind):
                return [kind]
            case Values(values):
                return ["choice", *map(literal, values)]
            case Anything(nullable):
                return ["anything" if nullable else "not_null"]
            case Map():
                return ["open_object"]
            case Array(items, _, bounds):
                return ["array", self._callable(items), *map(str, bounds.values())]
            case Union([_, Array(items)]):
                return ["text_or_array", self._callable(items)]
            case other:
                raise AssertionError(f"{other} is not covered")

    def _callable(self, node: Node) -> str:
        function, *arguments = self._part(node)
        if arguments:
            return f"lambda item: {call(function, ['item', *arguments])}"
        return function

    def _pattern(self, pattern: str, node: Node) -> str:
        stem = self._stems[node.name] if isinstance(node, Ref) else len(self._patterns)
        return self._patterns.setdefault(pattern, f"_PATTERN_{stem}".upper())

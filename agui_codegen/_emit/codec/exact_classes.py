"""Annotates the covered classes so that msgspec accepts only what is valid.

`templates/_exact_model.py` explains the annotations.
"""

from ..._schema.model import Anything, Array, Field, Node, Record, Scalar
from ..._schema.patterns import to_python
from ..source import call, literal
from .msgspec_coverage import Coverage

HINT = "<hint>"
"""Stands in an annotation for the type that datamodel-code-generator writes."""


class ExactClasses:
    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        self._layout = coverage.layout
        self._model = coverage.layout.model
        self._imported = coverage.layout.imported

    def __contains__(self, name: str) -> bool:
        return name in self._coverage.classes or self._layout.is_base(name)

    def bases(self, name: str) -> list[str]:
        parent = self._layout.parents.get(name) or self._imported("ExactModel")
        bases = [parent, "kw_only=True"]
        if (tag := self._coverage.tag(name)) and (
            constant := self._model.constant(tag)
        ):
            value = constant.values[0]
            if tag.key != "type":  # That is msgspec's own default.
                bases.append(f"tag_field={literal(tag.key)}")
            bases.append(f"tag={literal(value)}")
        return bases

    def declare(
        self, name: str, field: Field, annotation: str, default: str | None
    ) -> tuple[str, str | None]:
        """Return a field's annotation and default, in place of the plain ones."""
        if self._layout.is_tag(name, field.key):
            return annotation, default
        if field == self._coverage.tag(name):
            value = self._layout.constant(name, field)
            return self.unread(annotation), f"{self._imported('tag')}({value})"
        constant = self._layout.constant(name, field)
        if constant and name in self._coverage.classes:
            default = f"{self._imported('filled')}({constant})"
        if self._coverage.covers(name, field):
            annotation = self._exact(field.node, annotation)
        else:
            annotation = self.unread(annotation)
        if not field.required:
            annotation = f"{self._imported('Omissible')}[{annotation}]"
        return annotation, default

    def unread(self, annotation: str) -> str:
        return f"{self._imported('Unread')}[{annotation}]"

    def _exact(self, node: Node, annotation: str) -> str:
        resolved = self._model.resolve(node)
        held = self._coverage.class_in(node)
        if held and self._coverage.tag(held):
            annotation = f"{self._imported('Tagged')}[{held}]"
            annotation = (
                annotation if isinstance(resolved, Record) else f"list[{annotation}]"
            )
        match resolved:
            case Anything(nullable=False):
                return self._imported("NotNull")
            case Scalar("string", {"pattern": [pattern]}):
                bounds = {"pattern": literal(to_python(pattern))}
            case Scalar("integer", {"minimum": least, "maximum": most}):
                bounds = {"ge": str(least), "le": str(most)}
            case Array(constraints={"minItems": least}):
                bounds = {"min_length": str(least)}
            case _:
                return annotation
        return f"Annotated[{annotation}, {call('msgspec.Meta', [], **bounds)}]"

"""How each class library spells a class. The rest of it is in `templates/_backend_*.py`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass

from .._schema.model import Array, Constraints, Field, Node, Record, Scalar
from .._schema.names import camel_case
from .._schema.patterns import properties_in, to_python
from .source import call, literal


@dataclass(frozen=True)
class FieldFacts:
    key: str
    attribute: str
    required: bool
    constant: str | None
    """The expression that fills it in, if it can have only one value."""

    resolved: Node | Record
    absent: str | None
    """The name of ABSENT, for an optional field in which None means null."""

    imported: Callable[[str], str]

    @property
    def needs_alias(self) -> bool:
        return camel_case(self.attribute) != self.key

    @property
    def default(self) -> str | None:
        return self.constant or self.absent or (None if self.required else "None")


class Backend(ABC):
    name: str
    decorator = ""
    validates_in_constructor = False
    """Whether the library itself turns dicts into objects, and holds extra members."""

    decodes_by_annotations = False
    """Whether the library decodes by the classes' annotations, which must then be exact."""

    enum_bases = "StrEnum"
    shares_attribution = True
    """Whether the events that have `subagent_run_id` get it from a private base."""

    has_closed_classes = True
    """Whether only an open object's class has room for undeclared members."""

    @abstractmethod
    def bases(self, parent: str | None, is_open: bool) -> list[str]: ...

    def class_options(self, name: str, fields: Collection[FieldFacts]) -> list[str]:
        """Return the keywords that follow a class's bases, given its own fields."""
        return []

    def class_lines(self, name: str, fields: Collection[Field]) -> list[str]:
        """Return what a class's body has after its fields, given all of them."""
        return []

    def default(self, field: FieldFacts) -> str | None:
        return field.default

    def annotation(self, field: FieldFacts) -> str | None:
        """Return a field's annotation, if its plain type will not do."""
        return None

    def hidden_default(self, imported: Callable[[str], str]) -> str:
        """Return the default of an attribute that is no field of the schema."""
        return "None"

    def discriminator(self, attribute: str) -> str | None:
        """Return the annotation that marks a tagged union, if the library needs one."""
        return None


class _Dataclasses(Backend):
    name = "dataclasses"
    decorator = "@dataclass(kw_only=True, slots=True)"

    def bases(self, parent: str | None, is_open: bool) -> list[str]:
        return [parent] if parent else []

    def hidden_default(self, imported: Callable[[str], str]) -> str:
        return call(
            imported("field"), [], default="None", repr="False", compare="False"
        )


class _Msgspec(Backend):
    name = "msgspec"
    decodes_by_annotations = True

    def bases(self, parent: str | None, is_open: bool) -> list[str]:
        return [parent or "Model", "kw_only=True"]

    def hidden_default(self, imported: Callable[[str], str]) -> str:
        return call("msgspec.field", [], default="None", name='"(differences)"')

    def default(self, field: FieldFacts) -> str | None:
        # msgspec refuses a name that needs escapes, or that `extra_members` has too.
        # The package's own codec does not go by these names.
        key = "extraMembers_" if field.key == "extraMembers" else field.key
        can_name = not re.search(r'["\\\x00-\x1f\ud800-\udfff]', field.key)
        options = {"name": literal(key)} if field.needs_alias and can_name else {}
        if field.constant:
            return call("constant", [field.constant], **options)
        if options and field.default:
            options = {"default": field.default, **options}
        return call("msgspec.field", [], **options) if options else field.default


class Pydantic(Backend):
    name = "pydantic"
    validates_in_constructor = True

    def bases(self, parent: str | None, is_open: bool) -> list[str]:
        bases = [parent] if parent else []
        return [*bases, "OpenModel"] if is_open else bases or ["Model"]

    def annotation(self, field: FieldFacts) -> str | None:
        match field.resolved:
            case Scalar("string", {"pattern": [stated, *_]}) if properties_in(stated):
                check = call("_Matching", map(literal, (stated, to_python(stated))))
                annotation = f"{field.imported('Annotated')}[str, {check}]"
                return annotation if field.required else f"{annotation} | None"
        return None

    def aliases(self, field: FieldFacts) -> dict[str, str]:
        # Not `alias`, which type checkers would take for the keyword.
        names = ("validation_alias", "serialization_alias") if field.needs_alias else ()
        return dict.fromkeys(names, literal(field.key))

    def field_options(self, field: FieldFacts) -> dict[str, str]:
        return _pydantic_constraints(field) | self.aliases(field)

    def default(self, field: FieldFacts) -> str | None:
        options = self.field_options(field)
        if field.absent:
            return call(field.imported("nullable"), [], **options)
        if not options and (field.required or not field.constant):
            return field.default
        if field.constant:
            options = {"default": field.constant, **options}
        return call("Field" if field.required else "optional", [], **options)

    def discriminator(self, attribute: str) -> str | None:
        return call("Field", [], discriminator=literal(attribute))


_PYDANTIC_NAMES = {
    "minimum": "ge",
    "maximum": "le",
    "exclusiveMinimum": "gt",
    "exclusiveMaximum": "lt",
    "minLength": "min_length",
    "maxLength": "max_length",
    "minItems": "min_length",
    "maxItems": "max_length",
}


def _pydantic_constraints(field: FieldFacts) -> dict[str, str]:
    """Return the bounds that a constructor can check. Encoding checks them all."""
    node = field.resolved
    constraints: Constraints = (
        node.constraints if isinstance(node, Scalar | Array) else {}
    )
    takes_fractions = isinstance(node, Scalar) and node.type == "number"
    options = {
        _PYDANTIC_NAMES[keyword]: literal(bound)
        for keyword, bound in constraints.items()
        if keyword in _PYDANTIC_NAMES and (takes_fractions or isinstance(bound, int))
    }
    if "pattern" in constraints and not properties_in(
        stated := constraints["pattern"][0]
    ):
        options["pattern"] = literal(to_python(stated))
        shown = call(field.imported("shown_pattern"), [literal(stated)])
        options["json_schema_extra"] = shown
    return options


BACKENDS: dict[str, Backend] = {
    backend.name: backend for backend in (Pydantic(), _Msgspec(), _Dataclasses())
}

"""What becomes of the parts of an object that the schema has no place for: a refusal."""

from ._backend import further_fields
from ._errors import show
from ._json import NotJson
from ._shapes import Findings, Object, Shape

OwnFindings = Findings
"""For JSON data that was made from this package's objects."""

members_to_read = Object.members
"""A receiver takes what the schema declares."""


def members_to_send(shape: Object, instance: object) -> dict[str, object]:
    """Return what an object holds, unless some of it would be lost."""
    for name in further_fields(instance, shape.cls):
        is_public = not name.startswith("_") and name != "extra_members"
        if is_public and getattr(instance, name, None) is not None:
            raise NotJson(
                f"{type(instance).__name__} has the field {show(name)}, which the schema"
                " lacks; to send it, declare it in an overlay or generate with --drop-in;"
                f" to keep it private, name it {show('_' + name)}"
            )
    return shape.members(instance)


def as_declared(shape: Shape, value: object) -> object:
    """Return what a field of this shape sends of a value: all of it, or a refusal."""
    return value


def not_finite(number: float) -> object:
    raise NotJson(f"expected a JSON value, got {show(number)}")

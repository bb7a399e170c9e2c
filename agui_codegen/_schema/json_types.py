"""What a schema's `type` allows, and what its `not` rules out."""

from . import keywords
from .places import Place

JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


def allowed_types(place: Place) -> set[str]:
    """Return what a schema's `type` allows. "number" brings "integer" with it."""
    if place.schema is False:
        return set()
    stated = place.get("type", JSON_TYPES)
    types = {stated} if isinstance(stated, str) else set(stated)
    return types | {"integer"} if "number" in types else types


def excluded_types(place: Place) -> set[str] | None:
    """Return the types that a schema's `not` rules out, if that is all that it does."""
    negated = place.get("not", False)
    if negated is False:
        return set()
    asserting = keywords.ASSERTIONS | keywords.UNSUPPORTED | {"$ref", "allOf"}
    if negated is not True and (negated.keys() & asserting) - {"type"}:
        return None
    types = allowed_types(place.at("not"))
    return None if "integer" in types and "number" not in types else types

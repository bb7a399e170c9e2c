"""Finds what a schema asks for that the generated decoder could not honour."""

from collections.abc import Iterator

from .._problems import Problem, quote, suggest
from . import keywords
from .documents import Place
from .patterns import to_python


def unsupported(place: Place) -> Iterator[Problem]:
    """List the problems of one schema's own keywords."""
    for keyword in place.schema if isinstance(place.schema, dict) else ():
        where = str(place.at(keyword))
        if keyword in keywords.UNSUPPORTED:
            message = f"the keyword {quote(keyword)} is not supported"
            yield Problem(
                where, message, "remove it, or restate it with supported keywords"
            )
        elif keyword not in keywords.UNDERSTOOD and not keyword.startswith("x-"):
            otherwise = 'remove it, or start it with "x-" if it is an annotation'
            remedy = suggest(keyword, keywords.UNDERSTOOD, otherwise)
            yield Problem(where, f"the keyword {quote(keyword)} is unknown", remedy)
    if "$id" in place and place.pointer:
        message = "$id is supported only at the top of a file"
        yield Problem(str(place.at("$id")), message, "use $anchor, or another file")
    if "not" in place and excluded_types(place) is None:
        message = '"not" is supported only around a type other than integer'
        yield Problem(str(place.at("not")), message, "state what is allowed instead")
    if "pattern" in place:
        try:
            to_python(place.get("pattern"))
        except ValueError as error:
            message = f"Python cannot run this pattern: {error}"
            yield Problem(str(place.at("pattern")), message, "rewrite it")
    is_old_draft = "/draft-0" in place.document.root.get("$schema", "")
    if is_old_draft and "$ref" in place and keywords.ASSERTIONS & place.schema.keys():
        message = "this file's draft ignores keywords beside $ref, and 2020-12 does not"
        yield Problem(str(place), message, "remove them, or put the $ref in allOf")


def excluded_types(place: Place) -> set[str] | None:
    """Return the types that a schema's `not` rules out, if that is all that it does."""
    negated = place.get("not", False)
    if negated is False:
        return set()
    stated = set() if negated is True else negated.keys() - keywords.ANNOTATIONS
    if stated - {"type"}:
        return None
    types = allowed_types(place.at("not"))
    return None if "integer" in types and "number" not in types else types


def allowed_types(place: Place) -> set[str]:
    """Return what a schema's `type` allows. "number" brings "integer" with it."""
    if place.schema is False:
        return set()
    stated = place.get("type", JSON_TYPES)
    types = {stated} if isinstance(stated, str) else set(stated)
    return types | {"integer"} if "number" in types else types


JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")

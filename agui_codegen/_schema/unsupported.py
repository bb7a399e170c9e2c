"""Finds what a schema asks for that the generated decoder could not honour."""

from collections.abc import Container, Iterator

from .._problems import Problem, quote, suggest
from . import keywords
from .json_types import JSON_TYPES
from .patterns import to_python
from .places import Place


def unsupported(place: Place) -> Iterator[Problem]:
    """List the problems of one schema's own keywords."""
    for keyword in sorted(k for k in keywords.UNSUPPORTED if k in place):
        message = f"the keyword {quote(keyword)} is not supported"
        yield Problem(str(place.at(keyword)), message, "use $ref in its place")
    patterns = {
        key: place.at("patternProperties", key)
        for key in place.get("patternProperties", ())
    }
    if "pattern" in place:
        patterns[place.get("pattern")] = place.at("pattern")
    for pattern, where in patterns.items():
        try:
            to_python(pattern)
        except ValueError as error:
            message = f"Python cannot run this pattern: {error}"
            yield Problem(str(where), message, "rewrite it")


def unknown(place: Place, seen: Container[str]) -> Iterator[tuple[str, Problem]]:
    """List new keywords that are taken as annotations, though one may be misspelt."""
    known = keywords.UNDERSTOOD | keywords.UNSUPPORTED | keywords.OPENAPI_NOTES
    for keyword in place.schema if isinstance(place.schema, dict) else ():
        if (
            keyword not in known
            and keyword not in seen
            and not keyword.startswith("x-")
        ):
            message = f"the keyword {quote(keyword)} is unknown, and asserts nothing"
            remedy = _remedy_for(keyword, place)
            yield keyword, Problem(str(place.at(keyword)), message, remedy)


def _remedy_for(keyword: str, place: Place) -> str:
    value = place.get(keyword)
    is_schema = isinstance(value, dict) and any(k in keywords.UNDERSTOOD for k in value)
    if not (is_schema or value in ({}, *JSON_TYPES)):
        return suggest(keyword, keywords.ASSERTIONS, "nothing needs doing")
    if place.definitions and "properties" not in place:
        move = 'if it is a definition, move it into "$defs"'
    else:
        move = 'if it is a field, move it into "properties"'
    guess = suggest(
        keyword, ("type", "properties", "items", "additionalProperties"), ""
    )
    return f"{move}; or {guess}" if guess else move

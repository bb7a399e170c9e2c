"""How deep and how wide JSON data is."""

from collections.abc import Iterator

from .data import Json, JsonObject


def levels(value: Json) -> Iterator[int]:
    """Yield the number of values at each level of nesting."""
    containers: list[list[Json] | JsonObject]
    containers = [value] if isinstance(value, (dict, list)) else []
    while containers:
        yield sum(map(len, containers))
        containers = [
            child
            for parent in containers
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]

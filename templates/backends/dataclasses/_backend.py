"""All that depends on the class library: dataclasses."""

from collections.abc import Callable
from typing import Any


def unguarded(instance: object) -> Any:
    """Return an object through which an instance's fields are set most quickly."""
    return instance


def builder(cls: Any) -> Callable[[dict[str, Any]], Any]:
    """Return a function that makes an instance from attributes known to be valid."""
    return lambda values: cls(**values)

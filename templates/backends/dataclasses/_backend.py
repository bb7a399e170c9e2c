"""All that depends on the class library: dataclasses."""

import dataclasses
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID


def unguarded(instance: object) -> Any:
    """Return an object through which an instance's fields are set most quickly."""
    return instance


def builder(cls: Any) -> Callable[[dict[str, Any]], Any]:
    """Return a function that makes an instance from attributes known to be valid."""
    return lambda values: cls(**values)


def simplify(value: Any) -> Any:
    """Turn an application's own object into JSON data, or raise TypeError."""
    if isinstance(value, (tuple, set, frozenset)):
        return list(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (Decimal, UUID)):
        return str(value)
    return {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}

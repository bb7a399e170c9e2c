"""Only pydantic has a first pass for payloads. On this backend the shapes read them."""

from collections.abc import Callable
from typing import Any

from .._json import Json
from .._shapes import Shape


def first_pass(shape: Shape) -> Callable[[Json], Any] | None:
    return None

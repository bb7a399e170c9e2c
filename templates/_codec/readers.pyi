"""Stands in for `readers.py.jinja`."""

from collections.abc import Callable
from typing import Any

from ..models import Event

EVENT_READERS: dict[str, Callable[[Any], Event]]

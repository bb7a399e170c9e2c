"""Stands in for `writers.py.jinja`."""

from collections.abc import Callable
from typing import Any

EVENT_WRITERS: dict[type, Callable[[Any], str]]
WRITERS: dict[type, Callable[[Any], str]]

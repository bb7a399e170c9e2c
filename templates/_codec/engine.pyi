"""What every engine offers. The package gets one of `engine_*.py` in its place."""

from collections.abc import Callable
from typing import Any

from ..models import Event

read_event_text: Callable[[Any], Event]

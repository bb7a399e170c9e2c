"""What every backend offers. The package gets one of `_backend_*.py` in its place."""

from collections.abc import Callable
from typing import Any

from ._backend_dataclasses import ABSENT as ABSENT
from ._backend_dataclasses import Absent as Absent

# With msgspec only, for its engine.
from ._backend_msgspec import ExactModel as ExactModel
from ._backend_msgspec import Nothing as Nothing

REFUSALS: tuple[type[Exception], ...]

def parse(text: bytes) -> Any: ...
def dump(data: object) -> str: ...
def builder(cls: Any) -> Callable[..., object]: ...

"""What every backend offers. The package gets one of `_backend_*.py` in its place."""

from ._backend_dataclasses import ABSENT as ABSENT
from ._backend_dataclasses import Absent as Absent

# With msgspec only, for `_exact`.
from ._backend_msgspec import Model as Model

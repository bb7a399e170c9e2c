"""What every backend offers. The package gets one of `_backend_*.py` in its place."""

from ._backend_dataclasses import ABSENT as ABSENT
from ._backend_dataclasses import REFUSALS as REFUSALS
from ._backend_dataclasses import Absent as Absent
from ._backend_dataclasses import assign as assign
from ._backend_dataclasses import builder as builder
from ._backend_dataclasses import dump as dump
from ._backend_dataclasses import further_fields as further_fields
from ._backend_dataclasses import further_fields_test as further_fields_test
from ._backend_dataclasses import parse as parse

# With msgspec only, for `_exact_model`.
from ._backend_msgspec import Model as Model

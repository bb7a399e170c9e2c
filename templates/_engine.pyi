"""What every engine offers. The package gets one of `_engine_*.py` in its place."""

from ._engine_dataclasses import REFUSALS as REFUSALS
from ._engine_dataclasses import assign as assign
from ._engine_dataclasses import builder as builder
from ._engine_dataclasses import dump as dump
from ._engine_dataclasses import further_fields as further_fields
from ._engine_dataclasses import further_fields_test as further_fields_test
from ._engine_dataclasses import parse as parse

"""What every first pass offers. The package gets one of `_first_pass_*.py` in its place."""

from ._first_pass_dataclasses import read_event as read_event
from ._first_pass_dataclasses import write as write
from ._first_pass_dataclasses import write_event as write_event
from ._first_pass_pydantic import exact as exact

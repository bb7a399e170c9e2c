"""The package gets one of `_adapter_*.py` in its place."""

from ._adapter_pydantic import LIBRARY as LIBRARY
from ._adapter_pydantic import REFUSALS as REFUSALS
from ._adapter_pydantic import Adapter as Adapter
from ._adapter_pydantic import faults_of as faults_of

"""What to generate, from flags, arguments or `[tool.agui-codegen]`."""

from .options import (
    BACKEND_NAMES,
    NO_SOURCES,
    SDK_PROJECT,
    Options,
    Sources,
    requirements,
)
from .payloads import Payloads, Source, is_type
from .pyproject import find_config, load_options

__all__ = [
    "BACKEND_NAMES",
    "NO_SOURCES",
    "SDK_PROJECT",
    "Options",
    "Payloads",
    "Source",
    "Sources",
    "find_config",
    "is_type",
    "load_options",
    "requirements",
]

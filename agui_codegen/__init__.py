"""Generates a typed Python package from the AG-UI JSON Schema."""

from ._generate import generate
from ._output.folder import Changes
from ._problems import CodegenError
from ._resources import VERSION as __version__

__all__ = ["Changes", "CodegenError", "__version__", "generate"]

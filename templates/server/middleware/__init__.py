"""Middleware: functions from agent to agent. Each of these keeps a legal stream legal."""

from ._coalesce import coalesce
from ._filter import filter_tool_calls
from ._redact import redact
from ._stage import Middleware

__all__ = ["Middleware", "coalesce", "filter_tool_calls", "redact"]

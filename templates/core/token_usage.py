"""Counts of tokens."""

from .. import models
from .._sdk import aggregate_token_usage, token_usage_from_langchain_metadata

__all__ = ["aggregate_token_usage", "token_usage_from_langchain_metadata"]

TokenUsage = models.TokenUsage  # The SDK's module has it too.

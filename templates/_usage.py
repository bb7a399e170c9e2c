"""Counts of tokens, for the event that ends a run."""

from collections.abc import Iterable
from typing import Any

from ._codec import decode, to_wire
from ._values import member
from .models import TokenUsage

_LARGEST_COUNT = 2**53 - 1


def aggregate_token_usage(entries: Iterable[TokenUsage]) -> list[TokenUsage]:
    """Add up the entries of each provider and model. A count that none has stays absent."""
    totals: dict[object, dict[str, Any]] = {}
    for entry in (to_wire(_read(given)) for given in entries):
        total = totals.setdefault((entry.get("provider"), entry.get("model")), {})
        for key, value in entry.items():
            total[key] = total.get(key, 0) + value if type(value) is int else value
    return [usage for usage in map(_read, totals.values()) if usage]


def token_usage_from_langchain_metadata(
    usage_metadata: object, *, provider: str | None = None, model: str | None = None
) -> TokenUsage | None:
    """Read the `usage_metadata` of a LangChain message. With no counts, give None."""
    inputs = member(usage_metadata, "input_token_details")
    return token_usage(
        provider,
        model,
        inputTokens=member(usage_metadata, "input_tokens"),
        outputTokens=member(usage_metadata, "output_tokens"),
        totalTokens=member(usage_metadata, "total_tokens"),
        reasoningTokens=member(usage_metadata, "output_token_details", "reasoning"),
        cachedInputTokens=member(inputs, "cache_read"),
        cacheWriteInputTokens=member(inputs, "cache_creation"),
    )


def token_usage(
    provider: str | None, model: str | None, **reported: object
) -> TokenUsage | None:
    """Make an entry from counts by their wire names. A bad count must not cost the run."""
    counts = {k: n for k, v in reported.items() if (n := as_count(v)) is not None}
    labels = {"provider": provider, "model": model}
    given = {key: label for key, label in labels.items() if label is not None}
    return _read(given | counts) if counts else None


def as_count(value: object) -> int | None:
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        return None
    return int(value) if 0 <= value <= _LARGEST_COUNT and value % 1 == 0 else None


def _read(entry: object) -> TokenUsage | None:
    """Keep the fields that this schema has."""
    return decode(TokenUsage, entry, strict=False, on_warning=lambda warning: None)

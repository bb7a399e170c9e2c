"""The official SDK's constants and helpers, and the way to its classes in `ag_ui`."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any, cast

from ._codec import decode, to_wire
from ._shapes import class_shape
from ._values import is_official, member
from .models import TokenUsage

AGUI_MEDIA_TYPE = "application/vnd.ag-ui.event+proto"
"""The media type of AG-UI's binary encoding."""

AGUI_METADATA_KEY = "ag-ui"
"""The key of `metadata` that the protocol keeps for itself."""


def to_official(value: object) -> Any:
    """Return an object, or a list of them, as the same class of `ag_ui.core`.

    Frameworks test for those classes, and pass over any other without a word.

    Raises:
        TypeError: The official SDK has no such class.
    """
    if isinstance(value, (list, tuple)):
        return [to_official(item) for item in cast("list[object]", value)]
    shape = class_shape(type(value))
    if not shape and is_official(value):
        return value
    name = shape.cls.__name__ if shape else type(value).__name__
    official = getattr(import_module("ag_ui.core"), name, None)
    if not (shape and official):
        raise TypeError(f"expected an object that ag_ui.core also has, got a {name}")
    return official.model_validate(to_wire(value))


# Counts of tokens, for the event that ends a run.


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

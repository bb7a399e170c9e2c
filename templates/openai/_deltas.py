"""Finds the text, reasoning, citations and usage of a chunk, wherever a provider puts them."""

from collections.abc import Iterator
from typing import Any

from .._codec import to_wire
from .._usage import as_count
from .._values import member
from ._echo import BLOCK_FIELDS, REASONING_FIELDS, text_of


def reasoning_of(delta: object) -> str:
    """Some servers send the same text under several names."""
    plain = (member(delta, name) for name in REASONING_FIELDS)
    blocks = ("".join(map(text_of, member(delta, n) or ())) for n in BLOCK_FIELDS)
    return next((t for t in (*plain, *blocks) if t and isinstance(t, str)), "")


def pieces_of(delta: object) -> Iterator[tuple[bool, str]]:
    """Yield the texts of a delta in order, each with whether it is reasoning."""
    yield True, reasoning_of(delta)
    content = member(delta, "content")
    if isinstance(content, str | None):
        spoken = member(delta, "refusal") or member(delta, "audio", "transcript")
        yield False, content or spoken or ""
        return
    for part in content:
        if member(part, "type") == "thinking":
            thinking = member(part, "thinking") or ""
            is_text = isinstance(thinking, str)
            yield True, thinking if is_text else "".join(map(text_of, thinking))
        else:
            yield False, text_of(part) or member(part, "refusal") or ""


def citations_of(delta: object) -> Iterator[Any]:
    yield from to_wire(member(delta, "annotations") or [])
    for tool in member(delta, "executed_tools") or ():
        yield from to_wire(member(tool, "search_results", "results") or [])


def usage_of(chunk: object, choice: object) -> object:
    holders = chunk, member(chunk, "x_groq"), choice
    return next(filter(None, (member(holder, "usage") for holder in holders)), None)


def counts_of(usage: object) -> dict[str, Any]:
    """Count as AG-UI does: reasoning is part of the output, and the total is the sum."""
    prompt, output, total = (
        as_count(member(usage, f"{name}_tokens"))
        for name in ("prompt", "completion", "total")
    )
    if prompt is not None and output is not None:
        # What a total has beyond these is reasoning, which some servers count apart.
        output = max(output, (total or 0) - prompt)
        total = prompt + output
    cache = member(usage, "prompt_tokens_details")
    cached = (
        member(cache, "cached_tokens"),
        member(usage, "prompt_cache_hit_tokens"),
        member(usage, "cached_tokens"),
    )
    reasoning = member(usage, "completion_tokens_details") or usage
    return {
        "inputTokens": prompt,
        "outputTokens": output,
        "totalTokens": total,
        "reasoningTokens": member(reasoning, "reasoning_tokens"),
        "cachedInputTokens": next((n for n in cached if n is not None), None),
        "cacheWriteInputTokens": member(cache, "cache_write_tokens"),
    }

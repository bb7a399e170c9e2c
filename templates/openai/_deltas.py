"""Finds the text, reasoning, citations and usage of a chunk, wherever a provider puts them."""

from collections.abc import Iterator, Sequence
from typing import Any

from .._codec import to_wire
from .._sdk import as_count
from .._values import member
from ._provider_fields import BLOCK_FIELDS, REASONING_FIELDS, is_thought, text_of


def pieces_of(delta: object, thought: Sequence[str] = ()) -> Iterator[tuple[bool, str]]:
    """Yield the texts of a delta in order, each with whether it is reasoning.

    Args:
        thought: The pieces of the reasoning that is under way.
    """
    yield True, next(filter(None, _reasonings(delta, thought)), "")
    content = member(delta, "content") or member(delta, "refusal")
    content = content or member(delta, "audio", "transcript") or ""
    if not isinstance(content, str):
        for part in content:
            yield member(part, "type") in ("thinking", "reasoning"), text_of(part)
    elif is_thought(delta):
        inside, _, after = content.removeprefix("<thought>").partition("</thought>")
        yield from ((True, inside), (False, after))
    else:
        yield False, content.removeprefix("</thought>") if thought else content


def _reasonings(delta: object, thought: Sequence[str]) -> Iterator[str]:
    """Some servers send the same text under several names, or again with its signature."""
    yield from (text_of(member(delta, name)) for name in REASONING_FIELDS)
    for name in BLOCK_FIELDS:
        yield "".join(
            text_of(block)
            for block in member(delta, name) or ()
            if not member(block, "signature")
            or not "".join(thought).endswith(text_of(block))
        )


def citations_of(delta: object) -> Iterator[Any]:
    lists = [member(delta, "annotations"), member(delta, "context", "citations")]
    for tool in member(delta, "executed_tools") or ():
        lists.append(member(tool, "search_results", "results"))
    for listed in filter(None, lists):
        yield from to_wire(listed)


def usage_of(chunk: object, choice: object) -> object:
    holders = chunk, member(chunk, "x_groq"), choice
    return next((usage for one in holders if (usage := member(one, "usage"))), None)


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

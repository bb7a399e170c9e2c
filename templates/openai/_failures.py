"""The ways in which a model's answer can fail."""

import re

from .._errors import show
from .._values import member

_WORD = re.compile(r"[A-Za-z_.]{1,40}|[0-9]{3,5}")
# Providers have their own words for these, and as many for a normal end.
_FILTERED = re.compile(
    "filter|safety|sensitive|recitation|blocklist|prohibited|guardrail"
)
_FAILED = re.compile("error|abort|insufficient|malformed|fail|timeout|cancel")
_AT_LIMIT = re.compile("length|max_.*tokens|context_window")
_OTHER_FORMATS = {
    "OpenAI's Responses": r"type=response\.|object=response",
    "Anthropic's Messages": r"type=(message$|message_|content_block)",
    "Cohere's own": r"type=(message|content)-",
    "Bedrock's": r"messageStart",
    "Gemini's": r"candidates",
    "Ollama's own": r"done",
}


class ModelError(RuntimeError):
    """The model's answer failed. `message` and `code` are fit for a RUN_ERROR.

    The provider's own words may hold secrets, so they are only in `str(error)`.
    """

    def __init__(self, message: str, code: str, detail: str = "") -> None:
        super().__init__(f"{message} {detail}".rstrip())
        self.message = message
        self.code = code


def failure(error: object) -> ModelError:
    """Describe a server's report of an error, or the exception that a source raised."""
    names = [str(member(error, key) or "") for key in ("code", "type", "status_code")]
    if isinstance(error, BaseException):
        names.append(type(error).__name__)
    cause = next((f" ({name})" for name in names if _WORD.fullmatch(name)), "")
    detail = show(member(error, "message") or error)
    return ModelError(f"The model failed{cause}.", "model_error", detail)


def other_format(chunk: object) -> ModelError | None:
    """Name the format of a chunk that has no choices, if it is another."""
    keys = "candidates", "done", "messageStart", "type", "object"
    marks = [
        f"{key}={value}" for key in keys if (value := member(chunk, key)) is not None
    ]
    for name, pattern in _OTHER_FORMATS.items():
        if any(re.match(pattern, mark) for mark in marks):
            message = (
                f"The model's stream is in {name} format, not Chat Completions. Use the"
                " manual's Pydantic AI recipe, or RunWriter's chunk methods."
            )
            return ModelError(message, "model_format")
    return None


def judge_ending(
    finish_reason: str | None, has_text: bool, has_calls: bool, has_cut_call: bool
) -> ModelError | None:
    """Judge an answer that has ended. Some providers never give a reason."""
    reason = str(finish_reason or "").lower()
    because = f" (finish_reason {show(finish_reason)})" if reason else ""
    if _FAILED.search(reason):
        return ModelError(f"The model failed{because}.", "model_error")
    if _FILTERED.search(reason):
        return ModelError(
            f"The model's answer was filtered{because}.", "model_filtered"
        )
    if has_cut_call or (has_calls and is_at_limit(reason)):
        message = f"The model's answer was cut off in a tool call{because}."
        return ModelError(message, "model_cut")
    if not (has_text or has_calls):
        return ModelError(f"The model's answer was empty{because}.", "model_empty")
    return None


def is_abnormal(finish_reason: str | None) -> bool:
    reason = str(finish_reason).lower()
    return any(kind.search(reason) for kind in (_FAILED, _FILTERED, _AT_LIMIT))


def is_at_limit(finish_reason: str | None) -> bool:
    return _AT_LIMIT.search(str(finish_reason).lower()) is not None

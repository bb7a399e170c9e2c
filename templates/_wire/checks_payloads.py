"""Holds a producer to the application's payloads."""

from ..payloads._sent import (
    answer_schema,
    check_answer,
    check_arguments,
    check_received,
    check_state,
    check_written,
    to_send,
)

__all__ = [
    "answer_schema",
    "check_answer",
    "check_arguments",
    "check_received",
    "check_state",
    "check_written",
    "to_send",
]

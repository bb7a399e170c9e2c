"""How much input is accepted."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on input. Past one of them, `LimitError` is raised at once."""

    max_frame_bytes: int = 64 * 1024 * 1024
    """The size of one event, or of one request body."""

    max_depth: int = 200
    """How deeply arrays and objects may nest, in an event or a request."""

    max_copied_values: int = 1_000_000
    """How many values the `copy` operations of one patch may duplicate."""

    max_state_bytes: int = 64 * 1024 * 1024
    """The size of the state, and that of all activities together, roughly as in memory."""


DEFAULT_LIMITS = Limits()

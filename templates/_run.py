"""What is known of a run, apart from its messages and state."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ._order import CallStatus, ItemKey, OpenItem
from .models import Interrupt, TokenUsage

RunStatus = Literal[
    "idle", "running", "succeeded", "interrupted", "cancelled", "failed", "truncated"
]


@dataclass(frozen=True, slots=True)
class RunFailure:
    """The error that an agent or a subagent reported."""

    message: str
    code: str | None = None


class Step(NamedTuple):
    """A step that has started and not finished."""

    name: str
    subagent_run_id: str | None = None


@dataclass(kw_only=True, slots=True)
class Subagent:
    """One invocation of a subagent."""

    id: str
    name: str
    description: str | None = None
    parent_subagent_run_id: str | None = None
    parent_tool_call_id: str | None = None
    parent_message_id: str | None = None
    status: Literal["running", "succeeded", "suspended", "failed", "abandoned"] = (
        "running"
    )
    """`abandoned` is one that was still running when its run failed."""

    result: Any = None
    error: RunFailure | None = None
    interrupt_ids: list[str] = field(default_factory=list[str])


@dataclass(kw_only=True, slots=True)
class Run:
    """The latest run of a stream. Each RUN_STARTED begins a new object."""

    status: RunStatus = "idle"
    """`failed` is the agent's own RUN_ERROR; `truncated`, a cut or rejected stream."""

    thread_id: str | None = None
    run_id: str | None = None
    parent_run_id: str | None = None
    protocol_version: str | None = None
    """The version that the producer declared."""

    result: Any = None
    error: RunFailure | None = None

    interrupts: list[Interrupt] = field(default_factory=list[Interrupt])
    """What the thread waits on. Only a RUN_FINISHED replaces or clears it."""

    usage: list[TokenUsage] = field(default_factory=list[TokenUsage])
    subagents: dict[str, Subagent] = field(default_factory=dict[str, Subagent])
    # The tracker's own records of this run.
    _open: dict[ItemKey, OpenItem] = field(
        default_factory=dict[ItemKey, OpenItem], repr=False, compare=False
    )
    _unanswered: dict[str, CallStatus] = field(
        default_factory=dict[str, CallStatus], repr=False
    )

    @property
    def open_steps(self) -> list[Step]:
        """The steps that have not finished, oldest first."""
        return [Step(name, owner) for noun, name, owner in self._open if noun == "step"]

    @property
    def pending_tool_call_ids(self) -> list[str]:
        """The calls of this run that have no result, in order, less any cut short."""
        return [call for call, status in self._unanswered.items() if status != "cut"]

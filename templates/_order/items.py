"""The things that open and close within a run, and who owns each."""

from dataclasses import dataclass, field
from typing import Protocol

from .. import models
from .._errors import show
from .faults import Faults

Owners = dict[str, str | None]


class AgentEvent(Protocol):
    """An event that the parent agent or a subagent may send."""

    @property
    def type(self) -> str: ...
    @property
    def subagent_run_id(self) -> str | None: ...


class _MessageEvent(AgentEvent, Protocol):
    @property
    def message_id(self) -> str: ...


@dataclass(eq=False, slots=True)
class Items:
    """The items of one kind: those that are open, and who owns each one seen."""

    faults: Faults
    noun: str
    opener: str
    owners: Owners = field(default_factory=Owners)
    open: dict[str, None] = field(default_factory=dict[str, None])

    def start(self, item_id: str, event: AgentEvent, owner: str | None) -> None:
        if item_id in self.open:
            self._report("already-open", item_id, event, "is already open")
        else:
            self.faults.forget((self.noun, item_id))
        self.check_owner(item_id, event)
        self.open[item_id] = None
        self.owners.setdefault(item_id, owner)

    def use(self, item_id: str, event: AgentEvent) -> None:
        if item_id not in self.open:
            problem = f"is not open; expected {self.opener} first"
            self._report("not-open", item_id, event, problem)
        if event.subagent_run_id is not None:
            self.check_owner(item_id, event)

    def end(self, item_id: str, event: AgentEvent) -> None:
        self.use(item_id, event)
        self.open.pop(item_id, None)

    def check_owner(self, item_id: str, event: AgentEvent) -> None:
        """An event without a tag may be anyone's."""
        if event.subagent_run_id is not None:
            self.check_claim(item_id, event, event.subagent_run_id)

    def check_claim(self, item_id: str, event: AgentEvent, claimed: str | None) -> None:
        if (owner := self.owners.get(item_id, claimed)) != claimed:
            self.faults.report(
                "owner-mismatch",
                f"{event.type}: {self.noun} {show(item_id)} belongs to"
                f" {name_owner(owner)}, not to {name_owner(claimed)}",
                ("owner", self.noun, item_id),
            )

    def start_message(self, event: _MessageEvent) -> None:
        self.start(event.message_id, event, event.subagent_run_id)

    def use_message(self, event: _MessageEvent) -> None:
        if event.message_id not in self.open or event.subagent_run_id is not None:
            self.use(event.message_id, event)

    def end_message(self, event: _MessageEvent) -> None:
        self.end(event.message_id, event)

    def use_call(self, event: models.ToolCallArgsEvent) -> None:
        if event.tool_call_id not in self.open or event.subagent_run_id is not None:
            self.use(event.tool_call_id, event)

    def end_call(self, event: models.ToolCallEndEvent) -> None:
        self.end(event.tool_call_id, event)

    def _report(self, code: str, item_id: str, event: AgentEvent, problem: str) -> None:
        message = f"{event.type}: {self.noun} {show(item_id)} {problem}"
        self.faults.report(code, message, (self.noun, item_id))


def name_owner(tag: str | None) -> str:
    return "the parent agent" if tag is None else f"subagent {show(tag)}"

"""Prepares the claim that starts a run, once its request is merged into its thread."""

import copy
import json
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from ... import models
from ..._errors import LimitError
from ..._json import fingerprint
from ..._limits import Limits
from ...server._refusals import Refused
from .._conversation.in_memory import Journal
from .._conversation.merging import Turn
from .._conversation.snapshots import snapshots_for
from .._current import CurrentRun
from .._threads import Loaded
from ..stores._store import Checkpoint, Claim, Run, default_name, digest
from ..stores._stored_thread import Log

_LEASE_MARGIN = 1.25
"""A lease outlasts `lease_seconds`: an outage may begin just before its renewal."""


@dataclass(frozen=True)
class Start:
    current: CurrentRun
    log: Log
    claim: Claim
    replaced_checkpoint: Checkpoint | None
    journal: Journal
    size: int
    """Of the claim's checkpoint, before it was packed."""
    request: models.RunAgentInput
    """With the whole conversation and state."""
    thread_key: str
    catch_up: list[bytes]
    """The snapshots that follow the run's start, for a client that is behind, until sent."""


async def prepare(
    current: CurrentRun,
    request: models.RunAgentInput,
    turn: Turn,
    log: Log,
    loaded: Loaded,
    limits: Limits,
    lease_seconds: float,
) -> Start:
    """Raises `Refused`."""
    previous, journal = loaded.thread, loaded.journal
    snapshots = snapshots_for(request.messages, [*turn.opening, *turn.messages])
    sent_state: Any = {} if request.state is None else request.state
    if fingerprint(sent_state) != fingerprint(turn.state):
        snapshots.append(models.StateSnapshotEvent(snapshot=turn.state))
    try:
        journal.verdicts = turn.verdicts
        journal.begin(
            request, turn.opening, turn.messages, turn.state, turn.open_interrupts
        )
        checkpoint, most = journal.checkpoint(), limits.max_frame_bytes
        if len(checkpoint) > most and journal.snapshot_bytes() > most:
            raise LimitError(f"expected at most {most} bytes (Limits.max_frame_bytes)")
        catch_up = [journal.encode(snapshot) for snapshot in snapshots]
    except LimitError as error:
        raise Refused(f"The thread is full: {error}", code=error.code) from None
    whole = copy.copy(request)
    # The agent may change what it gets, so that must not be the journal's own.
    whole.messages = journal.copies(turn.for_agent, request.messages)
    whole.state = turn.state
    if request.state is None and turn.state == {}:
        whole.state = None

    # A thread of format 1 has no key, and goes on under the id that its agent knows.
    label = json.loads(previous.label) if previous else {"key": str(uuid4())}
    label |= {
        "id": current.thread_id,
        "agentId": current.agent_id,
        "runId": current.run_id,
    }
    number = previous.run.number + 1 if previous else 1
    run = Run(number, uuid4().hex, lease_left=lease_seconds * _LEASE_MARGIN)
    packed, pieces, added = await log.pack_claim(checkpoint)
    claim = Claim(
        key=log.key,
        previous=previous,
        run=run,
        run_key=digest(request.run_id),
        agent=digest(current.agent_id),
        label=json.dumps(label).encode(),
        name=None if previous and previous.name else default_name(checkpoint),
        checkpoint=packed,
        pieces=pieces,
        added=added,
    )
    key = label.get("key", current.thread_id)
    replaced, size = loaded.checkpoint, len(checkpoint)
    return Start(current, log, claim, replaced, journal, size, whole, key, catch_up)

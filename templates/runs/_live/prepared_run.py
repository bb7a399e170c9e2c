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
from ...server._refusals import RunRefused
from .._conversation.in_memory import ThreadInMemory
from .._conversation.merging import Merged
from .._conversation.snapshots import snapshots_for
from .._current import CurrentRun
from .._threads import LoadedThread
from ..stores._store import Checkpoint, Claim, RunRecord, default_name, digest
from ..stores._thread_handle import ThreadHandle

_LEASE_MARGIN = 1.25
"""A lease outlasts `lease_seconds`: an outage may begin just before its renewal."""


@dataclass(frozen=True)
class PreparedRun:
    """A request that was admitted, with the claim that will make it a run."""

    current: CurrentRun
    handle: ThreadHandle
    claim: Claim
    replaced_checkpoint: Checkpoint | None
    in_memory: ThreadInMemory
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
    merged: Merged,
    handle: ThreadHandle,
    loaded: LoadedThread,
    limits: Limits,
    lease_seconds: float,
) -> PreparedRun:
    """Raises `RunRefused`."""
    previous, in_memory = loaded.thread, loaded.in_memory
    snapshots = snapshots_for(request.messages, [*merged.opening, *merged.messages])
    sent_state: Any = {} if request.state is None else request.state
    if fingerprint(sent_state) != fingerprint(merged.state):
        snapshots.append(models.StateSnapshotEvent(snapshot=merged.state))
    try:
        in_memory.verdicts = merged.verdicts
        in_memory.begin(
            request,
            merged.opening,
            merged.messages,
            merged.state,
            merged.open_interrupts,
        )
        checkpoint, most = in_memory.checkpoint(), limits.max_frame_bytes
        if len(checkpoint) > most and in_memory.snapshot_bytes() > most:
            raise LimitError(f"expected at most {most} bytes (Limits.max_frame_bytes)")
        catch_up = [in_memory.encode(snapshot) for snapshot in snapshots]
    except LimitError as error:
        raise RunRefused(f"The thread is full: {error}", code=error.code) from None
    whole = copy.copy(request)
    # The agent may change what it gets, so that must not be the thread's own.
    whole.messages = in_memory.copies(merged.for_agent, request.messages)
    whole.state = merged.state
    if request.state is None and merged.state == {}:
        whole.state = None

    # A thread of format 1 has no key, and goes on under the id that its agent knows.
    label = json.loads(previous.label) if previous else {"key": str(uuid4())}
    label |= {
        "id": current.thread_id,
        "agentId": current.agent_id,
        "runId": current.run_id,
    }
    number = previous.run.number + 1 if previous else 1
    run = RunRecord(number, uuid4().hex, lease_left=lease_seconds * _LEASE_MARGIN)
    packed, pieces, added = await handle.pack_claim(checkpoint)
    claim = Claim(
        key=handle.key,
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
    return PreparedRun(
        current, handle, claim, replaced, in_memory, size, whole, key, catch_up
    )

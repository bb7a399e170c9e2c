"""What a store of threads must do. Each method is atomic, across all workers.

A thread has a checkpoint and a log of runs, numbered from 1. A run's events are numbered
from 1 too. Only the latest run can hold the thread, and its worker renews that lease by
appending. After an outage nobody knows whether a call took effect, so each is safe to repeat.

A store sees only digests as keys, and JSON as bytes. So no id can reach another's data.

A new store subclasses `SqlStore` if it speaks SQL, and otherwise `WatchedStore`.
"""

import asyncio
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from hashlib import sha256
from typing import NamedTuple, Protocol

from ..._errors import AguiError
from ._health import StoreHealth

logger = logging.getLogger(__name__.partition(".stores.")[0])

FORMAT_VERSION = 2
BATCHES_A_PAGE = 64
BYTES_A_PAGE = 512 * 1024
"""A page ends with the batch, or the event, that brings it to this size."""
_NAME_CHARACTERS = 80

WORKER_LOST = (
    b'{"type":"RUN_ERROR","message":"The worker was lost in the middle of the run.",'
    b'"code":"INCOMPLETE_STREAM"}'
)

Pieces = Mapping[str, bytes]
"""Parts of a thread's long texts, by their digests. They never change."""

Batches = Sequence[tuple[int, bytes]]
"""Each is the number of its last event, and one event a line."""


class StoreError(AguiError):
    """The store cannot be reached, read or written."""

    code = "STORE_UNAVAILABLE"


class Outage(StoreError):
    """A failure that may pass, such as a restart, so that the call is tried again."""


class Phase(IntEnum):
    """How far a run has come. It never goes back."""

    RUNNING = 0
    ENDED = 1
    """Its ending is stored, though a late error may follow."""
    CLOSED = 2
    """It has all its events, but its agent may still be cleaning up."""
    FREE = 3
    """It has let go of the thread."""
    LOST = 4
    """Its lease lapsed, and someone else freed the thread."""


class ThreadKey(NamedTuple):
    """Where a thread is stored. Both parts are digests."""

    owner: str
    thread: str
    """It is a digest of the owner and the agent too."""


class RunRecord(NamedTuple):
    """What a store knows of a run, besides its events."""

    number: int
    token: str
    """Tells it from a run of the same number in a thread that was deleted."""
    length: int = 0
    phase: Phase = Phase.RUNNING
    is_stopping: bool = False
    lease_left: float = 0
    """In seconds, by the store's clock. Once the run is free, minus the time since."""

    @property
    def is_free(self) -> bool:
        return self.phase >= Phase.FREE

    @property
    def progress(self) -> tuple[int, str, int, Phase]:
        """Which run it is, and how far it has come."""
        return self.number, self.token, self.length, self.phase


class ThreadRecord(NamedTuple):
    """What a store knows of a thread, besides its conversation."""

    key: ThreadKey
    label: bytes
    name: bytes | None
    is_archived: bool
    created_at: float
    updated_at: float
    """When a run last began or let go, in seconds since 1970."""
    run: RunRecord
    """The latest."""


class Checkpoint(NamedTuple):
    """The whole thread as of one event, so that nobody reads the events before it."""

    run: int
    after: int
    data: bytes


class Claim(NamedTuple):
    """A new run, and the thread as its request leaves it."""

    key: ThreadKey
    previous: ThreadRecord | None
    """The thread as the request was judged against it."""
    run: RunRecord
    """Its `lease_left` is the time to grant."""
    run_key: str
    agent: str
    label: bytes
    name: bytes | None
    """For a thread that has none."""
    checkpoint: bytes
    pieces: Pieces
    added: Sequence[str] = ()
    """The digests of those pieces that the thread lacks, which `withdraw` removes."""


class Batch(NamedTuple):
    """What one write adds to a run."""

    after: int
    """The length that the run is expected to have."""
    events: Sequence[bytes]
    phase: Phase
    lease_seconds: float
    checkpoint: bytes | None
    """As of the last of these events."""
    pieces: Pieces


class Store(Protocol):
    """Any method may raise `StoreError`. One that takes a run goes by number and token.

    Make each call within a `Deadline`, as `ThreadHandle` does.
    """

    health: StoreHealth

    async def thread(self, key: ThreadKey, /) -> ThreadRecord | None: ...

    async def threads(
        self,
        owner: str,
        agent: str | None,
        is_archived: bool,
        before: tuple[float, str],
        limit: int,
        /,
    ) -> list[ThreadRecord]:
        """Return a page, in falling order of `updated_at` and then `key.thread`."""
        ...

    async def idle_threads(self, seconds: float, limit: int, /) -> list[ThreadRecord]:
        """Return any owners' threads that were last updated so long ago, oldest first."""
        ...

    async def describe(
        self, key: ThreadKey, name: bytes | None, is_archived: bool | None, /
    ) -> None:
        """Set what is not None, if the thread exists."""

    async def delete(self, key: ThreadKey, run: RunRecord, /) -> bool:
        """Remove all of a thread if this free run is its latest. Tell if it is gone."""
        ...

    async def checkpoint(self, key: ThreadKey, /) -> Checkpoint | None: ...

    async def pieces(self, key: ThreadKey, digests: Sequence[str], /) -> Pieces:
        """Return those of some pieces that the thread has."""
        ...

    async def piece_sizes(
        self, key: ThreadKey, digests: Sequence[str], /
    ) -> Mapping[str, int]:
        """Return the sizes of those of some pieces that the thread has."""
        ...

    async def packed_events(self, key: ThreadKey, /) -> list[bytes]:
        """Return the events of all a thread's runs that refer to pieces, in any order."""
        ...

    async def find_run(self, key: ThreadKey, wanted: str | int, /) -> RunRecord | None:
        """Return a run by the digest of its id, or by its number."""

    async def read(
        self, key: ThreadKey, run: RunRecord, after: int, /
    ) -> tuple[RunRecord, Batches] | None:
        """Return a run as it stands, and a page of the batches that end past a number."""

    async def wait(self, key: ThreadKey, run: RunRecord, seconds: float, /) -> None:
        """Return once the run's length or phase may differ from these, or sooner."""

    async def keep_lease(
        self,
        key: ThreadKey,
        run: RunRecord,
        lease_seconds: float,
        woken: asyncio.Event,
        /,
    ) -> None:
        """Renew a run's lease until an event is set. Set it if the run may have changed."""

    async def claim(self, claim: Claim, /) -> bool:
        """Begin a run, unless the thread's latest is no longer that of `previous`."""
        ...

    async def withdraw(self, claim: Claim, checkpoint: Checkpoint | None, /) -> None:
        """Undo the claim of a run that is still running, and has no events."""

    async def append(
        self, key: ThreadKey, run: RunRecord, batch: Batch, /
    ) -> RunRecord | None:
        """Store a batch if the run has the expected length, and return the run."""

    async def request_stop(self, key: ThreadKey, run: RunRecord, /) -> None:
        """Set `is_stopping`, for the run's worker to find."""

    async def end_lapsed(self, key: ThreadKey, run: RunRecord, /) -> None:
        """Make a run LOST if its lease has lapsed. One that was running ends in error."""

    async def forget_runs(self, key: ThreadKey, seconds: float, /) -> bool:
        """Remove the events of earlier runs that ended so long ago. Tell if there were any."""
        ...

    async def keep_only_pieces(
        self, key: ThreadKey, run: RunRecord, digests: set[str], /
    ) -> None:
        """Remove a thread's other pieces, if this run holds it."""

    async def aclose(self) -> None:
        """Let go of connections. The next call opens them again."""


def digest(*ids: str) -> str:
    return sha256(json.dumps(ids).encode()).hexdigest()


def run_ids(key: ThreadKey, run: RunRecord) -> tuple[str, int, str]:
    return key.thread, run.number, run.token


def packed_among(batches: Iterable[bytes]) -> list[bytes]:
    """Return the events that refer to pieces. Unlike JSON, they begin with `#`."""
    events = (event for lines in batches for event in lines.split(b"\n"))
    return [event for event in events if event.startswith(b"#")]


def newer_format(place: str, version: object) -> StoreError:
    return StoreError(
        f"{place} has format {version}, and this package reads up to {FORMAT_VERSION};"
        " generate it with a newer agui-codegen"
    )


def agent_of(label: bytes) -> str:
    """Return the digest of a thread's agent, which format 1 had only in the label."""
    return digest(json.loads(label)["agentId"])


def default_name(checkpoint: bytes | None) -> bytes | None:
    """Return, as JSON, the start of the first prompt in a checkpoint that is not packed."""
    for line in (checkpoint or b"").splitlines():
        for message in json.loads(line).get("messages", ()):
            content = message["content"] if message["role"] == "user" else ""
            if not isinstance(content, str):
                content = " ".join(part.get("text", "") for part in content)
            if words := content[: 10 * _NAME_CHARACTERS].split():
                return json.dumps(" ".join(words)[:_NAME_CHARACTERS]).encode()
    return None

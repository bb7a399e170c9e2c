"""What a store of runs must do. Each method is atomic, across all workers.

A thread has a log of runs, and at most one of them is live. A run's events are numbered
from 1, without gaps. The worker that executes a run holds its lease, and renews it by
appending. Whoever finds a lease lapsed ends that run with `LAPSED`, which frees the thread.

A store sees only digests as keys, and JSON as bytes. So no id can reach another's data.
"""

import json
import logging
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal, NamedTuple, Protocol

from .._errors import AguiError

logger = logging.getLogger(__package__)

FORMAT_VERSION = 1

LAPSED = (
    b'{"type":"RUN_ERROR","message":"The worker was lost in the middle of the run.",'
    b'"code":"INCOMPLETE_STREAM"}'
)


class StoreError(AguiError):
    """The store cannot be reached, read or written."""

    code = "STORE_UNAVAILABLE"


class LeaseLost(Exception):
    """The run was ended by someone else, and its worker may write no more."""


def digest(*ids: str) -> str:
    return sha256(json.dumps(ids).encode()).hexdigest()


class ThreadKey(NamedTuple):
    owner: str
    thread: str
    """It is a digest of the owner too."""


@dataclass(frozen=True)
class Lease:
    """The right to append to one run. A thread numbers its runs from 1."""

    key: ThreadKey
    run: int
    token: str
    seconds: float
    retention: float
    """How long the run's events, and an idle thread, are kept."""


class Page(NamedTuple):
    events: Sequence[bytes]
    is_last: bool
    """Whether the run has ended with these."""
    length: int
    """How many events the run has so far."""


class Checkpoint(NamedTuple):
    """The whole thread as of one event, so that nobody reads the events before it."""

    run: int
    after: int
    data: bytes


class ThreadRecord(NamedTuple):
    label: bytes
    """The latest run's."""
    latest_run: int
    is_live: bool
    updated_at: float
    """In seconds since 1970."""


class Store(Protocol):
    """Any method may raise `StoreError`."""

    @abstractmethod
    async def claim(
        self,
        key: ThreadKey,
        run_key: str,
        label: bytes,
        seconds: float,
        retention: float,
    ) -> Lease | int | Literal["busy"]:
        """Begin a run. If the thread has had this one, return its number instead."""

    @abstractmethod
    async def append(
        self,
        lease: Lease,
        events: Sequence[bytes],
        checkpoint: bytes | None = None,
        is_last: bool = False,
    ) -> bool:
        """Store events, and tell whether a stop was asked for. Raises `LeaseLost`.

        With no events it only renews the lease. `checkpoint` is as of the last event.
        """

    @abstractmethod
    async def read(
        self, key: ThreadKey, run: int, after: int, wait: float
    ) -> Page | None:
        """Return some events past a number, waiting for one. None if they are gone."""

    @abstractmethod
    async def find_run(self, key: ThreadKey, run_key: str) -> int | None:
        """Return the number of a run, if the thread has had it."""

    @abstractmethod
    async def thread(self, key: ThreadKey) -> ThreadRecord | None:
        """Return what is known of a thread, if it exists."""

    @abstractmethod
    async def checkpoint(self, key: ThreadKey) -> Checkpoint | None:
        """Return a thread's latest checkpoint, if it has one."""

    @abstractmethod
    async def request_stop(self, key: ThreadKey, run: int) -> bool:
        """Ask a run's worker to stop it. Tell whether the run is live."""

    @abstractmethod
    async def threads(self, owner: str) -> list[ThreadRecord]:
        """Return an owner's threads, in any order."""

    @abstractmethod
    async def delete(self, key: ThreadKey) -> bool:
        """Remove a thread with all its runs, unless one is live. Tell whether it is gone."""

    @abstractmethod
    async def aclose(self) -> None:
        """Let go of connections. The next call opens them again."""


def events_after(after: int, batches: Sequence[tuple[int, bytes]]) -> list[bytes]:
    """Unpack batches, each of which is its last event's number and one event a line."""
    events = [event for _, lines in batches for event in lines.split(b"\n")]
    return events[after - batches[-1][0] :] if batches else []

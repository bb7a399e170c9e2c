"""Tells a store that is silent or failing from one that is only busy.

A call may be slow for good reasons: it is large, or many are ahead of it. The store's
round trips are then still short, and they succeed.
"""

from collections.abc import Generator
from contextlib import contextmanager
from math import inf
from time import monotonic

SILENCE_SECONDS = 3.0


class StoreHealth:
    """How a store's round trips have gone lately. Any OS thread may report one."""

    def __init__(self, name: str) -> None:
        self.silence_seconds = SILENCE_SECONDS
        """How long the store may be silent before any call to it is given up."""
        self._name = name
        self._under_way: dict[object, float] = {}
        self._answered_at = self._failed_at = -inf
        self._failure = ""
        self._migrations: set[object] = set()

    @contextmanager
    def round_trip(self) -> Generator[None, None, None]:
        self._under_way[trip := object()] = monotonic()
        try:
            yield
        except Exception as error:
            self._failed_at, self._failure = monotonic(), str(error)
            raise
        else:
            self._answered_at = monotonic()
        finally:
            self._under_way.pop(trip, None)

    @contextmanager
    def migration(self) -> Generator[None, None, None]:
        """Calls wait for this worker's own migration, however long that is silent."""
        self._migrations.add(migration := object())
        try:
            yield
        finally:
            self._answered_at = monotonic()
            self._migrations.remove(migration)

    def forget(self) -> None:
        """The round trips that were under way at a fork never end in the child."""
        self._under_way = {}

    def trouble(self) -> str | None:
        """Say what is wrong with the store, if anything is."""
        if self._migrations:
            return None
        lately = monotonic() - self.silence_seconds
        if self._failed_at > lately:
            return f"{self._name} failed: {self._failure}"
        if min([self._answered_at, *self._under_way.copy().values()]) <= lately:
            return f"{self._name} has not answered for {self.silence_seconds:g} seconds"
        return None

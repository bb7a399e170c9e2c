"""A stage as a table, so that an event costs it one call: `table[event.type](event)`."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

Handler = Callable[[Any], None]
Handlers = dict[str, Handler]


def _ignore(event: object) -> None:
    pass


def by_type(handlers: Handlers, otherwise: Handler = _ignore) -> Handlers:
    """Return a table that has a handler for every type of event."""
    return defaultdict(partial(_itself, otherwise), handlers)  # A lambda won't pickle.


def _itself(handler: Handler) -> Handler:
    return handler

"""Writes a message or a call from its pieces, and closes it whatever the source does."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass, field

from ..._order import ItemKey, key_of
from ...models import Event, ToolCallStartEvent
from ._ledger import WriterLedger, closer_of


@dataclass
class Stream:
    """It opens at the first piece that is not empty."""

    ledger: WriterLedger
    openers: Iterator[Event]
    """Made as they are asked for."""
    make_delta: Callable[..., Event]
    opens_if_empty: bool = False
    _opened: list[Event] = field(default_factory=list[Event])
    _key: ItemKey | None = None

    def write(self, pieces: str | Iterable[str]) -> Iterator[Event]:
        try:
            yield from self._begin()
            for piece in [pieces] if isinstance(pieces, str) else pieces:
                if piece and not self._opened:
                    yield from self._open()
                if self._is_closed():
                    break
                if piece:
                    yield self._delta(piece)
        except Exception:
            self._break_off()
            yield from self._close(self._opened)
            raise
        except BaseException:
            self._abandon()
            raise
        yield from self._close(self._opened)

    async def stream(self, pieces: AsyncIterable[str]) -> AsyncIterator[Event]:
        try:
            for event in self._begin():
                yield event
            async for piece in pieces:
                if piece and not self._opened:
                    for event in self._open():
                        yield event
                if self._is_closed():
                    break
                if piece:
                    yield self._delta(piece)
        except Exception:
            self._break_off()
            for event in self._close(self._opened):
                yield event
            raise
        except BaseException:
            self._abandon()
            raise
        for event in self._close(self._opened):
            yield event

    def _begin(self) -> Iterator[Event]:
        yield from self._close(self.ledger.abandoned)
        if self.opens_if_empty:
            yield from self._open()

    def _open(self) -> Iterator[Event]:
        for opener in self.openers:
            self._opened.append(opener)
            self._key = key_of(opener)
            yield opener
            if self._is_closed():
                return

    def _delta(self, piece: str) -> Event:
        event = self.make_delta(delta=piece)
        self.ledger.tracker.chunks.expand(event)  # It ends an item that is in chunks.
        return event

    def _is_closed(self) -> bool:
        """Tell whether something else, such as the end of its subagent, has closed it."""
        return self._key is not None and self._key not in self.ledger.tracker.open

    def _close(self, openers: list[Event]) -> Iterator[Event]:
        """Take the openers from their list, newest first, and close what is still open."""
        while openers:
            if item := self.ledger.tracker.open.get(key_of(openers.pop())):
                yield self.ledger.record(closer_of(item))

    def _abandon(self) -> None:
        """A generator that is cancelled or closed may not yield, so the next one does."""
        self._break_off()
        self.ledger.abandoned += self._opened

    def _break_off(self) -> None:
        for opener in self._opened:
            if isinstance(opener, ToolCallStartEvent):
                self.ledger.tracker.cut(opener.tool_call_id)

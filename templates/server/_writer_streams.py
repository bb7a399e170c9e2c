"""Writes a message or a call from its pieces, and closes it whatever the source does."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass, field

from ..models import Event, ToolCallStartEvent
from ._writer_ledger import Ledger


@dataclass
class Stream:
    """It opens at the first piece that is not empty."""

    ledger: Ledger
    openers: Iterator[Event]
    """Made as they are asked for."""
    make_delta: Callable[[str], Event]
    opens_if_empty: bool = False
    _opened: list[Event] = field(default_factory=list[Event])

    def write(self, pieces: str | Iterable[str]) -> Iterator[Event]:
        try:
            yield from self._begin()
            for piece in [pieces] if isinstance(pieces, str) else pieces:
                if self._is_closed():
                    break
                yield from self._add(piece)
        except Exception:
            self._break_off()
            yield from self._end()
            raise
        except BaseException:
            self._abandon()
            raise
        yield from self._end()

    async def relay(self, pieces: AsyncIterable[str]) -> AsyncIterator[Event]:
        try:
            for event in self._begin():
                yield event
            async for piece in pieces:
                if self._is_closed():
                    break
                for event in self._add(piece):
                    yield event
        except Exception:
            self._break_off()
            for event in self._end():
                yield event
            raise
        except BaseException:
            self._abandon()
            raise
        for event in self._end():
            yield event

    def _begin(self) -> Iterator[Event]:
        while self.ledger.abandoned:
            yield from self.ledger.close_items([self.ledger.abandoned.pop()])
        if self.opens_if_empty:
            yield from self._open()

    def _open(self) -> Iterator[Event]:
        for opener in self.openers:
            self._opened.append(opener)
            yield opener
            if self._is_closed():
                return

    def _add(self, piece: str) -> Iterator[Event]:
        if piece and not self._opened:
            yield from self._open()
        if piece and not self._is_closed():
            yield self.make_delta(piece)

    def _is_closed(self) -> bool:
        """Tell whether something else, such as the end of its subagent, has closed it."""
        return bool(self._opened) and not self.ledger.open.find(self._opened[-1])

    def _end(self) -> Iterator[Event]:
        for opener in reversed(self._opened):
            yield from self.ledger.close_items([opener])

    def _abandon(self) -> None:
        """A generator that is cancelled or closed may not yield, so the next one does."""
        self._break_off()
        self.ledger.abandoned += self._opened

    def _break_off(self) -> None:
        for opener in self._opened:
            if isinstance(opener, ToolCallStartEvent):
                self.ledger.broken.add(opener.tool_call_id)

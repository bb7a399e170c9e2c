"""Keeps a message that is sent again from growing on top of its first attempt."""

from typing import Any, NamedTuple

from .._reducer import ThreadView

STARTS = {"TEXT_MESSAGE_START", "REASONING_MESSAGE_START"}


class Draft(NamedTuple):
    """The text of a message before a run that did not finish, and after it."""

    before: str
    after: str


class ResentTexts:
    """Starts a message over if a run that failed wrote it, or a replay writes it."""

    def __init__(self, view: ThreadView) -> None:
        self._view = view
        self.drafts: dict[str, Draft] = {}
        """What earlier runs wrote and did not finish."""
        self.text_before: dict[str, str] = {}
        """For each message that this stream has begun, the text that it had."""
        self._known: dict[str, str] = {}
        """The texts as the request or the latest snapshot had them."""
        self._note_known_texts()

    def next_drafts(self) -> dict[str, Draft]:
        """Return what the next stream may send again."""
        if self._view.run.status in ("succeeded", "interrupted"):
            return {}
        new = {i: Draft(t, self.text_of(i)) for i, t in self.text_before.items()}
        return self.drafts | new

    def observe(self, event: Any, is_replay: bool) -> None:
        kind = event.type
        if kind in STARTS and event.message_id not in self.text_before:
            self._start(event.message_id, is_replay)
        elif kind == "MESSAGES_SNAPSHOT":
            self._note_known_texts()

    def text_of(self, message_id: str) -> str:
        content = getattr(self._view.find_message(message_id), "content", None)
        return content if isinstance(content, str) else ""

    def undo(self) -> None:
        """Take back the text that the stream has added."""
        for message_id, text in self.text_before.items():
            message: Any = self._view.find_message(message_id)
            message.content = text

    def _start(self, message_id: str, is_replay: bool) -> None:
        kept = known = self._known.get(message_id, "")
        draft = self.drafts.pop(message_id, None)
        if is_replay:
            kept = ""
        elif draft is not None and draft.after == known:
            kept = draft.before
        self.text_before[message_id] = kept
        if kept != known:
            message: Any = self._view.find_message(message_id)
            # A chunk's first delta may be applied by the time that its start is seen.
            message.content = kept + message.content.removeprefix(known)

    def _note_known_texts(self) -> None:
        self._known = {m.id: self.text_of(m.id) for m in self._view.messages}

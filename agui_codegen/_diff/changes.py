"""The kinds of change, and whom each one breaks."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from .._problems import Problem, suggest

_PRODUCERS, _CONSUMERS, _PYTHON = "producers", "consumers", "python"
_ALL = (_PRODUCERS, _CONSUMERS, _PYTHON)

# Producers write a value and consumers read it: for a request, a client is the producer.
BREAKS: dict[str, tuple[str, ...]] = {
    "event-added": (),
    "event-removed": _ALL,
    "definition-added": (),
    "definition-removed": (_PYTHON,),
    "definition-renamed": (_PYTHON,),
    "field-added": (),
    "required-field-added": (_PRODUCERS, _PYTHON),
    "field-removed": _ALL,
    "field-made-required": (_PRODUCERS, _PYTHON),
    "field-made-optional": (_CONSUMERS, _PYTHON),
    "attribute-renamed": (_PYTHON,),
    "map-became-class": (_PYTHON,),
    "type-changed": _ALL,
    "type-narrowed": (_PRODUCERS, _PYTHON),
    "type-widened": (_CONSUMERS, _PYTHON),
    "variant-added": (),
    "variant-removed": (_PRODUCERS, _PYTHON),
    "enum-value-added": (),
    "enum-value-removed": (_PRODUCERS, _PYTHON),
    "constraint-tightened": (_PRODUCERS,),
    "constraint-loosened": (),
    "object-closed": (_PRODUCERS, _PYTHON),
    "object-opened": (),
    "default-changed": (_PRODUCERS, _CONSUMERS),
    "default-added": (),
    "default-removed": (_CONSUMERS,),
    "format-changed": (_PRODUCERS, _CONSUMERS),
    "format-added": (_PRODUCERS,),
    "format-removed": (_CONSUMERS,),
    "rule-added": (_PRODUCERS,),
    "rule-removed": (),
    "rule-changed": (_PRODUCERS, _CONSUMERS),
    "deprecated": (),
    "undeprecated": (),
}

_WRITERS, _READERS = "writers", "readers"
_IN_PAYLOADS = {_PRODUCERS: _WRITERS, _CONSUMERS: _READERS, _PYTHON: _PYTHON}

# A payload is read strictly, so whatever admits more breaks the old readers.
PAYLOAD_BREAKS: dict[str, tuple[str, ...]] = {
    **{code: tuple(_IN_PAYLOADS[who] for who in BREAKS[code]) for code in BREAKS},
    "variant-added": (_READERS,),
    "enum-value-added": (_READERS,),
    "constraint-loosened": (_READERS,),
    "object-opened": (_READERS,),
    "rule-removed": (_READERS,),
    "payload-added": (),
    "payload-removed": (_WRITERS, _READERS, _PYTHON),
    "tool-added": (),
    "tool-removed": (_WRITERS, _PYTHON),
}


def payload_breaks(
    code: str, writers: bool | None, readers: bool | None
) -> tuple[str, ...]:
    """Return whom a payload's change breaks. A flag overrides what its code implies."""
    known = {_WRITERS: writers, _READERS: readers, _PYTHON: None}
    usual = PAYLOAD_BREAKS[code]
    return tuple(
        who
        for who, breaks in known.items()
        if (who in usual if breaks is None else breaks)
    )


@dataclass(frozen=True)
class Change:
    code: str
    place: str
    """A definition, and the way into it: `ToolCall.function`, `JsonPatch[]`."""

    pointer: str
    """Where it stands in the new schema or, if it is gone, in the old one."""

    message: str
    breaks: tuple[str, ...]
    is_accepted: bool = False
    """Whether `--accept` has named it."""

    @property
    def fails(self) -> bool:
        return bool(self.breaks) and not self.is_accepted


def accepting(changes: list[Change], places: Collection[str]) -> list[Change]:
    """Mark the breaks at these places. A place does not stand for those inside it."""
    return [
        replace(change, is_accepted=bool(change.breaks) and change.place in places)
        for change in changes
    ]


def needless_accepts(changes: list[Change], places: Iterable[str]) -> list[Problem]:
    """Return a warning for each accepted place where nothing breaks."""
    broken = {change.place for change in changes if change.breaks}
    failing = {change.place for change in changes if change.fails}
    return [
        Problem(
            f"--accept {place}",
            "nothing breaks there",
            suggest(place, failing, "leave it out"),
        )
        for place in dict.fromkeys(places)
        if place not in broken
    ]

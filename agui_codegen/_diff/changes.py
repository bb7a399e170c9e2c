"""The kinds of change, and whom each one breaks."""

from dataclasses import dataclass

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
    "deprecated": (),
    "undeprecated": (),
}


@dataclass(frozen=True)
class Change:
    code: str
    place: str
    """A definition, and the way into it: `ToolCall.function`, `JsonPatch[]`."""

    pointer: str
    """Where it stands in the new schema or, if it is gone, in the old one."""

    message: str

    @property
    def breaks(self) -> tuple[str, ...]:
        return BREAKS[self.code]

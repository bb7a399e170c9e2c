"""Writes a typed state or activity back with only the changes that were made to it."""

from ._json import Json
from ._second_pass import as_json, members_of


class Remembered:
    """What reading removed from a payload and filled in. `payloads` defines it."""

    def undo(self, value: object) -> Json:
        raise NotImplementedError


def as_written_back(value: object) -> Json:
    """Do what `as_json` does, but undo what reading removed and filled in."""
    # A payload that is a map or an array would pass for plain JSON.
    whole = _undone(value) if hasattr(value, "_differences") else value
    return as_json(whole, convert=_undone)


def _undone(value: object) -> object:
    differences = differences_of(value)
    return differences.undo(value) if differences else members_of(value)


def differences_of(value: object) -> Remembered | None:
    # pydantic's `__getattr__` takes ten times as long to look there.
    private = getattr(value, "__pydantic_private__", None)
    found = (
        private.get("_differences") if private else getattr(value, "_differences", None)
    )
    return found if isinstance(found, Remembered) else None

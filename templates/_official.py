"""For programs that also use the official SDK, `ag_ui`."""

from importlib import import_module
from typing import Any, cast

from ._codec import to_wire
from ._shapes import class_shape
from ._values import is_official

AGUI_MEDIA_TYPE = "application/vnd.ag-ui.event+proto"
"""The media type of AG-UI's binary encoding."""

AGUI_METADATA_KEY = "ag-ui"
"""The key of `metadata` that the protocol keeps for itself."""


def to_official(value: object) -> Any:
    """Return an object, or a list of them, as the same class of `ag_ui.core`.

    Frameworks test for those classes, and pass over any other without a word.

    Raises:
        TypeError: The official SDK has no such class.
    """
    if isinstance(value, (list, tuple)):
        return [to_official(item) for item in cast("list[object]", value)]
    shape = class_shape(type(value))
    if not shape and is_official(value):
        return value
    name = shape.cls.__name__ if shape else type(value).__name__
    official = getattr(import_module("ag_ui.core"), name, None)
    if not (shape and official):
        raise TypeError(f"expected an object that ag_ui.core also has, got a {name}")
    return official.model_validate(to_wire(value))

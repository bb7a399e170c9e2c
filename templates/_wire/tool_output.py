"""A tool's output, as the content of a message."""

from contextlib import suppress
from typing import Any, cast

from .. import _schema as schema
from .._codec import encode, to_wire
from .._errors import DecodeError
from .._second_pass import read
from .._shapes import Tagged


def tool_content(output: Any) -> Any:
    """Return a tool's output as a message can hold it: parts in any form, else text."""
    if isinstance(output, str):
        return output
    part = cast(object, schema.ContentPart)  # Another schema may not tag them.
    if isinstance(part, Tagged) and isinstance(output, (list, tuple)) and output:
        output = to_wire(cast(object, output))
        with suppress(DecodeError):
            return [read(part, item) for item in output]
    return encode(cast(object, output)).decode()

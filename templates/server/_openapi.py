"""Describes an agent's route to FastAPI, from the shapes that every backend has."""

from types import NoneType
from typing import Any

from .. import _schema as schema
from .. import _shapes as shapes
from ._response import AgentResponse

_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}
_REFUSALS = {
    "413": "The request is too large, or nested too deeply",
    "415": "A page of another origin sent something other than JSON",
    "422": "The request is malformed",
}


def openapi() -> dict[str, Any]:
    """Return arguments for a FastAPI route: `@app.post("/agent", **openapi())`."""
    events = {"type": "object", "title": "Event", **_outline(schema.Event)}
    responses = {
        "200": {
            "description": "The run. Each `data:` line holds one event.",
            "content": {AgentResponse.media_type: {"schema": events}},
        },
        **{code: _refusal(reason) for code, reason in _REFUSALS.items()},
    }
    body = {"required": True, "content": _json(_outline(schema.RunAgentInput))}
    return {
        "response_class": AgentResponse,
        "openapi_extra": {"requestBody": body, "responses": responses},
    }


def _refusal(description: str) -> dict[str, Any]:
    members = {name: {"type": "string"} for name in ("detail", "code", "path")}
    problem = {"type": "object", "properties": members}
    return {"description": description, "content": _json(problem)}


def _json(outline: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": outline}}


def _outline(shape: shapes.Shape, *around: shapes.Shape) -> dict[str, Any]:
    """Return JSON Schema for types and members, without bounds.

    A route cannot add components, so all is written in place, and recursion is cut.
    """

    def inner(part: shapes.Shape) -> dict[str, Any]:
        return {} if part.target() in around else _outline(part, shape, *around)

    match shape := shape.target():
        case shapes.Tagged():
            return {"anyOf": [inner(member) for member in shape.members.values()]}
        case shapes.TextOr():
            return {"anyOf": [{"type": "string"}, inner(shape.array)]}
        case shapes.Object():
            return {
                "type": "object",
                "title": shape.label(None),
                "properties": {k: inner(f.shape) for k, f in shape.fields.items()},
                "required": list(shape.required),
            }
        case shapes.Map():
            return {"type": "object", "additionalProperties": inner(shape.values)}
        case shapes.Array() if type(shape) is shapes.Array:
            return {"type": "array", "items": inner(shape.items)}
        case shapes.Constant():
            return {"enum": shapes.as_json(list(shape.values))}
        case shapes.Integer():
            return {"type": "integer"}
        case _:
            names = [name for kind, name in _TYPES.items() if kind in shape.kinds]
            return {"type": names[0]} if len(names) == 1 else {}

"""Finds a role, an outcome or a chunk's field that a fork has added only in part.

The reducer would lose such data in silence, so the schema is refused.
"""

from collections.abc import Iterator

from .._problems import Problem, quote
from .model import Field, Model, Node, Ref, Scalar, Values
from .needed_fields import CHUNKS, OUTCOMES


def unfinished_problems(model: Model) -> list[Problem]:
    return [*_roles(model), *_outcomes(model), *_chunk_fields(model)]


def _fields(model: Model, name: str) -> dict[str, Field]:
    record = model.record(name)
    return dict(record.fields) if record else {}


def _strings(model: Model, node: Node) -> list[str]:
    listings = (m for m in model.alternatives(node) if isinstance(m, Values))
    return [value for m in listings for value in m.values if isinstance(value, str)]


def _roles(model: Model) -> Iterator[Problem]:
    if "Message" not in model.definitions:
        return
    classes = model.classes_by("Message", "role") or {}
    of_text = {
        role: field.place
        for event in ("TextMessageChunkEvent", "TextMessageStartEvent")
        if (field := _fields(model, event).get("role"))
        for role in _strings(model, field.node)
    }
    for role, place in of_text.items():
        if role not in classes:
            yield Problem(
                place,
                f"the role {quote(role)} has no message class, so its messages are lost",
                'define a message with that "role" and a string "content", and list it'
                " in Message",
            )
        elif classes[role] in ("ToolMessage", "ActivityMessage"):
            message = f"text cannot make a {classes[role]}, so such text is lost"
            yield Problem(place, message, f"drop {quote(role)} from the roles of text")


def _outcomes(model: Model) -> Iterator[Problem]:
    for event, known in OUTCOMES.items():
        field = _fields(model, event).get("outcome")
        classified = [model.final(Ref(n)) for n in known if n in model.definitions]
        for member in model.alternatives(field.node) if field else ():
            if field and member not in (*classified, Scalar("null")):
                name = member.name if isinstance(member, Ref) else "an outcome"
                yield Problem(
                    field.place,
                    f"the reducer has no status for {name}, and reads it as success",
                    f"make it a field of the outcome that it is a case of"
                    f" ({', '.join(known)})",
                )


def _chunk_fields(model: Model) -> Iterator[Problem]:
    for chunk, (start, message) in CHUNKS.items():
        lost = _fields(model, message).keys() - _fields(model, start).keys()
        for key, field in _fields(model, chunk).items():
            if key in lost:
                yield Problem(
                    field.place,
                    f"{quote(key)} cannot reach {message} from {chunk}",
                    f"add it to {start}, which a first chunk stands for",
                )

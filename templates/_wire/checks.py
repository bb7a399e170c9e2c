"""Would hold a producer to the application's payloads, but none is configured."""

from .._json import Json
from .._written_back import as_written_back


def to_send(kind: str, name: str, value: object, held: Json, is_made: bool) -> Json:
    return as_written_back(value)


def answer_schema(reason: str) -> dict[str, Json] | None:
    return None


def check_answer(reason: str, answer: object) -> None:
    pass


def check_arguments(tool: str, arguments: object) -> None:
    pass


def check_state(state: object, stored: Json) -> None:
    pass


def check_written(event: object, held: object) -> dict[str | None, Json]:
    return {}


def check_received(event: object, client: object, first: object) -> None:
    pass

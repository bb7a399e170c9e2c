"""Runs in a project's interpreter, and replaces the question in a file by its answers."""

import importlib
import json
import os
import pkgutil
import sys
import traceback
from pathlib import Path
from typing import Any

_SAMPLES = 4
_DEEPEST = 8
_TEXTS = {
    "date": "2030-01-20",
    "date-time": "2030-01-20T03:04:05Z",
    "time": "03:04:05",
    "duration": "PT90S",
    "uuid": "12345678-1234-4234-8234-123456789abc",
    "uri": "https://example.com/",
    "email": "name@example.com",
}


def _sample(schema: Any, root: Any, turn: int, depth: int = 0) -> Any:
    """Return data that may fit a schema. Each turn takes other members of its unions."""
    if not isinstance(schema, dict):
        return None
    if "$ref" in schema:
        target = root["$defs"][schema["$ref"].rpartition("/")[2]]
        return _sample(target, root, turn, depth + 1)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        # Null comes last, and ends a recursive type.
        member = members[turn % len(members) if depth < _DEEPEST else -1]
        return None if depth > 2 * _DEEPEST else _sample(member, root, turn, depth)
    if values := schema.get("enum"):
        return values[turn % len(values)]
    if "const" in schema:
        return schema["const"]
    match schema.get("type"):
        case "object" if depth <= 2 * _DEEPEST:
            return {
                key: _sample(inner, root, turn, depth + 1)
                for key, inner in schema.get("properties", {}).items()
                if depth < _DEEPEST or key in schema.get("required", ())
            }
        case "array" if depth < _DEEPEST:
            items = schema.get("prefixItems") or [schema.get("items")]
            return [_sample(inner, root, turn, depth + 1) for inner in items]
        case "array":
            return []
        case "integer" | "number":
            return schema.get("minimum", schema.get("maximum", 1234))
        case "boolean":
            return True
        case "string":
            return _TEXTS.get(
                schema.get("format", ""), "1" * schema.get("minLength", 1)
            )
    return None


def _try_serializers(own: Any) -> None:
    """No schema tells whether their output can be read: it may be a date as 02/01/30."""
    schema = own.schema_as_read()
    for turn in range(_SAMPLES if own.description.has_serializers else 0):
        try:
            written = own.as_read(_sample(schema, schema, turn))
        except Exception:  # noqa: BLE001, S112 - the user's code has refused the sample
            continue
        try:
            own.load(written)
        except ValueError as error:
            raise TypeError(
                f"it cannot be read as it is written ({error}); add a validator that"
                " takes what the serializer writes"
            ) from None


def _described(table: Any, kind: str, name: str, reference: str) -> dict[str, Any]:
    cause = "import"
    try:
        importlib.import_module(reference.partition(":")[0])
        cause = "name"
        pkgutil.resolve_name(reference)
        cause = "type"
        own = table[kind, name].own
        if kind not in ("tool", "answer"):  # An agent need only read those.
            own.check_writable()
            _try_serializers(own)
        answer = {"parameters": own.schema()}
        if kind == "tool":
            answer["description"] = own.definition()[0]
        json.dumps(answer, allow_nan=False)
    except (Exception, SystemExit) as error:  # noqa: BLE001 - it is the user's code
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError):
            cause = "environment"
        elif cause == "type":
            message = str(error).replace(reference, "it", 1)
        elif cause == "import":
            frame = traceback.extract_tb(error.__traceback__)[-1]
            is_file = os.path.isfile(frame.filename)
            message += f", at {frame.filename}:{frame.lineno}" if is_file else ""
        return {"error": " ".join(message.split()), "cause": cause}
    return answer


def _main() -> None:
    exchange = Path(sys.argv.pop())
    question = json.loads(exchange.read_text())
    sys.path[:0] = question["path"]
    module = importlib.import_module(question["package"] + ".payloads._table")
    answers = [_described(module.PAYLOADS, *each) for each in question["types"]]
    exchange.write_text(json.dumps(answers))
    os._exit(0)  # A thread that the project started must not be waited for.


if __name__ == "__main__":
    _main()

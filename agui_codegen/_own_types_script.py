"""Runs in a project's interpreter, and replaces the question in a file by its answers."""

import importlib
import json
import os
import pkgutil
import sys
import traceback
from pathlib import Path
from typing import Any


def _described(table: Any, kind: str, name: str, reference: str) -> dict[str, Any]:
    cause = "import"
    try:
        importlib.import_module(reference.partition(":")[0])
        cause = "name"
        pkgutil.resolve_name(reference)
        cause = "type"
        payload = table[kind, name]
        if kind not in ("tool", "answer"):  # An agent need only read those.
            payload.check_writable()
        answer = {"parameters": payload.json_schema()}
        if kind == "tool":
            answer["description"] = payload.definition()[0]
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

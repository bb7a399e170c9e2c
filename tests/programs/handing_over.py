"""Stores objects with one `ag_ui`, for another to open: `save|open FORM FILE`.

Both print the objects' JSON. `open` then stores them again.
"""

import json
import pickle
import sys
from pathlib import Path

from ag_ui import core
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic import TypeAdapter

MESSAGES = [
    {"id": "u", "role": "user", "content": "Hi", "a2uiId": "card", "mood": None},
    {"id": "v", "role": "user", "content": [{"type": "text", "text": "Hi"}], "x": 1},
]
REQUEST = {"threadId": "t", "runId": "r", "messages": MESSAGES, "tenant": {"name": "a"}}
EVENTS = [
    {"type": "RUN_STARTED", "threadId": "t", "runId": "r", "input": REQUEST},
    {"type": "STATE_DELTA", "delta": [{"op": "move", "from": "/a", "path": "/b"}]},
    {"type": "CUSTOM", "name": "n", "value": None},
]


def main(command, form, path):
    serializer = JsonPlusSerializer()
    if command == "save":
        events = TypeAdapter(list[core.Event]).validate_python(EVENTS)
    elif form == "pickle":
        events = pickle.loads(path.read_bytes())
    else:
        events = serializer.loads_typed(("msgpack", path.read_bytes()))
    path.write_bytes(
        pickle.dumps(events) if form == "pickle" else serializer.dumps_typed(events)[1]
    )
    assert events[0].type is core.EventType.RUN_STARTED
    if hasattr(core, "Tenant"):
        assert events == TypeAdapter(list[core.Event]).validate_python(EVENTS)
    dumps = [event.model_dump_json(by_alias=True, warnings="error") for event in events]
    print(json.dumps(list(map(json.loads, dumps))))


main(*sys.argv[1:3], Path(sys.argv[3]))

"""Converts a `Reducer` that an earlier release pickled to snapshot events, in JSON.

    python convert_pickled_reducer.py reducer.pickle > events.json

Run it where today's package imports under the name that the old one had. Then apply
the events to a new reducer, which gets the same messages and state. The latest run,
and which items were open, are not kept. Lists and dicts of reducers keep their shape.

As with any pickle, convert only files that you trust.
"""

import json
import pickle
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

_LIBRARIES = (
    "builtins",
    "__builtin__",
    "copyreg",
    "copy_reg",
    "_codecs",
    "_io",
    "msgspec",
)


class _Record:
    """Stands in for a reducer's inner objects and methods, which no longer exist."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        for part in state if isinstance(state, tuple) else [state]:
            if isinstance(part, dict):
                vars(self).update(part)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Record

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def _ignore(self, *arguments: object) -> None:
        pass

    __setitem__ = append = extend = _ignore


class _Unpickler(pickle.Unpickler):
    """Opens messages as today's classes, and all else as records."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.package = ""

    def find_class(self, module: str, name: str) -> Any:
        package, _, last = module.rpartition(".")
        if last == "_run" and name == "Run":  # Every reducer has one.
            self.package = package
        is_data = last in ("models", "_payload_models") or name == "Absent"
        if is_data or module.partition(".")[0] in _LIBRARIES:
            return super().find_class(module, name)
        return _Record


def _contents(reducer: _Record) -> tuple[list[Any], Any]:
    """Return a reducer's messages and state."""
    if "_store" in vars(reducer):
        conversation = reducer["_store"]["conversation"]
        state = reducer["_store"]["state"]["value"]
        # A long text that was still streaming lacks its latest deltas.
        for texts in conversation["contents"], conversation["arguments"]:
            for backlog in texts["_backlogs"].values():
                if isinstance(backlog, tuple):  # 0.2.0 kept only what the text lacked.
                    holder, rest = backlog
                    text = getattr(holder, texts["_attribute"]) + rest.getvalue()
                else:
                    holder, text = backlog["holder"], "".join(backlog["pieces"])
                setattr(holder, texts["_attribute"], text)
    else:  # The first release.
        conversation, state = reducer["_conversation"], reducer["_state"]
    return [m for turn in conversation["history"]["_turns"] for m in turn], state


def _converted(value: Any, package: str) -> Any:
    if isinstance(value, dict):
        return {key: _converted(item, package) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_converted(item, package) for item in value]
    if value is None or isinstance(value, (str, int, float)):
        return value
    if not isinstance(value, _Record) or not {"_store", "_state"} & vars(value).keys():
        raise ValueError("expected reducers and JSON data, got another object")
    agui = import_module(package)
    messages, state = _contents(value)
    # The reducer may have had higher limits than the default.
    limits = agui.Limits(max_depth=sys.getrecursionlimit())
    return [
        {
            "type": "MESSAGES_SNAPSHOT",
            "messages": agui.to_wire(messages, limits=limits),
            "metadata": {"agui-codegen/verbatim": True},
        },
        {"type": "STATE_SNAPSHOT", "snapshot": state},
    ]


def convert(file: BinaryIO) -> Any:
    """Return what a pickle holds, with each reducer as its snapshot events."""
    unpickler = _Unpickler(file)
    stored = unpickler.load()
    if not unpickler.package:
        raise ValueError("expected a pickled Reducer, but the file holds none")
    return _converted(stored, unpickler.package)


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit(__doc__)
    sys.path.insert(0, "")
    try:
        with Path(sys.argv[1]).open("rb") as file:
            print(json.dumps(convert(file)))
    except (OSError, EOFError, ImportError, ValueError, pickle.PickleError) as error:
        sys.exit(f"cannot convert {sys.argv[1]}: {error}")


if __name__ == "__main__":
    main()

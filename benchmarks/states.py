"""A large state: sending a change to it, and reading it as a typed payload."""

import importlib
import json
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import ag_ui.core
import msgspec
from ag_ui.encoder import EventEncoder
from pydantic import BaseModel

import agui_codegen

from . import traffic
from .report import Packages, Row, compared, feature, folder_of
from .timing import Job, best_times

_ROWS = 1800
_ROUNDS = 30


class ModelRow(BaseModel):
    id: int
    name: str
    done: bool
    score: float
    tags: list[str]


class ModelState(BaseModel):
    rows: list[ModelRow]


class StructRow(msgspec.Struct):
    id: int
    name: str
    done: bool
    score: float
    tags: list[str]


class StructState(msgspec.Struct):
    rows: list[StructRow]


_OWN_TYPES = {
    "pydantic": f"{__name__}:ModelState",
    "msgspec": f"{__name__}:StructState",
}


def states(packages: Packages) -> Iterator[Row]:
    folder = folder_of(packages)
    (folder / "state.json").write_text(json.dumps(ModelState.model_json_schema()))
    typed = {
        "an own type": {
            b: _package(folder, "own", b, s) for b, s in _OWN_TYPES.items()
        },
        "a schema's class": {
            b: _package(folder, "schema", b, "state.json") for b in packages
        },
    }
    state = traffic.state(_ROWS)
    send_all = partial(_send_all, state)
    for kind, chosen in {"a dict": packages, **typed}.items():
        jobs = {name: _changing(p, kind in typed) for name, p in chosen.items()}
        times = best_times({"peer": send_all, **jobs}, _ROUNDS)
        yield compared(f"`run.state` on 130 KB, {kind}", times, 1)
    validate = partial(ModelState.model_validate, state)
    for kind, chosen in typed.items():
        jobs = {name: _handling(package) for name, package in chosen.items()}
        times = best_times({"peer": validate, **jobs}, _ROUNDS)
        yield compared(f"`on_state` on 130 KB, {kind}", times, 1)


def _package(folder: Path, kind: str, backend: str, state: str) -> Any:
    name, config = f"{kind}_{backend}", folder / "states.toml"
    config.write_text(f'[tool.agui-codegen.payloads]\nstate = "{state}"\n')
    agui_codegen.generate(
        out=folder / name, backend=backend, extras=["server"], config=config
    )
    importlib.invalidate_caches()
    return importlib.import_module(name)


def _send_all(state: object) -> None:
    EventEncoder().encode(ag_ui.core.StateSnapshotEvent(snapshot=state))


def _changing(agui: Any, is_typed: bool) -> Job:
    """Return a job that changes one field of the state, and encodes its event."""
    request = agui.RunAgentInput(
        thread_id="t", run_id="r", messages=[], state=traffic.state(_ROWS)
    )
    run, state = feature(agui, "server").RunWriter(request), traffic.state(_ROWS)
    typed = feature(agui, "payloads").read_state(state) if is_typed else None
    names = (f"name {number}" for number in count())

    def job() -> None:
        if typed:
            typed.rows[_ROWS // 2].name = next(names)
        else:
            state["rows"][_ROWS // 2]["name"] = next(names)
        agui.encode_sse(run.state(typed or state))

    return job


def _handling(agui: Any) -> Job:
    """Return a job that gives a handler the typed state, as after a patch."""

    def on_state(self: object, state: object, event: object) -> None:
        pass

    base = feature(agui, "payloads").PayloadDispatcher
    handlers = type("Handlers", (base,), {"on_state": on_state})
    reducer = agui.Reducer(state=traffic.state(_ROWS))
    return partial(handlers(reducer).dispatch, agui.StateDeltaEvent(delta=[]))

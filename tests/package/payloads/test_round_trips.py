"""Null is not absence, and writing back sends only what was changed."""

import copy
import dataclasses
import json
import pickle

import msgspec
import pytest

from tests.building import BACKENDS, build
from tests.helpers import submodule


def closed(required=(), **properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


CAP = {"type": ["integer", "null"], "default": 9}
ITEM = closed(["kind"], kind={"enum": ["a", "b"]}, cap=CAP, n={"type": "integer"})
BOARD = closed(
    title={"type": "string"},
    notes={"type": "string"},
    cap=CAP,
    anything={},
    nullable={"type": ["string", "null"], "default": None},
    field={"enum": ["x", "y"]},
    items={"type": "array", "items": ITEM},
    byName={"type": "object", "additionalProperties": ITEM},
) | {"title": "Board"}
NEWER = {
    "title": "old",
    "notes": "long enough for a patch to be the smaller " * 9,
    "theme": {"dark": None},
    "field": "z",
    "items": [{"kind": "a", "x": 1}, {"kind": "c"}, {"kind": "b", "cap": None, "x": 2}],
    "byName": {"p": {"kind": "c"}, "q": {"kind": "a", "x": 3}},
}
LENIENT = {"strict": False, "defaults": True, "on_warning": lambda warning: None}


@pytest.fixture(scope="module", params=BACKENDS)
def typed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    (folder / "board.json").write_text(json.dumps(BOARD))
    config = folder / "pyproject.toml"
    config.write_text(
        '[tool.agui-codegen]\nwith = ["server"]\n[tool.agui-codegen.payloads]\n'
        'state = "board.json"\nactivities.board = "board.json"\n'
        'activities.names = "board.json#/properties/byName"\n'
    )
    agui = build(folder, backend=request.param, config=config)
    return agui, submodule(agui, "payloads")


def copies(value):
    yield from (value, copy.copy(value), copy.deepcopy(value))
    yield pickle.loads(pickle.dumps(value))
    if dataclasses.is_dataclass(value):
        yield dataclasses.replace(value)
    elif isinstance(value, msgspec.Struct):
        yield msgspec.structs.replace(value)
    else:
        yield value.model_copy()


def writer(agui, state=None):
    request = agui.RunAgentInput(thread_id="t", run_id="r", messages=[], state=state)
    return submodule(agui, "server").RunWriter(request)


@pytest.mark.parametrize(
    "data",
    [
        {},
        {"cap": None, "anything": None, "nullable": "ABSENT"},
        {"items": [{"kind": "a"}, {"kind": "a", "cap": None}]},
    ],
)
def test_null_stays_null_and_absent_stays_absent(typed, data):
    agui, payloads = typed
    state = payloads.read_state(data)
    for each in copies(state):
        assert each == state
        assert agui.to_wire(each) == payloads.make_state_snapshot(each).snapshot == data


def test_writing_null_and_leaving_out(typed):
    agui, payloads = typed
    board = payloads.Board(cap=None, title=None, nullable=agui.ABSENT)
    assert agui.to_wire(board) == {"cap": None} and board != payloads.Board()
    assert board.title is None and board.anything is agui.ABSENT and not agui.ABSENT
    if hasattr(board, "model_dump"):
        assert board.model_dump(mode="json") == {"cap": None}
        assert "ABSENT" not in json.dumps(board.model_json_schema())
    board.cap = agui.ABSENT
    assert agui.to_wire(board) == {}
    filled = payloads.read_state({}, defaults=True)
    assert filled == payloads.Board(cap=9, nullable=None)
    with pytest.raises(agui.EncodeError):
        agui.to_wire([agui.ABSENT])


def test_a_change_sends_only_what_was_changed(typed):
    agui, payloads = typed
    for state in copies(payloads.read_state(NEWER, **LENIENT)):
        state.title = "new"
        for written in state, payloads.make_state_snapshot(state):
            assert agui.to_wire(writer(agui, NEWER).state(written).delta) == [
                {"op": "replace", "path": "/title", "value": "new"}
            ]


def test_what_was_hidden_follows_its_item(typed):
    _, payloads = typed
    state = payloads.read_state(NEWER, **LENIENT)
    del state.items[0]
    state.cap, state.field = 8, "x"
    changed = NEWER | {"items": NEWER["items"][1:], "cap": 8, "field": "x"}
    assert payloads.make_state_snapshot(state).snapshot == changed


def test_an_activity_is_written_back_alike(typed):
    agui, payloads = typed
    run = writer(agui)
    newer = agui.ActivitySnapshotEvent(
        message_id="m", activity_type="board", content=NEWER
    )
    content = payloads.read_activity_board(newer, **LENIENT)
    assert run.activity("board", content, message_id="m") == newer
    content.items[1].n = 1
    event = run.payload(payloads.make_activity_board("m", content))
    assert agui.to_wire(event.patch) == [
        {"op": "add", "path": "/items/2/n", "value": 1}
    ]


def test_a_payload_that_is_a_map_is_written_back_whole(typed):
    agui, payloads = typed
    event = agui.ActivitySnapshotEvent(
        message_id="m", activity_type="names", content=NEWER["byName"]
    )
    content = payloads.read_activity_names(event, **LENIENT)
    assert list(content) == ["q"]
    assert payloads.make_activity_names("m", content).content == NEWER["byName"]
    assert writer(agui).activity("names", content, message_id="m") == event


def test_a_writer_sends_what_is_remembered_but_not_the_same_as_plain_data(typed):
    agui, payloads = typed
    state = payloads.read_state(NEWER, **LENIENT)
    assert writer(agui).state(state).snapshot == NEWER
    assert writer(agui).payload(payloads.make_state_snapshot(state)).snapshot == NEWER
    with pytest.raises(agui.EncodeError):
        writer(agui).state(NEWER)
    with pytest.raises(agui.EncodeError):
        writer(agui).state(agui.StateSnapshotEvent(snapshot=NEWER))
    newer = agui.ActivitySnapshotEvent(
        message_id="m", activity_type="board", content=NEWER
    )
    with pytest.raises(agui.EncodeError):
        writer(agui).payload(newer)
    made = payloads.make_activity_board("m", state)
    assert agui.encode(made) and writer(agui).payload(made) == newer
    # What the client itself holds may stay.
    assert len(writer(agui, NEWER).state(NEWER | {"title": "new"}).delta) == 1
    for key, value in ("other", 1), ("title", 1):
        with pytest.raises(agui.EncodeError) as raised:
            writer(agui, NEWER).state(NEWER | {key: value})
        assert raised.value.path == f"/{key}" and "remov" not in str(raised.value)

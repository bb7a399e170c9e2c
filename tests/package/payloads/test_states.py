"""The state as clients really give it: null, absent, or as an object of its own type."""

import pytest

from tests.package.payloads.applications import application, writer

CONFIG = """
[tool.agui-codegen.payloads]
state = "APP.models:State"
custom.file = "APP.models:File"
custom.maybe = "APP.models:Maybe"
"""
MODELS = """
from typing import TypedDict
from msgspec import Struct

class File(TypedDict):
    data: bytes

class State(Struct):
    data: bytes = b""
    files: list[File] = []

Maybe = File | None
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return application(tmp_path_factory.mktemp("states"), CONFIG, MODELS, "msgspec")


@pytest.mark.parametrize("fields", [{}, {"state": None}, {"state": {}}])
def test_a_null_or_absent_state_is_empty(app, fields):
    body = {"threadId": "t", "runId": "r", "messages": [], **fields}
    request, client = app.agui.decode_input(body), app.agui.Reducer()
    state = app.agui.payloads.read_state(request.state)
    assert state == app.models.State()
    app.agui._wire.checks.check_state(request.state, {})
    client.apply(app.agui.server.RunWriter(request).state(state))
    assert app.agui.payloads.read_state(client.state) == state


def test_a_state_that_cannot_be_empty_may_be_null(app):
    payloads = app.agui.payloads._table.PAYLOADS
    assert payloads["custom", "maybe"].read_state(None) is None
    with pytest.raises(app.agui.DecodeError) as raised:
        payloads["custom", "file"].read_state(None)
    assert raised.value.path == "/data"


@pytest.mark.parametrize("data", [b"abcd", b"\xff"])
def test_bytes_are_written_as_they_are_read(app, data):
    agui, state = app.agui, app.models.State(data, [{"data": data}])
    request = agui.RunAgentInput(thread_id="t", run_id="r", messages=[], state=state)
    for given in request, agui.decode_input(agui.encode(request)):
        assert agui.payloads.read_state(given.state) == state
    sent = writer(app).custom("file", {"data": data})
    assert agui.payloads.read_custom_file(sent) == {"data": data}

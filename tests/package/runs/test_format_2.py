"""What the package of 49a53c1 stored, opened by today's, and the other way round."""

import json
from uuid import uuid4

import pytest

from tests.programs import chatting
from tests.released import LATEST, run_program

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "old.sqlite"), ""
    return request.getfixturevalue(f"{request.param}_url"), f"s{uuid4().hex}"


async def test_threads_open_whole_and_go_on(agui, releases, store):
    def released(action):
        package = releases / LATEST / "dataclasses"
        return json.loads(run_program(package, "chatting", action, *store) or "null")

    released("write")
    before = released("look")
    assert before["ann asked connect"]["last"]["outcome"]["type"] == "interrupt"
    assert before["bob live connect"]["last"]["code"] == "INCOMPLETE_STREAM"
    assert await chatting.read(agui, *store, goes_on=False) == before

    after = await chatting.read(agui, *store)
    names = [
        f"{owner} {thread}" for owner in chatting.OWNERS for thread in chatting.THREADS
    ]
    for name, request in zip(names, after["requests"], strict=True):
        old, new = before[f"{name} connect"], after[f"{name} at last"]
        for messages in request["messages"], new["messages"]:
            assert messages[: len(old["messages"])] == old["messages"], name
        assert request["state"] == old["state"]
        assert new["last"]["type"] == "RUN_FINISHED" and new["state"]["run"] == "3"

    # The format is the same, so workers of both versions may share a store.
    assert released("look") == await chatting.read(agui, *store, goes_on=False)

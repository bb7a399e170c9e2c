"""A producer is held to its payloads, whoever wrote the event."""

import asyncio

import pytest

from tests.building import build
from tests.helpers import PAYLOADS_CONFIG, call, event, patch, submodule

TRIP = {"city": "Oslo", "stays": []}
SURFACE = {"surfaceId": "s", "components": []}
ACTIVITY = {"messageId": "m", "activityType": "a2ui-surface"}
SHOWN = event("ACTIVITY_SNAPSHOT", **ACTIVITY, content=SURFACE)
SPOIL = [{"op": "replace", "path": "/components", "value": 1}]
MESSAGE = {"id": "m", "role": "activity", "activityType": "a2ui-surface"}
BREACHES = [
    ([event("STATE_SNAPSHOT", snapshot=TRIP | {"city": 1})], "/city"),
    ([patch("replace", "/city", value="Rome"), patch("remove", "/city")], "/city"),
    ([event("CUSTOM", name="trip.progress", value={"percent": "x"})], "/percent"),
    ([SHOWN | {"content": SURFACE | {"components": 1}}], "/components"),
    ([SHOWN, event("ACTIVITY_DELTA", **ACTIVITY, patch=SPOIL)], "/components"),
    (
        [
            event(
                "MESSAGES_SNAPSHOT",
                messages=[MESSAGE | {"content": SURFACE | {"components": 1}}],
            )
        ],
        "/components",
    ),
]


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    return build(
        folder, config=PAYLOADS_CONFIG, backend="dataclasses", extras=["server"]
    )


def run_script(typed, events, state=TRIP):
    testing = submodule(typed, "server.testing")
    return asyncio.run(testing.run_agent(testing.ScriptedAgent(events), state=state))


@pytest.mark.parametrize(("events", "path"), BREACHES)
def test_run_agent_refuses_a_breach(typed, events, path):
    run_script(typed, events[:-1])
    with pytest.raises(typed.EncodeError) as raised:
        run_script(typed, events)
    assert raised.value.path == path


@pytest.mark.parametrize(("events", "path"), BREACHES)
def test_track_refuses_a_breach(typed, events, path):
    request = typed.RunAgentInput(thread_id="t", run_id="r", messages=[], state=TRIP)
    run = submodule(typed, "server").RunWriter(request)
    for valid in events[:-1]:
        run.track(valid)
    with pytest.raises(typed.EncodeError) as raised:
        run.track(events[-1])
    assert raised.value.path == path
    assert typed.to_wire(run.track(events[-1], check=False)) == events[-1]


def test_bad_arguments_do_not_end_a_run(typed):
    calls = [*call("a", "{", name="book_hotel"), *call("b", "[]", name="book_hotel")]
    assert run_script(typed, calls).events[-1].type == "RUN_FINISHED"


def test_what_the_client_added_is_no_breach(typed):
    events = [patch("replace", "/city", value="Rome")]
    state = run_script(typed, events, TRIP | {"newer": 1}).state
    assert state == TRIP | {"city": "Rome", "newer": 1}

"""Whatever a thread holds can be sent again."""

import copy
import json
import random

import pytest

from tests.helpers import (
    FINISH,
    START,
    call,
    caller,
    consume,
    event,
    message,
    patch,
    quick_cli,
    result,
    run,
    save,
    snapshot,
    text,
)

REQUEST = {"threadId": "t", "runId": "r", "messages": []}


def activity(content, message_id="a", **fields):
    fields.update(messageId=message_id, activityType="k", content=content)
    return event("ACTIVITY_SNAPSHOT", **fields)


def activity_patch(op, path, **members):
    operations = [{"op": op, "path": path, **members}]
    return event("ACTIVITY_DELTA", messageId="a", activityType="k", patch=operations)


def held_activity(content, message_id="a"):
    return message(message_id, "activity", content, activityType="k")


def state(value):
    return event("STATE_SNAPSHOT", snapshot=value)


def held(agui, view):
    return copy.deepcopy((agui.to_wire(view.messages), view.state))


def apply_until_refused(agui, reducer, events):
    """Tell whether an event was refused, which must have changed nothing."""
    for wire in events:
        before = held(agui, reducer)
        try:
            reducer.apply(
                agui.decode(agui.Event, wire, limits=agui.Limits(max_depth=300))
            )
        except agui.LimitError:
            assert held(agui, reducer) == before
            return True
    return False


def assert_sendable(agui, view, limits):
    messages, value = held(agui, view)
    request = {**REQUEST, "messages": messages, "state": value}
    echo = agui.RunStartedEvent(
        thread_id="t", run_id="r", input=agui.decode_input(request, limits=limits)
    )
    again = agui.Consumer(limits=limits)
    for sent in echo, *view.snapshot_events():
        again.push(agui.encode(sent, limits=limits))
    assert held(agui, again) == (messages, value)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def part(metadata):
    return [{"type": "text", "text": "", "metadata": metadata}]


MOVE = {"from": "/a", "path": "/b/a"}
# Each way in, and how many levels enclose its value in an echoed request.
NESTINGS = {
    "state": (2, lambda v: [state(v)]),
    "add": (3, lambda v: [patch("add", "/a", value=v)]),
    "move": (4, lambda v: [state({"a": v, "b": {}}), patch("move", **MOVE)]),
    "copy": (4, lambda v: [state({"a": v, "b": {}}), patch("copy", **MOVE)]),
    "text": (4, lambda v: text("m", metadata=v)),
    "delta": (4, lambda v: [text("m")[0], {**text("m", "x")[1], "metadata": v}]),
    "call": (6, lambda v: call("c", metadata=v)),
    "arguments": (6, lambda v: [call("c")[0], {**call("c", "x")[1], "metadata": v}]),
    "result": (4, lambda v: [result("m", "c", metadata=v)]),
    "part": (6, lambda v: [result("m", "c", part(v))]),
    "snapshot": (4, lambda v: [snapshot({**caller("m", "c"), "metadata": v})]),
    "activity": (4, lambda v: [activity(v)]),
    "activity metadata": (4, lambda v: [activity({}), activity({"b": 1}, metadata=v)]),
    "activity patch": (
        5,
        lambda v: [activity({}), activity_patch("add", "/a", value=v)],
    ),
}


@pytest.mark.parametrize("way", NESTINGS)
@pytest.mark.parametrize("depth", [12, 200])
@pytest.mark.every_backend
def test_nesting_leaves_room_to_send_it_again(agui, way, depth):
    (around, events), limits = NESTINGS[way], agui.Limits(max_depth=depth)
    reducer = agui.Reducer(limits=limits)
    assert not apply_until_refused(agui, reducer, events(nested(depth - around)))
    assert_sendable(agui, reducer, limits)
    deeper = events(nested(depth - around + 1))
    assert apply_until_refused(agui, agui.Reducer(limits=limits), deeper)


@pytest.mark.every_backend
def test_a_constructor_and_an_interrupt_have_the_same_limits(agui):
    limits = agui.Limits(max_depth=12, max_state_bytes=2000)
    for start in (
        {"state": nested(11)},
        {"state": "x" * 2000},
        {"messages": [message("m", metadata=nested(9))]},
        {"messages": [held_activity({"a": "x" * 2000})]},
    ):
        with pytest.raises(agui.LimitError):
            agui.Consumer(**start, limits=limits)
    interrupts = [{"id": "i", "reason": "", "metadata": nested(9)}]
    finish = {**FINISH, "outcome": {"type": "interrupt", "interrupts": interrupts}}
    assert apply_until_refused(agui, agui.Reducer(limits=limits), [finish])


TEXT = "é\n\x01" * 20
GROWTHS = {
    "adds": lambda n: patch("add", f"/{n}", value=TEXT),
    "keys": lambda n: patch("add", f"/{n}{TEXT}", value=0),
    "copies": lambda n: patch("copy", f"/{n}", **{"from": ""}),
    "snapshots": lambda n: state([TEXT] * n),
    "activities": lambda n: activity({"a": TEXT * 5}, str(n)),
    "activity adds": lambda n: activity_patch("add", f"/{n}", value=TEXT),
    "messages": lambda n: snapshot(held_activity({"a": TEXT * n})),
    "echoes": lambda n: {
        **START,
        "input": {**REQUEST, "messages": [held_activity({"a": TEXT * 5}, str(n))]},
    },
}


@pytest.mark.parametrize("way", GROWTHS)
@pytest.mark.parametrize("limit", ["max_frame_bytes", "max_state_bytes"])
def test_growth_stops_while_it_can_still_be_sent(agui, way, limit):
    limits = agui.Limits(**{limit: 8000})
    reducer = agui.Reducer([held_activity({})], limits=limits)
    assert apply_until_refused(agui, reducer, map(GROWTHS[way], range(100)))
    assert_sendable(agui, reducer, limits)


def test_tiny_containers_count_for_their_memory(agui):
    limits = agui.Limits(max_state_bytes=10_000)
    assert agui.Reducer(state="x" * 9000, limits=limits).state
    with pytest.raises(agui.LimitError, match="max_state_bytes"):
        agui.Reducer(state=[[]] * 200, limits=limits)


def test_what_is_replaced_makes_room(agui):
    large = {"a": "x" * 3000}
    events = [
        *(state(large), patch("replace", "/a", value=large["a"])),
        *(patch("remove", "/a"), patch("add", "/a", value=large["a"])),
        *(activity(large), activity_patch("add", "/a", value=large["a"])),
        *(snapshot(held_activity(large)), snapshot(message("m"))),
    ]
    limits = agui.Limits(max_state_bytes=4000)
    assert consume(agui, run(*events * 3), limits=limits).error is None


def test_the_count_stays_exact_through_any_patches(agui):
    rng = random.Random(0)
    paths = ["", "/a", "/é~1", "/0", "/-", "/a/0", "/a/-", "/a/a", "/0/a"]
    values = [None, True, 1.5, -7, "\ud800\n", [], {}, [1, [2]], {"a": {"a": []}}]
    ops = ["add", "add", "remove", "replace", "move", "copy"]
    limits = agui.Limits(max_frame_bytes=40_000)
    for _ in range(30):
        consumer = agui.Consumer(limits=limits, on_warning=lambda warning: None)
        consumer.push(START)
        for _ in range(40):
            operation = {"op": rng.choice(ops), "path": rng.choice(paths)}
            operation |= {"from": rng.choice(paths), "value": rng.choice(values)}
            consumer.push(event("STATE_DELTA", delta=[operation] * rng.choice([1, 2])))
        consumer.push(patch("replace", "", value=["x" * (30_000 - 6), 0]))
        with pytest.raises(agui.LimitError):
            consumer.push(patch("replace", "/1", value=10))


def test_doubling_a_string_is_refused(agui):
    doubling = [patch("copy", f"/{n}", **{"from": ""}) for n in range(18)]
    consumer = agui.Consumer(state={"text": "x" * 10_000})
    with pytest.raises(agui.LimitError):
        for wire in run(*doubling):
            consumer.push(wire)
    assert agui.encode(consumer.snapshot_events()[1])


@pytest.mark.every_backend
def test_absent_state_is_an_empty_object(agui):
    assert agui.Reducer(state=None).state == {}
    start = {**START, "input": {**REQUEST, "state": None}}
    done = consume(agui, [start, patch("add", "/a", value=1), FINISH], (), None)
    assert (done.state, done.codes, done.error) == ({"a": 1}, ["retired-shape"], None)
    assert consume(agui, run(state(None))).state is None
    with pytest.raises(agui.DecodeError):
        agui.decode_event(start)


@pytest.mark.every_backend
def test_nulls_in_a_request_read_as_absent(agui):
    said, heard = {"id": "m", "role": "assistant"}, []
    request = {**REQUEST, "state": None, "parentRunId": None}
    request["messages"] = [{**said, "content": None}]
    decoded = agui.decode_input(request, on_warning=heard.append)
    assert agui.to_wire(decoded) == {**REQUEST, "messages": [said]}
    assert [w.path for w in heard] == ["/state", "/parentRunId", "/messages/0/content"]
    with pytest.raises(agui.DecodeError):
        agui.decode(agui.RunAgentInput, request)
    with pytest.raises(agui.DecodeError):
        agui.decode_input({**REQUEST, "messages": [message("m", content=None)]})


def test_the_commands_take_a_null_state_and_refuse_a_deep_one(tmp_path):
    stream = save(tmp_path / "stream", run(patch("add", "/a", value=1)))
    request = save(tmp_path / "request", {**REQUEST, "state": None})
    assert quick_cli("validate", stream, "--input", request).returncode == 0
    replayed = quick_cli("replay", stream, "--input", request, "--format", "json")
    assert json.loads(replayed.stdout)["state"] == {"a": 1}
    save(request, {**REQUEST, "state": nested(199)})
    assert "max_depth" in quick_cli("replay", stream, "--input", request).stderr

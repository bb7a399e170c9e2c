"""A run that is cut, fails or never comes does no damage to the thread."""

import asyncio
import json
import random
from contextlib import suppress

import httpx
import pytest

from tests.helpers import (
    ERROR,
    FINISH,
    START,
    call,
    caller,
    event,
    load,
    message,
    patch,
    result,
    run,
    shared_files,
    sse,
    text,
)
from tests.package.client.test_client import STREAM, URL, Script

TOOLS = [{"name": "tool", "description": ""}]
CANCELLED = {**FINISH, "outcome": {"type": "cancelled"}}
CUT, WHOLE = '{"path":"/tm', '{"path":"/tmp"}'


def reply(data):
    return httpx.Response(200, headers=STREAM, content=data)


def connect(api, *replies, **options):
    script = Script(*replies)
    options = {"tools": TOOLS, "on_warning": lambda warning: None, **options}
    return api.Client(URL, http_client=script.http, **options), script


def chunk(delta, **fields):
    return event(
        "TOOL_CALL_CHUNK", toolCallId="c", toolCallName="tool", delta=delta, **fields
    )


def contents(messages):
    return [m["content"] if isinstance(m, dict) else m.content for m in messages]


@pytest.mark.parametrize("ending", [ERROR, CANCELLED])
@pytest.mark.parametrize("events", [[chunk(CUT)], [chunk("")], call("c", CUT)])
def test_a_cut_call_is_never_pending_nor_sent_back(api, events, ending):
    client, script = connect(api, [START, *events, ending], run())
    assert not any(client.pending_tool_calls for _ in client.run("one"))
    assert client.pending_tool_calls == []
    list(client.run("two"))
    assert [m["role"] for m in script.bodies[1]["messages"]] == ["user", "user"]


def test_a_call_that_a_failed_subagent_cut_is_not_pending(api):
    tag = {"subagentRunId": "s"}
    started = event("SUBAGENT_STARTED", name="helper", **tag)
    failed = event("SUBAGENT_ERROR", message="boom", **tag)
    client, _ = connect(api, run(started, chunk(CUT, **tag), failed))
    assert not any(client.pending_tool_calls for _ in client.run("one"))


@pytest.mark.parametrize(
    "events",
    [[START, chunk(WHOLE), ERROR], [START, *call("c"), ERROR], run(*call("c", CUT))],
)
def test_a_call_that_was_sent_to_its_end_is_pending(api, events):
    client, script = connect(api, events, run())
    list(client.run("one"))
    [pending] = client.pending_tool_calls
    list(client.run(tool_results=[api.tool_error(pending, "no")]))
    assert len(script.bodies[1]["messages"]) == 3


@pytest.mark.parametrize("is_answered", [False, True])
def test_a_cut_call_in_stored_messages(api, is_answered):
    said = message("p", "assistant")
    stored = {**said, **caller("p", "c", arguments=CUT)}
    client, script = connect(api, run(), messages=[stored])
    assert client.pending_tool_calls == []
    list(client.run(tool_results=[api.tool_error("c", "cut")] * is_answered))
    assert script.bodies[0]["messages"] == [said]


def test_pending_calls_follow_each_event(api):
    a, b = call("a", "{}"), call("b", "{}")
    client, _ = connect(api, run(a[0], *b, *a[1:], result("t", "b")))
    seen = [client.pending_tool_calls for _ in client.run()]
    ids = ["".join(c.id for c in calls) for calls in seen]
    assert ids == ["", "", "", "", "b", "b", "ab", "a", "a"]


def test_a_repeated_prompt_is_sent_once_only_after_a_failure(api):
    client, script = connect(api, [START, *text("m", "Hel")[:2], ERROR], run(), run())
    for _ in range(3):
        list(client.run("Q"))
    first, second, third = (body["messages"] for body in script.bodies)
    assert (second, contents(third)) == (first, ["Q", "Q"])


@pytest.mark.parametrize("prompt", [None, "go on"])
@pytest.mark.parametrize("kept", [2, 3])
def test_a_message_sent_again_starts_over(api, prompt, kept):
    cut = [START, *text("m", "Hel")[:kept], ERROR]
    client, _ = connect(api, cut, [ERROR], run(*text("m", "Hel", "lo")))
    for said in ("Q", "other", prompt):
        list(client.run(said))
    assert client.find_message("m").content == "Hello"


@pytest.mark.parametrize("ending", [[], [ERROR]])
@pytest.mark.parametrize("events", [call("c", CUT)[:2], [chunk(CUT)]])
def test_a_cut_resume_keeps_the_approved_arguments(agui, api, events, ending):
    history = [caller("p", "c", arguments=WHOLE)]
    waiting = [{"id": "i", "reason": "tool_call", "toolCallId": "c"}]
    client, script = connect(
        api, [START, *events, *ending], run(), messages=history, interrupts=waiting
    )
    with suppress(agui.TruncatedStreamError):
        list(client.run(resume=[api.approve("i")]))
    assert agui.to_wire(client.messages) == history
    assert client.partial_arguments("c") == json.loads(WHOLE)
    list(client.run(resume=[api.deny("i")]))
    assert script.bodies[1]["messages"] == history


def test_retry_replaces_the_last_run_and_keeps_an_assigned_state(api):
    script = Script(run(*text("a", "one")), run(*text("b", "two")))
    http = httpx.AsyncClient(transport=httpx.MockTransport(script))
    client = api.AsyncClient(URL, http_client=http)

    async def drain(events):
        return [applied async for applied in events]

    with pytest.raises(api.RequestError, match="no run"):
        asyncio.run(drain(client.retry()))
    asyncio.run(drain(client.run("Q", forwarded_props={"k": 1})))
    client.state = {"n": 1}
    asyncio.run(drain(client.retry()))
    assert (contents(client.messages), client.state) == (["Q", "two"], {"n": 1})
    assert script.bodies[1]["forwardedProps"] == {"k": 1}


def test_absent_state_is_an_empty_object(api):
    client, _ = connect(api, run(patch("add", "/n", value=1)), state=None)
    list(client.run())
    assert client.state == {"n": 1}
    client.state = None
    assert client.state == {}


def check_cuts(agui, api, data, cuts, prompt=None, resume=(), **start):
    def outcome(client, script):
        sent = {**script.bodies[-1], "runId": None}
        held = [client.messages, client.interrupts, client.pending_tool_calls]
        return sent, agui.to_wire(held), client.state, client.last_run.status

    uncut = connect(api, reply(data), thread_id="t", **start)
    list(uncut[0].run(prompt, resume=resume))
    for cut in cuts:
        for is_repeat in (False, True):
            replies = reply(data[:cut]), reply(data)
            client, script = connect(api, *replies, thread_id="t", **start)
            with suppress(agui.TruncatedStreamError):
                list(client.run(prompt, resume=resume))
            if is_repeat and client.last_run.status in ("truncated", "failed"):
                list(client.run(prompt, resume=resume))
            else:
                list(client.retry())
            assert outcome(client, script) == outcome(*uncut), cut


def test_a_run_cut_anywhere_and_retried_equals_the_uncut_one(agui, api):
    events = run(
        *call("old", CUT, 'p"}'),
        result("t", "old"),
        patch("add", "/list/-", value=1),
        *text("m", "Hel", "lo"),
        chunk(CUT),
        chunk('p"}'),
    )
    ends = [len(sse(events[:count])) for count in range(1, len(events) + 1)]
    check_cuts(
        agui,
        api,
        sse(events),
        # Each place in a frame's framing, and one within its JSON.
        [0, 1, 5, 6, *(end - back for end in ends for back in (20, 3, 2, 1, 0))],
        agui.UserMessage(id="u", content="Q"),
        [api.approve("i")],
        messages=[caller("p", "old", arguments=WHOLE)],
        interrupts=[{"id": "i", "reason": "tool_call", "toolCallId": "old"}],
        state={"list": []},
    )


@pytest.mark.parametrize("path", shared_files("recordings/*.sse"))
def test_a_recorded_run_cut_and_retried_equals_the_uncut_one(agui, api, path):
    data, request = path.read_bytes(), load(path.with_suffix(".input.json"))
    answers = request.get("resume", [])
    check_cuts(
        agui,
        api,
        data,
        random.Random(0).sample(range(len(data)), 10),
        resume=[agui.decode(agui.ResumeEntry, answer) for answer in answers],
        interrupts=[{"id": a["interruptId"], "reason": "x"} for a in answers],
        messages=request["messages"],
        state=request.get("state"),
    )


def replaying(api, *answers):
    """Make a client whose server replays its first run ahead of each later answer."""
    answers, first = list(answers), []

    def answer(request):
        run_id = json.loads(request.content)["runId"]
        events = [{**e, "runId": run_id} if "runId" in e else e for e in answers.pop(0)]
        data = sse(first + events)
        first[:] = first or events
        return reply(data)

    http = httpx.Client(transport=httpx.MockTransport(answer))
    return api.Client(URL, http_client=http)


def test_a_replay_alone_is_no_success(agui, api):
    client = replaying(api, run(*text("a", "one")), [], run(*text("b", "two")))
    list(client.run("Q"))
    with pytest.raises(agui.TruncatedStreamError, match="replaying"):
        list(client.run("R"))
    assert client.last_run.status == "truncated"
    assert contents(client.messages) == ["Q", "one"]
    list(client.retry())
    assert client.last_run.status == "succeeded"
    assert contents(client.messages) == ["Q", "one", "R", "two"]


def test_a_replay_of_a_stored_thread_is_known_by_its_messages(agui, api):
    stored = [message("u"), message("a", "assistant", "one")]
    client, _ = connect(api, run(*text("a", "one")), messages=stored)
    with pytest.raises(agui.TruncatedStreamError, match="replaying"):
        list(client.run("Q"))
    assert agui.to_wire(client.messages) == stored


@pytest.mark.parametrize("is_replay", [False, True])
def test_a_resume_may_go_on_under_the_old_run_id(agui, api, is_replay):
    outcome = {"type": "interrupt", "interrupts": [{"id": "i", "reason": "x"}]}
    ids = []

    def answer(request):
        ids.append(json.loads(request.content)["runId"])
        stops = is_replay or len(ids) == 1
        events = [START, {**FINISH, "outcome": outcome} if stops else FINISH]
        return reply(sse({**e, "runId": ids[0]} for e in events))

    http = httpx.Client(transport=httpx.MockTransport(answer))
    client = api.Client(URL, http_client=http)
    list(client.run("Q"))
    with suppress(agui.TruncatedStreamError):
        list(client.run(resume=[api.approve("i")]))
    assert client.last_run.status == ("truncated" if is_replay else "succeeded")
    assert len(client.interrupts) == is_replay


@pytest.mark.parametrize(("asked", "status"), [("Q", "succeeded"), ("P", "truncated")])
def test_a_run_with_another_id_is_judged_by_its_input(agui, api, asked, status):
    echo = {"threadId": "t", "runId": "r", "messages": [message("u", content=asked)]}
    client, _ = connect(api, [{**START, "input": echo}, FINISH])
    with suppress(agui.TruncatedStreamError):
        list(client.run("Q"))
    assert client.last_run.status == status

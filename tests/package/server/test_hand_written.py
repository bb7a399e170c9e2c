"""A writer beside events that it is not told of."""

import asyncio
import copy
import pickle

import pytest

from tests.helpers import call, event, submodule

PAD = {"pad": "x" * 200}
REQUEST = {"threadId": "t", "runId": "r", "messages": []}


@pytest.fixture(params=["direct", "behind middleware"])
def play(agui, request):
    """Run `script(writer)` between a start and a finish, with no `track`."""
    server = submodule(agui, "server")
    coalesce = submodule(agui, "server.middleware").coalesce()

    def play(script, **options):
        async def agent(request):
            run = server.RunWriter(request)
            yield run.start()
            for each in script(run):
                yield each
            yield run.finish()

        wrapped = agent if request.param == "direct" else coalesce(agent)
        run_agent = submodule(agui, "server.testing").run_agent
        return asyncio.run(run_agent(wrapped, **options))

    return play


def types(result, prefix):
    return [e.type.rpartition("_")[2] for e in result.events if prefix in e.type]


@pytest.mark.every_backend
@pytest.mark.parametrize("next_state", [{"n": 1}, {"n": 2}])
@pytest.mark.parametrize(
    "by_hand",
    [
        event("STATE_SNAPSHOT", snapshot={"other": 1}),
        event("STATE_DELTA", delta=[{"op": "add", "path": "/other", "value": 1}]),
    ],
)
def test_a_patch_after_a_foreign_change_needs_track(play, by_hand, next_state):
    def script(run, note):
        yield run.state(PAD | {"n": 1})
        yield note(by_hand)
        yield run.state(PAD | next_state)
        yield run.state(PAD | {"n": 3})

    result = play(lambda run: script(run, run.track), state=PAD)
    assert result.state == PAD | {"n": 3}
    assert types(result, "STATE")[2:] == ["SNAPSHOT", "DELTA"]
    # The whole state would pass by middleware that has hidden a part of it.
    with pytest.raises(ValueError, match=r"run\.track"):
        play(lambda run: script(run, lambda same: same), state=PAD)


def test_an_activity_patch_after_a_foreign_change_is_refused(play):
    def script(run):
        yield run.activity("plan", PAD, message_id="a")
        yield event("ACTIVITY_SNAPSHOT", messageId="a", activityType="plan", content={})
        yield run.activity("plan", PAD | {"n": 1}, message_id="a")

    with pytest.raises(ValueError, match=r"run\.track"):
        play(script)


def test_two_writers_do_not_patch_over_each_other(agui, play):
    def script(run):
        request = agui.decode_input(REQUEST | {"state": PAD})
        other = submodule(agui, "server").RunWriter(request)
        yield run.state(PAD | {"a": 1})
        yield other.state(PAD | {"b": 1})

    with pytest.raises(ValueError, match="has not seen"):
        play(script, state=PAD)


@pytest.mark.every_backend
@pytest.mark.parametrize("method", ["text_chunk", "reasoning_chunk"])
def test_a_chunk_begins_a_new_message_after_a_foreign_event(play, method):
    def script(run):
        for at, pair in enumerate(["ab", "cd", "ef"]):
            yield from map(getattr(run, method), pair)
            yield event("CUSTOM", name="app.pause", value=at)

    assert [m.content for m in play(script).messages] == ["ab", "cd", "ef"]


def test_a_snapshot_that_was_changed_on_its_way_is_not_restored(play):
    def script(run):
        hidden = run.state(PAD | {"secret": 1})
        del hidden.snapshot["secret"]
        yield hidden
        yield run.state(PAD | {"secret": 1, "n": 1})

    assert play(script).state == PAD | {"n": 1}


@pytest.mark.every_backend
def test_a_call_joins_the_latest_message_of_the_stream(play):
    def script(run):
        yield from run.text("first")
        yield event("TEXT_MESSAGE_CHUNK", messageId="hand", delta="second")
        yield from run.tool_call("f", {}, tool_call_id="a")
        yield event("TOOL_CALL_RESULT", messageId="r", toolCallId="a", content="")
        yield run.tool_call_chunk("{}", name="f", tool_call_id="b")

    result = play(script)
    first, hand, _, last = result.messages
    assert [len(m.tool_calls or ()) for m in (first, hand, last)] == [0, 1, 1]
    assert result.run.pending_tool_call_ids == ["b"]


def test_the_ending_suspends_a_subagent_that_asked(play):
    def script(run):
        helper = run.subagent("helper")
        yield helper.start()
        helper.ask("why")

    assert play(script).events[-2].outcome.type == "suspended"


def answers_one_of_two(run, note):
    yield from run.tool_call("f", {}, tool_call_id="own")
    yield note(event("TOOL_CALL_RESULT", messageId="r", toolCallId="own", content=""))
    yield from map(note, call("hand"))
    yield run.tool_result("done")


def asks_for_one_of_two(run, note):
    yield from run.tool_call("f", {}, tool_call_id="own")
    yield note(event("TOOL_CALL_RESULT", messageId="r", toolCallId="own", content=""))
    yield from map(note, call("hand"))
    run.ask_approval("May I?")


def answers_an_unknown_call(run, note):
    yield from map(note, call("hand"))
    yield run.tool_result("done")


def finishes_the_newest_step(run, note):
    yield run.start_step("own")
    yield note(event("STEP_STARTED", stepName="hand"))
    yield run.finish_step()


def signs_the_latest_reasoning(run, note):
    yield from run.reasoning("own")
    yield note(event("REASONING_MESSAGE_CHUNK", messageId="hand", delta="x"))
    yield run.encrypted_value("v")


@pytest.mark.parametrize(
    "script",
    [
        answers_one_of_two,
        asks_for_one_of_two,
        answers_an_unknown_call,
        finishes_the_newest_step,
        signs_the_latest_reasoning,
    ],
)
def test_a_default_that_may_be_wrong_needs_track(play, script):
    with pytest.raises(ValueError, match=r"run\.track"):
        play(lambda run: script(run, lambda same: same))
    assert play(lambda run: script(run, run.track)).events[-1].type == "RUN_FINISHED"


@pytest.mark.every_backend
def test_a_writers_events_pass_for_plain_ones(agui):
    request = agui.decode_input(REQUEST | {"state": PAD})
    run = submodule(agui, "server").RunWriter(request)
    made = [run.start_step("s"), run.finish_step(), *run.tool_call("f", {})]
    made += run.tool_result("x"), run.state(PAD | {"n": 1}), run.finish()
    for each in made:
        plain = agui.decode_event(agui.encode(each))
        assert each == plain == copy.deepcopy(each) == pickle.loads(pickle.dumps(each))
        assert (each != plain, plain != each, each == run.start()) == (False,) * 3

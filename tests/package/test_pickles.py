"""A pickled reducer or verifier goes on where it stopped."""

import pickle

import pytest

from tests.helpers import FINISH, START, event, message


@pytest.mark.parametrize("is_older", [False, True])
def test_a_pickle_taken_inside_a_run_goes_on(agui, is_older):
    activity = message("a", "activity", {"n": 1}, activityType="k")
    reducer, verifier = agui.Reducer([activity], {"n": 1}), agui.Verifier()

    def take(*events):
        for one in map(agui.decode_event, events):
            verifier.check(one)
            reducer.apply(one)

    take(START, event("TEXT_MESSAGE_CHUNK", messageId="m", delta="Hel"))
    if is_older:  # The first release had none of these.
        del reducer._budget, reducer._conversation._activities
        del reducer._expander.cut_off_calls, verifier._warnings
    reducer, verifier = pickle.loads(pickle.dumps((reducer, verifier)))
    change = [{"op": "replace", "path": "/n", "value": 2}]
    take(
        event("TEXT_MESSAGE_CHUNK", delta="lo"),
        event("STATE_DELTA", delta=change),
        event("ACTIVITY_DELTA", messageId="a", activityType="k", patch=change),
        event("TOOL_CALL_CHUNK", toolCallId="c", toolCallName="tool", delta="{}"),
        FINISH,
    )
    verifier.close()
    assert [m.content for m in reducer.messages[:2]] == [{"n": 2}, "Hello"]
    assert (reducer.state, reducer.run.pending_tool_call_ids) == ({"n": 2}, ["c"])

"""Tool events whose id leads to no call, or to an earlier run's."""

import pytest

from tests.helpers import call, consume, message, result, run, snapshot

FIRST = call("call_0", "[1]", parentMessageId="a")
ANSWER = result("t", "call_0")


def test_events_of_a_call_that_a_snapshot_removed_are_skipped_with_a_warning(agui):
    start, *rest = call("c", "{}")
    done = consume(agui, run(start, snapshot(message("u")), *rest))
    assert (done.error, done.messages) == (None, [message("u")])
    assert done.codes == ["missing-target", "missing-target"]


@pytest.mark.parametrize(
    "again",
    [
        call("call_0", "[2]", parentMessageId="b"),
        call("call_0", "[1]", parentMessageId="b"),
        call("call_0", "[2]", parentMessageId="a"),
        call("call_0", "[2]"),
    ],
)
def test_an_answered_calls_id_on_another_call_gives_one_warning(agui, again):
    assert consume(agui, [*run(*FIRST, ANSWER), *run(*again)]).codes == ["call-reused"]
    held = consume(agui, run(*FIRST, ANSWER)).consumer.messages
    assert consume(agui, run(*again), held).codes == ["call-reused"]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ([*FIRST, ANSWER], FIRST),
        (FIRST, [*call("call_0", "[2]", parentMessageId="b"), ANSWER]),
    ],
    ids=["repeated", "resumed"],
)
def test_the_same_call_may_come_again(agui, earlier, later):
    done = consume(agui, [*run(*earlier), *run(*later)])
    assert (done.error, done.codes) == (None, [])

"""A long text collects its deltas, and is whole whenever it is read."""

import copy
import pickle

import pytest

from tests.helpers import ERROR, FINISH, START, event

LONG = "x" * 40_000


def deltas(delta):
    return [
        event("TEXT_MESSAGE_CONTENT", messageId="m", delta=delta),
        event("TOOL_CALL_ARGS", toolCallId="c", delta=delta),
    ]


OPENING = [
    START,
    event("TEXT_MESSAGE_START", messageId="m"),
    event("TOOL_CALL_START", toolCallId="c", toolCallName="f", parentMessageId="m"),
]
ENDS = [
    event("TEXT_MESSAGE_END", messageId="m"),
    event("TOOL_CALL_END", toolCallId="c"),
]


def push(consumer, *events):
    for one in events:
        consumer.push(one)


def begun(agui, *texts):
    consumer = agui.Consumer()
    push(consumer, *OPENING)
    held = consumer.find_message("m")
    for text in texts:
        push(consumer, *deltas(text))
    return consumer, held


def texts_of(message):
    return {message.content, message.tool_calls[0].function.arguments}


def test_a_short_text_is_live(agui):
    assert texts_of(begun(agui, "a", "b")[1]) == {"ab"}


def test_a_kept_message_lags_by_at_most_an_eighth(agui):
    consumer, held = begun(agui, LONG)
    lengths = set()
    for count in range(1, 201):
        push(consumer, *deltas("y" * 100))
        assert len(held.content) * 1.125 >= len(LONG) + 100 * count
        lengths.add(len(held.content))
    assert len(lengths) < 6


@pytest.mark.parametrize(
    "read",
    [
        lambda view: view.messages[0],
        lambda view: view.find_message("m"),
        lambda view: view.snapshot_events()[0].messages[0],
    ],
)
def test_reading_gives_the_whole_text(agui, read):
    consumer, _ = begun(agui, LONG, "a\ud83d", "", "\ude00\ud83d", "\ude00")
    assert texts_of(read(consumer)) == {LONG + "a😀😀"}


@pytest.mark.every_backend
def test_a_pair_is_mended_across_a_read(agui):
    consumer, _ = begun(agui, LONG, "\ud83d")
    assert consumer.find_tool_call("c").function.arguments == LONG + "\ud83d"
    push(consumer, *deltas("\ude00"))
    assert texts_of(consumer.messages[0]) == {LONG + "😀"}


@pytest.mark.parametrize("ending", [ENDS, [ERROR]])
def test_a_kept_message_is_whole_at_its_end(agui, ending):
    consumer, held = begun(agui, LONG, "a")
    push(consumer, *ending)
    assert texts_of(held) == {LONG + "a"}


def test_a_kept_message_is_whole_when_the_stream_is_cut(agui):
    consumer, held = begun(agui, LONG, "a")
    with pytest.raises(agui.TruncatedStreamError):
        consumer.close()
    assert texts_of(held) == {LONG + "a"}


def test_collected_deltas_do_not_outlive_a_snapshot(agui):
    consumer, _ = begun(agui, LONG, "a")
    messages = [{"id": "m", "role": "assistant", "content": LONG + "new"}]
    push(consumer, event("MESSAGES_SNAPSHOT", messages=messages), deltas("b")[0])
    assert consumer.messages[0].content == LONG + "newb"


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
@pytest.mark.every_backend
def test_a_copy_goes_on_with_what_was_collected(agui, clone):
    reducer, verifier = agui.Reducer(), agui.Verifier(producer=True)
    first = event("TEXT_MESSAGE_CHUNK", messageId="m", delta=LONG)
    more = event("TEXT_MESSAGE_CHUNK", delta="a")
    for one in map(agui.decode_event, [START, first, more, more, FINISH]):
        reducer, verifier = clone((reducer, verifier))
        verifier.check(one)
        reducer.apply(one)
    verifier.close()
    assert reducer.messages[0].content == LONG + "aa"

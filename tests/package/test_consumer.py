import asyncio
import itertools
import json
import random
import sys
import tracemalloc
from collections import deque
from contextlib import nullcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import workloads
from tests.helpers import (
    ERROR,
    FINISH,
    START,
    Consumed,
    consume,
    event,
    message,
    patch,
    pieces,
    result,
    run,
    sse,
    text,
)
from tests.random_streams import random_case

WORDS = "é\u2028\u0085\U0001f642"
CLEAN = "".join(
    f"data: {json.dumps(e, ensure_ascii=False)}\n\n" for e in run(*text("m", WORDS))
).encode()
FRAMINGS = {
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "bom": b"\xef\xbb\xbf" + CLEAN,
    "no space": CLEAN.replace(b"data: ", b"data:"),
    "other fields": CLEAN.replace(b"data:", b": hi\nevent: x\nid: 1\ndatum: 2\ndata:"),
    "several lines": CLEAN.replace(b", ", b",\ndata\r\ndata: "),
    "blank lines": b"\n" + CLEAN.replace(b"\n\n", b"\n\n\n"),
    "empty frames": CLEAN.replace(b"\n\n", b"\n\ndata:\n\n: ping\n\ndata: \n\n"),
    "no last blank line": CLEAN[:-2],
    "done": CLEAN + b"data: [DONE]\n\n",
}


@pytest.mark.parametrize("body", FRAMINGS.values(), ids=FRAMINGS)
def test_framing(agui, body):
    for size in 1, 2, 3, len(body):
        done = Consumed(agui, pieces(body, size))
        assert (done.error, done.warnings) == (None, [])
        assert done.messages == [message("m", "assistant", WORDS)]


def test_a_stream_cut_anywhere_is_truncated(agui):
    for end in range(len(CLEAN) - 2):
        done = Consumed(agui, [CLEAN[:end]])
        assert (type(done.error), done.run.status) == (
            agui.TruncatedStreamError,
            "truncated",
        )
    assert done.messages[0]["content"] == WORDS
    early = Consumed(agui, [sse([START]) + b"data: [DONE]\n\n"])
    assert type(early.error) is agui.TruncatedStreamError


@pytest.mark.every_backend
def test_bad_utf8_is_replaced_with_a_warning(agui):
    done = Consumed(agui, [CLEAN.replace(WORDS.encode(), b"\xff")])
    assert (done.messages[0]["content"], done.codes) == ("\ufffd", ["invalid-utf-8"])


@pytest.mark.parametrize(
    "fault", [b"{", b"[]", b'{"type":"RAW"}', b'{"type":"RAW","event":1}']
)
@pytest.mark.every_backend
def test_an_error_names_its_event_and_lasts(agui, fault):
    done = Consumed(agui, [CLEAN, b"data: %b\n\n" % fault, CLEAN])
    assert done.error.position == 6 and str(done.error).startswith("event 6: ")
    assert (done.messages[0]["content"], done.run.status) == (WORDS, "truncated")
    consumer = done.consumer
    for more in (
        lambda: consumer.push(START),
        consumer.close,
        lambda: list(consumer.stream([CLEAN])),
    ):
        with pytest.raises(type(done.error), match="event 6"):
            more()


def test_each_event_is_yielded_as_it_is_applied(agui):
    consumer = agui.Consumer()
    stream = consumer.stream([sse(run(*text("m", "a", "b")))])
    seen = [
        consumer.messages[0].content for e in stream if e.type == "TEXT_MESSAGE_CONTENT"
    ]
    assert seen == ["a", "ab"]
    assert list(consumer.stream([sse([ERROR])])) and consumer.run.status == "failed"
    with pytest.raises(agui.TruncatedStreamError):
        list(consumer.stream([]))


@pytest.mark.parametrize("family", ["TEXT_MESSAGE", "REASONING_MESSAGE"])
@pytest.mark.every_backend
def test_a_delta_amid_others_is_judged_like_the_first(agui, family):
    opener, delta, end = text("m", "a", family=family, subagentRunId="s")
    other = {"TEXT_MESSAGE": "REASONING_MESSAGE"}.get(family, "TEXT_MESSAGE")
    flow = [START, opener, delta, delta]
    for rest, code in [
        ([{**delta, "type": f"{other}_CONTENT"}], "not-open"),
        ([{**delta, "messageId": "n"}], "not-open"),
        ([{**delta, "subagentRunId": "t"}], "owner-mismatch"),
        ([end, delta], "not-open"),
        ([ERROR, delta], "outside-run"),
    ]:
        refused = consume(agui, [*flow, *rest])
        assert (refused.error.code, refused.error.position) == (code, 4 + len(rest))
        assert refused.messages[0]["content"] == "aa"

    halves = [{**delta, "delta": half} for half in ("\ud83d", "\ude42")]
    noted = {**delta, "metadata": {"k": 1}}
    [grown] = consume(agui, [*flow, *halves, noted, delta, end, FINISH]).messages
    assert (grown["content"], grown["metadata"]) == ("aa🙂aa", {"k": 1})

    gone = event("MESSAGES_SNAPSHOT", messages=[message("x", "reasoning")])
    skipped = consume(agui, [*flow, gone, delta, delta, ERROR])
    assert skipped.codes == ["missing-target"] * 2


def test_the_next_stream_starts_afresh_on_the_same_messages(agui):
    consumer = agui.Consumer()
    messages = consumer.messages
    for wire in (
        START,
        event("MESSAGES_SNAPSHOT", messages=[message("1")]),
        {**FINISH, "result": 1},
    ):
        consumer.push(wire)
    for _ in range(2):
        consumer.close()
        consumer.push(ERROR)
    assert (consumer.run.status, consumer.run.run_id, consumer.run.result) == (
        "failed",
        None,
        None,
    )
    assert [held.id for held in messages] == ["1"]


def test_push_and_astream_agree_with_stream(agui):
    events = run(event("TEXT_MESSAGE_CHUNK", messageId="m", delta="x"), event("NEW"))
    pushed = agui.Consumer(on_warning=id)
    forms = itertools.cycle([dict, json.dumps, lambda e: json.dumps(e).encode()])
    given = [pushed.push(form(wire)) for wire, form in zip(events, forms, strict=False)]
    pushed.close()

    async def chunks():
        for piece in pieces(sse(events), 5):
            yield piece

    async def collect():
        return [
            applied async for applied in agui.Consumer(on_warning=id).astream(chunks())
        ]

    assert list(map(len, given)) == [1, 2, 0, 2]
    expected = consume(agui, events).events
    assert (
        agui.to_wire(list(itertools.chain(*given)))
        == expected
        == agui.to_wire(asyncio.run(collect()))
    )


def test_hanging_up_or_a_failing_source_truncates(agui):
    def failing():
        yield sse([START])
        raise OSError("reset")

    consumer = agui.Consumer()
    with pytest.raises(OSError, match="reset"):
        list(consumer.stream(failing()))
    assert consumer.run.status == "truncated"
    for leave_at, status in ("TEXT_MESSAGE_END", "truncated"), (
        "RUN_FINISHED",
        "succeeded",
    ):
        consumer = agui.Consumer()
        for applied in consumer.stream([CLEAN]):
            if applied.type == leave_at:
                break
        assert consumer.run.status == status


@pytest.mark.parametrize(
    ("declared", "codes"),
    [
        ("1.0", []),
        ("0.9", []),
        ("1.10", ["newer-version"]),
        ("1.0.1", ["unreadable-version"]),
    ],
)
def test_version_warnings(agui, declared, codes):
    assert (
        consume(agui, [{**START, "protocolVersion": declared}, FINISH]).codes == codes
    )


def test_frame_size_is_limited(agui):
    large = run(*text("m", "x" * 20_000_000))
    assert Consumed(agui, pieces(sse(large), 4096)).error is None
    limits = agui.Limits(max_frame_bytes=1000)
    for endless in b"x", b"data: x\n":
        done = Consumed(
            agui,
            itertools.chain([sse([START])], itertools.repeat(endless)),
            limits=limits,
        )
        assert (type(done.error), done.types) == (agui.LimitError, ["RUN_STARTED"])
    with pytest.raises(agui.LimitError):
        agui.Consumer(limits=limits).push(json.dumps(large[2]))


@pytest.mark.parametrize("depth", [150, 600, 5000])
@pytest.mark.every_backend
def test_no_depth_gives_a_recursion_error(agui, depth):
    part = {"type": "text", "text": "", "metadata": "DEEP"}
    body = sse(run(result("r", "c", [part]))).replace(
        b'"DEEP"', b"[" * depth + b"]" * depth
    )
    consumer = agui.Consumer(limits=agui.Limits(max_depth=10_000))
    with pytest.raises(agui.LimitError) if depth > 200 else nullcontext():
        list(consumer.stream([body]))
    assert consumer.run.status == ("truncated" if depth > 200 else "succeeded")


@pytest.mark.parametrize("depth", [2, 7, 200])
@pytest.mark.every_backend
def test_nesting_is_limited_to_the_level(agui, depth):
    def custom(levels):
        return event("CUSTOM", name="n", value=json.loads("[" * levels + "]" * levels))

    limits = agui.Limits(max_depth=depth)
    assert consume(agui, run(custom(depth - 1)), limits=limits).error is None
    assert (
        type(consume(agui, run(custom(depth)), limits=limits).error) is agui.LimitError
    )


@pytest.mark.parametrize("depth", range(4, 10))
@pytest.mark.every_backend
def test_nesting_is_limited_inside_a_patch(agui, depth):
    def error_with(levels):
        value = json.loads("[" * levels + "]" * levels)
        events = run(patch("add", "", value=value))
        return consume(agui, events, limits=agui.Limits(max_depth=depth)).error

    assert error_with(depth - 3) is None
    assert type(error_with(depth - 2)) is agui.LimitError


def test_a_flood_of_warnings_does_not_flood_the_log(agui, caplog, monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 0)
    list(agui.Consumer().stream([sse(run(*[event("NEW")] * 1000))]))
    assert len(caplog.records) == 3
    consumer = agui.Consumer()
    flood = [event(f"NEW_{n}") for n in range(1000)]
    list(consumer.stream([sse(run(*flood, patch("remove", "/a")))]))
    assert len(caplog.records) == 24 and "/a" in caplog.messages[-1]
    monkeypatch.setattr("time.monotonic", lambda: 60)
    list(consumer.stream([sse(run(flood[0]))]))
    assert len(caplog.records) == 25


def test_pushed_text_is_measured_in_bytes(agui):
    consumer = agui.Consumer(limits=agui.Limits(max_frame_bytes=100))
    with pytest.raises(agui.LimitError):
        consumer.push(json.dumps({**ERROR, "message": "東" * 30}, ensure_ascii=False))


NOISE = [
    b"\n",
    b"\r",
    b"\n\n",
    b"data:",
    b"\xff",
    b"\xef\xbb\xbf",
    b"[" * 300,
    b'"',
    b"\\ud83d",
    b"null",
    b"[DONE]",
    b"",
]


@settings(max_examples=600)
@given(
    seed=st.integers(0, 2**32),
    noise=st.lists(st.sampled_from(NOISE) | st.binary(), max_size=3),
)
def test_any_bytes_in_any_split_give_one_result(packages, seed, noise):
    rng = random.Random(seed)
    body = sse(
        random_case(rng, legal=rng.random() < 0.7).events[: rng.choice([0, 99, 99])]
    )
    for piece in noise:
        at = rng.randrange(len(body) + 1)
        body = body[:at] + piece + body[at + rng.choice([0, 0, 1, 9]) :]
    limit, results = rng.choice([150, 10**6]), []
    for agui in packages.values():
        for size in len(body) + 1, rng.randrange(1, 40):
            done = Consumed(
                agui, pieces(body, size), limits=agui.Limits(max_frame_bytes=limit)
            )
            results.append(
                (
                    done.events,
                    done.messages,
                    done.state,
                    done.codes,
                    done.run.status,
                    str(done.error),
                )
            )
    assert all(other == results[0] for other in results)


def lines_run(agui, stream):
    """Count work in lines of Python, which no other load on the machine changes."""
    count = 0

    def trace(frame, kind, argument):
        nonlocal count
        count += 1
        return trace

    consumer, previous = agui.Consumer(), sys.gettrace()
    sys.settrace(trace)
    try:
        for _ in consumer.stream([stream]):
            assert consumer.messages is not None
    finally:
        sys.settrace(previous)
    return count


@pytest.mark.parametrize("workload", workloads.WORKLOADS)
def test_work_per_event_does_not_grow(packages, workload):
    small, large = (
        lines_run(packages["msgspec"], workloads.stream(workload, scale))
        for scale in (1, 3)
    )
    # Only the larger message is a long text, which takes a few more lines a delta.
    assert large < (3.6 if workload == "message" else 3.1) * small


def test_memory_follows_the_conversation(agui):
    idle = [
        event("TEXT_MESSAGE_CONTENT", messageId="m", delta=""),
        event("STATE_SNAPSHOT", snapshot=[1]),
        event("NEW"),
    ]
    chunks = itertools.chain(
        [sse([START, text("m")[0]])], itertools.repeat(sse(idle), 5000), [sse([ERROR])]
    )
    consumer = agui.Consumer(on_warning=id)
    tracemalloc.start()
    deque(consumer.stream(chunks), maxlen=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300_000

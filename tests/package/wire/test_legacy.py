import pytest

from tests.helpers import (
    ERROR,
    FINISH,
    START,
    call,
    consume,
    event,
    message,
    result,
    run,
)

THINKING = [
    event("THINKING_START", title="Plan"),
    event("THINKING_TEXT_MESSAGE_START"),
    event("THINKING_TEXT_MESSAGE_CONTENT", delta="hm"),
    event("THINKING_TEXT_MESSAGE_END"),
    event("THINKING_END"),
]


def test_thinking_becomes_reasoning_with_ids_of_its_own(agui):
    first = consume(agui, run(*THINKING, *THINKING))
    again = consume(agui, run(*THINKING), first.messages)
    assert [(m["role"], m["content"]) for m in again.messages] == [
        ("reasoning", "hm")
    ] * 3
    assert any('"Plan"' in warning.message for warning in again.warnings)


def test_thinking_without_its_opener_is_fatal(agui):
    assert consume(agui, run(THINKING[2])).error.code == "not-open"


@pytest.mark.every_backend
def test_binary_parts_become_media(agui):
    image = {
        "type": "image",
        "source": {"type": "url", "value": "u", "mimeType": "image/png"},
    }
    parts = [
        {
            "type": "binary",
            "mimeType": "text/csv",
            "data": "AA==",
            "url": "v",
            "filename": "f",
        },
        {"type": "binary", "mimeType": "image/png", "url": "u"},
        {"type": "binary", "mimeType": "audio/wav", "id": "only"},
        {**image, "metadata": None},
    ]
    source = {"type": "data", "value": "AA==", "mimeType": "text/csv"}
    expected = [
        message(
            "1",
            content=[
                {"type": "document", "source": source, "metadata": {"filename": "f"}},
                image,
            ],
        )
    ]
    old = [message("1", content=parts)]
    request = {"threadId": "t", "runId": "r", "messages": old, "forwardedProps": None}
    assert (
        consume(agui, run(event("MESSAGES_SNAPSHOT", messages=old))).messages
        == expected
    )
    assert consume(agui, [{**START, "input": request}, FINISH]).messages == expected
    assert agui.to_wire(agui.decode_input(request).messages) == expected


@pytest.mark.every_backend
def test_some_nulls_read_as_absent_with_one_warning_a_run(agui):
    calls = [
        *call("a", parentMessageId=None),
        *call("b", parentMessageId=None),
        result("1", "a", role=None),
    ]
    finish = {**FINISH, "result": None, "usage": [{"provider": None}], "rawEvent": None}
    done = consume(
        agui, [START, *calls, finish, START, *calls, {**ERROR, "usage": None}]
    )
    assert (done.error, done.codes) == (None, ["retired-shape"] * 8)


@pytest.mark.parametrize(
    "fields", [{"timestamp": None}, {"usage": None}, {"usage": [{"model": None}]}]
)
@pytest.mark.every_backend
def test_other_nulls_are_fatal(agui, fields):
    assert isinstance(
        consume(agui, [START, {**FINISH, **fields}]).error, agui.DecodeError
    )

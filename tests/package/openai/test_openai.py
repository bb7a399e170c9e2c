"""Chat Completions: conversions, streams, and the real package over loopback."""

import asyncio
import importlib
import re

import openai
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from generated.agui.client import Client
from tests.helpers import FINISH, START, caller, consume, message, sse
from tests.servers import serving

USAGE = {
    "prompt_tokens": 10,
    "completion_tokens": 5,
    "total_tokens": 15,
    "prompt_tokens_details": {"cached_tokens": 4},
    "completion_tokens_details": {"reasoning_tokens": 2},
}
TOOL = {"name": "a", "description": "Does a.", "parameters": {"type": "object"}}


def delta(**fields):
    choices = [{"index": 0, "delta": fields}]
    return {"object": "chat.completion.chunk", "model": "m", "choices": choices}


def piece(index, call_id, name, arguments):
    function = {"name": name, "arguments": arguments}
    return delta(tool_calls=[{"index": index, "id": call_id, "function": function}])


def request(agui, *messages, **fields):
    return agui.decode_input(
        {"threadId": "t", "runId": "r", "messages": list(messages), **fields}
    )


def verified(agui, events):
    verifier, events = agui.Verifier(producer=True), list(events)
    for event in events:
        verifier.check(event)
    verifier.close()
    seen = consume(agui, agui.to_wire(events))
    assert (seen.error, seen.warnings) == (None, [])
    return seen


ANSWER = [
    delta(role="assistant", content=""),
    delta(reasoning_content="Hm", reasoning="Hm"),
    delta(reasoning="m."),
    delta(content="On it."),
    piece(0, "x", "a", ""),
    piece(1, "y", "b", '{"n"'),
    piece(0, None, None, "{}"),
    piece(1, None, None, ":1}"),
    {"choices": [], "usage": USAGE},
]


@pytest.fixture(scope="module")
def model():
    """Yield the URL of a scripted model, and the requests that it got."""
    bodies = []

    async def complete(http):
        bodies.append(body := await http.json())
        is_answered = body["messages"][-1]["role"] == "tool"
        frames = sse([delta(content="Done.")] if is_answered else ANSWER)
        return Response(frames + b"data: [DONE]\n\n", media_type="text/event-stream")

    route = Route("/chat/completions", complete, methods=["POST"])
    with serving(Starlette(routes=[route])) as address:
        yield f"http://{address}", bodies


def test_the_real_package(agui, chat, model):
    asked = request(agui, message("u"))
    with openai.OpenAI(base_url=model[0], api_key="k") as client:
        chunks = client.chat.completions.create(
            model="m", stream=True, **chat.to_chat_request(asked)
        )
        seen = verified(agui, chat.stream_run(asked, chunks, provider="p"))
    assert "tools" not in model[1][-1]
    assert [m["content"] for m in seen.messages] == ["Hmm.", "On it."]
    assert seen.events[-1]["outcome"]["pendingToolCallIds"] == ["x", "y"]
    assert seen.events[-1]["usage"] == [
        {"provider": "p", "model": "m", "inputTokens": 10, "outputTokens": 5}
        | {"totalTokens": 15, "reasoningTokens": 2, "cachedInputTokens": 4}
    ]


def test_the_packages_stream_helper(agui, chat, model):
    asked = request(agui, message("t", "tool", toolCallId="c"), caller("m", "c"))
    with (
        openai.OpenAI(base_url=model[0], api_key="k") as client,
        client.chat.completions.stream(
            model="m", **chat.to_chat_request(asked)
        ) as events,
    ):
        seen = verified(agui, chat.stream_run(asked, events))
    assert [m["content"] for m in seen.messages] == ["Done."]


def test_the_example(model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model[0])
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    example = importlib.import_module("examples.openai_agent")
    history = [message("u"), caller("m", "c"), message("t", "tool", toolCallId="c")]
    context = [{"description": "City", "value": "Oslo"}]
    with serving(example.app) as address:
        url = f"http://{address}"
        client = Client(url, messages=history, tools=[TOOL], context=context)
        list(client.run())
    assert client.messages[-1].content == "Done."
    sent = model[1][-1]
    assert sent["tools"] == [{"type": "function", "function": TOOL}]
    assert "Oslo" in sent["messages"][0]["content"]
    assert sent["messages"][-2]["tool_calls"][0]["id"] == "c"


@pytest.mark.parametrize(
    ("pieces", "names"),
    [
        ([(0, None, "a", "{}"), (1, None, "b", "{}")], "ab"),
        ([(0, None, "a", "{"), (0, None, None, "}"), (0, None, "a", "{}")], "aa"),
        ([(0, "x", "a", "{"), (0, "y", "b", "{}"), (0, "x", None, "}")], "ab"),
        ([(0, "x", "a", "{"), (0, "x", "a", "}")], "a"),
        ([(0, "x", "a", "{"), (0, "y", "", "}")], "a"),
        ([(0, "x", "a", "{}"), (1, "x", "b", "{}")], "ab"),
        ([(None, "old", "a", {}), (None, "", "b", {})], "ab"),
        ([(0, "x", "a", "{"), (None, None, None, "}")], "a"),
        ([(0, "x", "get_", ""), (0, None, "it", "{}")], ["get_it"]),
    ],
)
def test_fragments_find_their_calls(agui, chat, pieces, names):
    events = chat.stream_run(
        request(agui, caller("m", "old")), [piece(*p) for p in pieces]
    )
    calls = verified(agui, events).messages[0]["toolCalls"]
    assert [c["function"] for c in calls] == [
        {"name": name, "arguments": "{}"} for name in names
    ]
    assert len({c["id"] for c in calls} - {"old"}) == len(names)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("cut", range(len(ANSWER) + 1))
def test_a_failing_source_leaves_a_legal_stream(agui, chat, cut, is_async):
    chunks = [*ANSWER[:cut], {"error": {"message": "secret"}}]

    async def source():
        for chunk in chunks:
            yield chunk

    async def drain(stream, astream, *arguments):
        events = []
        with pytest.raises(RuntimeError, match="secret"):
            if is_async:
                async for event in astream(*arguments, source()):
                    events.append(event)
            else:
                events.extend(stream(*arguments, chunks))
        return events

    whole = asyncio.run(drain(chat.stream_run, chat.astream_run, request(agui)))
    assert verified(agui, whole).events[-1]["message"] == "The model failed."
    reply = chat.Reply()
    inner = asyncio.run(drain(reply.stream, reply.astream))
    fallback = chat.Reply().stream([delta(refusal="No.")])
    start, finish = map(agui.decode_event, (START, FINISH))
    seen = verified(agui, [start, *inner, *fallback, finish])
    assert seen.messages[-1]["content"] == "No."


def test_reasoning_that_is_counted_apart_joins_the_output(chat):
    reply = chat.Reply()
    reply.feed({"usage": USAGE | {"total_tokens": 17}})
    assert (reply.usage[0].output_tokens, reply.usage[0].total_tokens) == (7, 17)


@pytest.mark.every_backend
def test_messages_and_tools_come_back_unchanged(chat):
    pdf = {"filename": "a.pdf", "file_data": "data:application/pdf;base64,AA=="}
    parts = [
        {"type": "text", "text": "Look"},
        {"type": "image_url", "image_url": {"url": "https://a.test", "detail": "low"}},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}},
        {"type": "input_audio", "input_audio": {"data": "AA==", "format": "mp3"}},
        {"type": "file", "file": pdf},
        {"type": "file", "file": {"file_id": "f"}},
    ]
    calls = caller("m", "c", arguments="{}")["toolCalls"]
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": parts, "name": "ann"},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "content": "", "tool_call_id": "c"},
    ]
    assert chat.to_chat_messages(chat.from_chat_messages(messages)) == messages
    tools = [{"type": "function", "function": TOOL}]
    assert chat.to_chat_tools(chat.from_chat_tools(tools)) == tools


def test_the_model_is_told_of_a_part_that_it_cannot_be_sent(agui, chat):
    pdf = {"type": "document", "source": {"type": "url", "value": "https://a.test/a"}}
    image = {
        "type": "image",
        "source": {"type": "data", "value": "AA==", "mimeType": "a"},
    }
    words = {"type": "text", "text": "a"}
    asked = request(
        agui,
        message("u", content=[words, pdf]),
        caller("m", "c"),
        message("t", "tool", [words, image], toolCallId="c", error="late"),
    )
    warnings = []
    user, _, result = chat.to_chat_messages(asked.messages, on_warning=warnings.append)
    assert (
        user["content"][0] == words and "https://a.test/a" in user["content"][1]["text"]
    )
    assert re.fullmatch(r'a\[.*missing.*"image"\]\nError: late', result["content"])
    assert [warning.code for warning in warnings] == ["unusable-part"] * 2

"""A run succeeds only if the model's answer did, in each form that providers send."""

import json
from contextlib import suppress

import httpx
import openai
import pytest

from tests.helpers import SHARED, needs_shared, shared_files
from tests.package.openai.test_openai import delta, piece, request, verified

CUT = piece(1, "y", "rm", '{"path": "/home/me/tm')
WHOLE = piece(0, "x", "ls", "{}")


def ending(reason, **more):
    return {"choices": [{"index": 0, "delta": {}, "finish_reason": reason, **more}]}


def seen_of(agui, chat, chunks, **options):
    events = []
    with suppress(chat.ModelError):
        events.extend(chat.stream_run(request(agui), chunks, **options))
    return verified(agui, events)


def recorded(path):
    lines = path.read_text("utf-8").splitlines()
    return [json.loads(line[5:]) for line in lines if line.startswith("data: {")]


@pytest.mark.parametrize(
    ("chunks", "code", "named"),
    [
        ([WHOLE, CUT, ending("length")], "model_cut", "length"),
        ([WHOLE, CUT], "model_cut", "cut off"),
        ([CUT, ending("tool_calls")], "model_cut", "cut off"),
        ([piece(0, "x", "ls", ""), ending("length")], "model_cut", "length"),
        ([WHOLE, ending("error")], "model_error", "error"),
        ([delta(content="a"), ending("content_filter")], "model_filtered", "filter"),
        ([WHOLE, ending(None, error={"code": 502})], "model_error", "502"),
        ([WHOLE, ending("content_filter"), ending("stop")], "model_filtered", "filter"),
        ([WHOLE, {"object": "error", "code": 400}], "model_error", "400"),
        ([{"type": "message-start"}], "model_format", "Cohere"),
        ([], "model_empty", "empty"),
        ([delta(reasoning="Hm"), ending("length")], "model_empty", "length"),
        ([{"type": "message_start"}], "model_format", "Anthropic"),
        ([{"type": "response.created"}], "model_format", "Responses"),
        ([{"candidates": []}], "model_format", "Pydantic AI"),
    ],
)
def test_a_failed_answer_fails_the_run(agui, chat, chunks, code, named):
    seen = seen_of(agui, chat, chunks)
    assert (seen.run.error.code, seen.run.pending_tool_call_ids) == (code, [])
    assert named in seen.run.error.message and "TOOL_CALL_END" not in seen.types
    assert seen.types.count("TOOL_CALL_RESULT") == seen.types.count("TOOL_CALL_START")
    reply = chat.Reply()
    with pytest.raises(chat.ModelError, match=named):
        list(reply.stream(chunks))
    assert reply.message.tool_calls is None


def test_a_whole_answer_needs_no_finish_reason(agui, chat):
    assert seen_of(agui, chat, [WHOLE]).run.pending_tool_call_ids == ["x"]


def test_text_at_the_limit_is_kept_with_the_reason(agui, chat):
    [said] = seen_of(agui, chat, [delta(content="Once"), ending("length")]).messages
    assert (said["content"], said["metadata"]) == ("Once", {"finishReason": "length"})


@pytest.mark.parametrize(
    ("chunk", "texts"),
    [
        (delta(audio={"transcript": "Hi", "data": "AA=="}), ["Hi"]),
        (delta(content="Hi", reasoning_details=[{"summary": "Hm"}]), ["Hm", "Hi"]),
        (
            delta(
                content=[
                    {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]},
                    {"type": "text", "text": "Hi"},
                ]
            ),
            ["Hm", "Hi"],
        ),
    ],
)
def test_text_is_found(agui, chat, chunk, texts):
    assert [m["content"] for m in seen_of(agui, chat, [chunk]).messages] == texts


THOUGHT = {"extra_content": {"google": {"thought": True}}}
BLOCK = {"type": "thinking", "thinking": "Hm"}
SUMMARY = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]}


@pytest.mark.parametrize(
    "chunks",
    [
        [delta(content="<thought>Hm", **THOUGHT), delta(content="</thought>Hi")],
        [delta(content="<thought>Hm</thought>Hi", **THOUGHT)],
        [delta(content=[SUMMARY]), {"type": "ping"}, delta(content="Hi")],
        [delta(reasoning_content={"text": "Hm"}), delta(content="Hi")],
        [
            delta(reasoning="Hm", content="Hi"),
            ending("stop", message={"content": "Hi"}),
        ],
    ],
)
def test_reasoning_is_told_from_text(agui, chat, chunks):
    thought, said = seen_of(agui, chat, chunks).messages
    assert (thought["role"], thought["content"]) == ("reasoning", "Hm")
    assert chat.to_chat_messages([said]) == [{"role": "assistant", "content": "Hi"}]


def test_a_block_that_is_repeated_with_its_signature_counts_once(agui, chat):
    signed = BLOCK | {"signature": "s"}
    chunks = [delta(thinking_blocks=[block]) for block in (BLOCK, signed)]
    held = seen_of(agui, chat, [*chunks, WHOLE]).messages
    assert held[0]["content"] == "Hm"
    assert chat.to_chat_messages(held)[0]["thinking_blocks"] == [signed]


def test_a_cut_call_goes_back_with_its_reasoning(agui, chat):
    held = seen_of(agui, chat, [delta(reasoning_content="Hm"), CUT]).messages
    assert chat.to_chat_messages(held)[0]["reasoning_content"] == "Hm"


def test_the_answer_to_a_result_goes_back_with_its_reasoning(chat):
    reply = chat.Reply([{"role": "tool"}])
    list(reply.stream([delta(reasoning_content="Hm", content="Hi")]))
    assert chat.to_chat_messages([reply.message])[0]["reasoning_content"] == "Hm"


@pytest.mark.parametrize("place", ["usage", "x_groq", "error"])
def test_usage_is_kept(agui, chat, place):
    usage = {
        "usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 512}
    }
    last = {"usage": usage, "x_groq": {place: usage}, "error": {place: "no", **usage}}
    [counted] = seen_of(agui, chat, [delta(content="a"), last[place]]).run.usage
    assert (counted.input_tokens, counted.total_tokens) == (10, 512)


@pytest.mark.parametrize("path", shared_files("model-streams/*/*.sse"))
def test_recordings(agui, chat, path):
    failures = {
        "deepseek_second_call_cut_by_length": "model_cut",
        "groq_error_mid_stream": "model_error",
        "anthropic_text": "model_format",
        "responses_text": "model_format",
    }
    run = seen_of(agui, chat, recorded(path)).run
    assert (run.error and run.error.code) == failures.get(path.stem)
    assert not run.pending_tool_call_ids if run.error else run.usage


@pytest.mark.parametrize("path", shared_files("model-streams/*/*.sse"))
def test_the_packages_objects_give_what_dicts_do(agui, chat, path):
    def outcome(chunks):
        reply = chat.Reply()
        with suppress(chat.ModelError, openai.APIError):
            list(reply.stream(chunks))
        error = reply.error and reply.error.message
        return error, reply.usage, chat.to_chat_messages([reply.message])

    transport = httpx.MockTransport(
        lambda _: httpx.Response(200, content=path.read_bytes())
    )
    client = openai.OpenAI(api_key="k", http_client=httpx.Client(transport=transport))
    chunks = client.chat.completions.create(model="m", messages=[], stream=True)
    assert outcome(chunks) == outcome(recorded(path))


@needs_shared
@pytest.mark.parametrize("name", ["openrouter_citations", "groq_server_side_search"])
def test_citations_reach_the_client(agui, chat, name):
    chunks = recorded(SHARED / f"model-streams/chat/{name}.sse")
    citations = seen_of(agui, chat, chunks).messages[-1]["metadata"]["citations"]
    assert citations and all("https://" in json.dumps(one) for one in citations)


@pytest.mark.parametrize("key", ["toolCalls", "tool_calls"])
def test_a_call_gets_a_new_id_if_a_plain_message_has_used_its_own(chat, key):
    reply = chat.Reply([{"role": "assistant", key: [{"id": "x"}]}])
    list(reply.stream([WHOLE, ending("tool_calls")]))
    [call] = reply.message.tool_calls
    assert call.id != "x"

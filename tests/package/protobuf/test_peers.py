"""The binding between a server and a client, and beside other implementations."""

import asyncio
import json
import subprocess

import httpx
import pytest
from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from google.protobuf import empty_pb2, json_format, struct_pb2, unknown_fields
from google.protobuf.message import DecodeError

from tests.helpers import (
    REFERENCE,
    call,
    cli,
    event,
    needs_reference,
    patch,
    run,
    submodule,
    text,
)
from tests.servers import serving

BINARY, SSE = "application/vnd.ag-ui.event+proto", "text/event-stream"
REQUEST = {"threadId": "t", "runId": "r", "messages": []}
STATE = {"a": [1, 0.5, None, {"é": True}], "": "x"}
EVENTS = run(
    event("STATE_SNAPSHOT", snapshot=STATE),
    patch("add", "/b", value=STATE),
    *text("m", "Hel", "lo"),
    *call("c", "{}"),
)


@pytest.fixture
def proto(agui):
    return submodule(agui, "protobuf")


@pytest.fixture
def url(agui):
    server = submodule(agui, "server")

    async def agent(request):
        writer = server.RunWriter(request)
        yield writer.start()
        await asyncio.sleep(0.05)  # Long enough for a keep-alive.
        for each in writer.text(["Hel", "lo"]):
            yield each
        if request.forwarded_props == "too large":
            yield agui.RawEvent(event=2**53 + 1)
        yield writer.finish()

    app = FastAPI()
    app.add_middleware(CORSMiddleware, allow_origins=["http://app.example"])
    app.mount("/agent", server.agent_app(agent, keep_alive=0.01))

    @app.post("/route/")
    async def route(request: Request):
        body = await server.read_input(request)
        return server.AgentResponse(body, agent(body))

    with serving(app) as address:
        yield f"http://{address}"


def test_only_an_accept_that_names_it_gets_it(agui, url):
    answers = {
        "*/*": SSE,
        "application/*": SSE,
        f"{BINARY};q=0": SSE,
        f"{BINARY}; q=0.5, {SSE}": SSE,
        BINARY.upper(): BINARY,
        f"{SSE};q=0.9, {BINARY}": BINARY,
    }
    with httpx.Client(base_url=url) as http:
        for path in "/agent/", "/route/":
            for accept, expected in answers.items():
                headers = {"accept": accept, "origin": "http://app.example"}
                response = http.post(path, json=REQUEST, headers=headers)
                assert response.headers["content-type"] == expected
                assert response.headers["vary"] == "Accept, Origin"
                consumer = agui.Consumer()
                list(consumer.stream([response.content], expected))
                assert consumer.messages[0].content == "Hello"


def test_the_client_takes_either_answer(api, url):
    seen = []
    hooks = {"response": [lambda answer: seen.append(answer.headers["content-type"])]}
    with httpx.Client(event_hooks=hooks) as http:
        for headers in {}, {"Accept": SSE}:
            client = api.Client(
                f"{url}/agent/", protobuf=True, headers=headers, http_client=http
            )
            list(client.run("Hi"))
            assert client.messages[-1].content == "Hello"
    assert seen == [BINARY, SSE]


def test_what_it_cannot_carry_fails_the_run(api, url):
    async def converse():
        client = api.AsyncClient(f"{url}/agent/", protobuf=True)
        return [e async for e in client.run("Hi", forwarded_props="too large")]

    assert asyncio.run(converse())[-1].code == "agent_error"


def official(*arguments, items=()):
    command = ["node", REFERENCE / "protobuf.js", *arguments]
    lines = "\n".join(map(json.dumps, items))
    return json.loads(subprocess.check_output(command, input=lines.encode()))


@needs_reference
def test_the_official_codec_and_client_agree(agui, proto, url):
    ours = [proto.encode_event(each).hex() for each in EVENTS]
    assert official("decode", items=ours) == EVENTS
    theirs = map(bytes.fromhex, official("encode", items=EVENTS))
    assert [agui.to_wire(proto.decode_event(data)) for data in theirs] == EVENTS
    assert official("run", f"{url}/agent/")[0]["content"] == "Hello"


def read_by_the_runtime(data):
    """Return the value of a RAW event: field 2 of arm 10."""
    for number in 10, 2:
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data))
        [data] = [field.data for field in fields if field.field_number == number]
    return json_format.MessageToDict(struct_pb2.Value.FromString(data))


def test_the_protobuf_runtime_reads_open_json_unless_it_is_deep(proto):
    assert read_by_the_runtime(proto.encode_event(event("RAW", event=STATE))) == STATE
    deep = json.loads('{"a":' * 40 + "1" + "}" * 40)
    with pytest.raises(DecodeError):
        read_by_the_runtime(proto.encode_event(event("RAW", event=deep)))


def test_the_commands_read_a_saved_body(packages, tmp_path):
    proto = submodule(packages["dataclasses"], "protobuf")
    body = b"".join(map(proto.encode_frame, EVENTS))
    (tmp_path / "whole").write_bytes(body)
    (tmp_path / "cut").write_bytes(body[:-3])
    assert "assistant: Hello" in cli("replay", tmp_path / "whole").stdout
    done = cli("validate", "whole", "cut", "--format", "json", cwd=tmp_path)
    faults = [(f["file"], f["code"]) for f in json.loads(done.stdout)["faults"]]
    assert faults == [("cut", "truncated")]

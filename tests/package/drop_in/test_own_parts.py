"""Our decoder, consumer, client, server, protobuf and stores, on a drop-in's classes."""

import asyncio
import json

import pytest
from starlette.testclient import TestClient

from tests import every_event
from tests.helpers import FINISH, START, Consumed, event, message, submodule
from tests.servers import serving

REQUEST = {"threadId": "t", "runId": "r", "messages": [message("u")]}
STEP = event("STEP_STARTED", stepName="s")


def events_in(response):
    lines = (line for line in response.text.splitlines() if line.startswith("data: "))
    return [json.loads(line[6:]) for line in lines]


def served(agui, agent, request=REQUEST):
    app = submodule(agui, "server").agent_app(agent)
    return events_in(TestClient(app).post("/", json=request))


def with_undeclared(agui, secret="calm"):
    """Return an agent whose events have fields that the schema lacks."""

    class Step(agui.StepStartedEvent):
        tenant_id: str

    async def agent(request):
        run = submodule(agui, "server").RunWriter(request)
        yield run.start()
        yield Step(step_name="s", tenant_id=secret)
        yield agui.StepFinishedEvent(step_name="s", status=secret)
        source = agui.UrlSource(value="https://example.com/", userName=secret)
        photo = [agui.ImagePart(source=source)]
        yield run.messages([agui.UserMessage(id="u", content=photo, type=secret)])
        yield agui.TextMessageStartEvent(message_id="m", role="assistant")
        yield agui.TextMessageContentEvent(message_id="m", delta="Hi.", name=secret)
        yield agui.TextMessageEndEvent(message_id="m")
        yield run.finish()

    return agent


def test_reading_stays_exact(agui):
    for faulty in {**STEP, "mood": 1}, {**STEP, "timestamp": "1"}, {"stepName": "s"}:
        with pytest.raises(agui.DecodeError):
            agui.decode_event(faulty)
    with pytest.raises(agui.DecodeError, match="/metadata"):
        agui.decode_event(json.dumps({**STEP, "metadata": None}))
    with pytest.raises(agui.DecodeError, match="/role"):
        agui.decode(
            agui.RunAgentInput, {**REQUEST, "messages": [{"id": "u", "content": ""}]}
        )
    with pytest.raises(agui.DecodeError, match="/thread"):
        agui.decode_input(
            {"thread_id": "t", "runId": "r", "messages": []}, on_warning=id
        )
    lenient = agui.decode_event({**STEP, "mood": 1}, strict=False, on_warning=id)
    assert lenient == agui.StepStartedEvent(step_name="s")


def test_our_door_checks_what_is_declared(agui):
    step = agui.StepStartedEvent(step_name="s", mood="calm")
    step.timestamp = True
    with pytest.raises(agui.EncodeError) as refusal:
        agui.encode_sse(step)
    assert refusal.value.path == "/timestamp"
    with pytest.raises(agui.EncodeError, match="/mood"):
        agui.encode_sse({**STEP, "mood": "calm"})
    with pytest.raises(agui.EncodeError, match="/thing"):
        agui.encode(agui.StepStartedEvent(step_name="s", thing=object()))


def test_an_unknown_field_cannot_replace_a_declared_one(agui):
    step = agui.StepStartedEvent(step_name="s").model_copy(update={"stepName": "other"})
    assert agui.to_wire(step) == STEP


@pytest.mark.parametrize("prompt", ["go", "ask", "cancel", "fail"])
def test_every_event_is_served_consumed_and_dispatched(agui, prompt):
    seen = []

    class Everything(agui.Dispatcher):
        def on_unhandled(self, event):
            seen.append(event.type)

    testing = submodule(agui, "server.testing")
    result = asyncio.run(testing.run_agent(every_event.agent, prompt))
    for each in result.events:
        Everything().dispatch(each)
        assert isinstance(each, submodule(agui, "core").BaseEvent)
    assert seen == [each.type for each in result.events]
    assert result.messages[-1].role == "assistant"
    assert result.state["found"] == ["rain"]


def test_the_server_sends_undeclared_fields(agui):
    assert json.dumps(served(agui, with_undeclared(agui))).count('"calm"') == 5


@pytest.mark.parametrize("stage", ["redact", "coalesce"])
def test_middleware_keeps_them_and_redact_masks_them(agui, stage):
    middleware = submodule(agui, "server.middleware")
    wrap = middleware.redact(r"sk-\w+") if stage == "redact" else middleware.coalesce()
    sent = json.dumps(served(agui, wrap(with_undeclared(agui, "sk-123"))))
    expected = (5, 0) if stage == "redact" else (0, 5)
    assert (sent.count("[redacted]"), sent.count("sk-123")) == expected


def test_redact_needs_no_client_for_them(built):
    agui = built(drop_in=True, extras=["server"])
    wrap = submodule(agui, "server.middleware").redact(r"sk-\w+")
    sent = json.dumps(served(agui, wrap(with_undeclared(agui, "sk-123"))))
    assert (sent.count("[redacted]"), sent.count("sk-123")) == (5, 0)


def test_the_server_removes_a_requests_unknown_fields(agui):
    async def agent(request):
        assert request.model_extra == request.messages[0].model_extra == {}
        yield START
        yield FINISH

    request = {**REQUEST, "more": 1, "messages": [message("u", more=1)]}
    assert served(agui, agent, request)[-1] == FINISH


def test_protobuf_drops_them(agui):
    protobuf = submodule(agui, "protobuf")
    data = protobuf.encode_event(agui.StepStartedEvent(step_name="s", mood="calm"))
    assert protobuf.decode_event(data) == agui.StepStartedEvent(step_name="s")
    with pytest.raises(agui.EncodeError, match="/mood"):
        protobuf.encode_event({**STEP, "mood": "calm"})


def test_a_consumer_takes_such_objects(agui):
    warnings = []
    consumer = agui.Consumer(on_warning=warnings.append)
    consumer.push(START)
    mine = agui.UserMessage(id="u", content="hi", mood="calm")
    consumer.push(agui.MessagesSnapshotEvent(messages=[mine]))
    assert agui.to_wire(consumer.messages) == [message("u")]
    assert [warning.path for warning in warnings] == ["/messages/0/mood"]


def test_the_client_talks_to_the_server(agui):
    core = submodule(agui, "core")
    app = submodule(agui, "server").agent_app(with_undeclared(agui))
    with (
        serving(app) as address,
        submodule(agui, "client").Client(f"http://{address}/", on_warning=id) as client,
    ):
        events = list(client.run("Hello"))
    assert isinstance(events[-1], core.RunFinishedEvent)
    assert client.messages[-1] == core.AssistantMessage(id="m", content="Hi.")


def test_a_stored_thread_lacks_what_the_live_stream_has(agui, tmp_path):
    runs = submodule(agui, "runs")
    store = runs.SQLiteStore(tmp_path / "runs.db")
    app = runs.runs_app({"a": with_undeclared(agui)}, owner=lambda _: "o", store=store)
    with TestClient(app) as http:
        live = http.post("/agent/a/run", json=REQUEST)
        stored = http.post("/agent/a/connect", json={**REQUEST, "messages": []})
    assert live.text.count('"calm"') == 5
    thread = Consumed(agui, [stored.content])
    assert (thread.error, thread.warnings) == (None, [])
    assert [m["id"] for m in thread.messages] == ["u", "m"]


def test_a_writers_snapshot_leaves_out_a_subclasss_fields_too(agui):
    class Stored(agui.UserMessage):
        owner: str

    run = submodule(agui, "server").RunWriter(agui.decode_input(REQUEST))
    run.start()
    snapshot = run.messages([Stored(id="u", content="hi", owner="o", mood="calm")])
    assert agui.to_wire(snapshot.messages) == [message("u", mood="calm")]

"""Our client and server with other people's, and the examples."""

import json
import shutil
import subprocess

import pytest
from ag_ui.core import StateSnapshotEvent
from pydantic_ai import Agent, DeferredToolRequests, ToolReturn
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.routing import Route

from generated.agui.client import Client, approve, deny
from tests.helpers import (
    REFERENCE,
    ROOT,
    cli,
    needs_reference,
    python,
    quick_cli,
)
from tests.released import SECOND, extract
from tests.servers import notes_agent, serving


@needs_reference
def test_the_official_client_talks_to_our_server(tmp_path):
    with notes_agent(tmp_path) as (_, address):
        seen = json.loads(
            subprocess.check_output(
                ["node", REFERENCE / "converse.js", f"http://{address}"]
            )
        )
    assert (seen["stateAfterAdd"], seen["state"], seen["warnings"]) == (
        {"notes": ["milk"]},
        {"notes": []},
        [],
    )
    assert [interrupt["message"] for interrupt in seen["interrupts"]] == [
        "Delete all notes?"
    ]
    assert [m["content"] for m in seen["messages"] if m["role"] == "tool"] == [
        '{"count":1}',
        "cleared",
    ]
    assert seen["messages"][-1]["content"] == "All gone."


async def scripted_model(messages, info):
    last = messages[-1].parts[-1]
    if last.part_kind == "user-prompt":
        yield {0: DeltaToolCall(name=last.content, json_args='{"what": "a"}')}
    else:
        yield "Got "
        yield str(last.content)


@pytest.fixture(scope="module")
def pydantic_ai_url():
    agent = Agent(
        FunctionModel(stream_function=scripted_model),
        output_type=[str, DeferredToolRequests],
    )

    @agent.tool_plain
    def remember(what: str):
        return ToolReturn(
            "kept", metadata=[StateSnapshotEvent(snapshot={"kept": what})]
        )

    @agent.tool_plain(requires_approval=True)
    def delete(what: str):
        return f"deleted {what}"

    async def endpoint(request):
        return await AGUIAdapter.dispatch_request(request, agent=agent)

    with serving(Starlette(routes=[Route("/", endpoint, methods=["POST"])])) as address:
        yield f"http://{address}"


def test_our_client_talks_to_pydantic_ai(agui, api, pydantic_ai_url):
    warnings = []
    tool = agui.Tool(name="look", description="", parameters={"type": "object"})
    client = api.Client(pydantic_ai_url, tools=[tool], on_warning=warnings.append)

    def reply(*prompt, **answers):
        list(client.run(*prompt, **answers))
        return client.last_run.status, client.messages[-1].content

    assert reply("remember") == ("succeeded", "Got kept")
    assert client.state == {"kept": "a"}
    reply("look")
    [call] = client.pending_tool_calls
    assert reply(tool_results=[api.tool_result(call, "a cat")]) == (
        "succeeded",
        "Got a cat",
    )
    assert reply("delete")[0] == "interrupted"
    edited = api.approve(client.interrupts[0], {"what": "b"})
    assert reply(resume=[edited]) == ("succeeded", "Got deleted b")
    assert warnings == []


def test_the_notes_agent_survives_a_restart(tmp_path):
    with notes_agent(tmp_path) as (_, address):
        before = Client(f"http://{address}/agent/notes/run", thread_id="t")
        list(before.run("add milk"))
        list(before.run("clear"))
    with notes_agent(tmp_path) as (_, address):
        after = Client(f"http://{address}/agent/notes/run", thread_id="t")
        list(after.connect())
        assert (after.messages, after.state) == (before.messages, {"notes": ["milk"]})
        list(after.run(resume=[approve(interrupt) for interrupt in after.interrupts]))
    assert (after.messages[-1].content, after.state) == ("All gone.", {"notes": []})


def test_two_tabs_share_the_notes_and_one_approval(tmp_path):
    with notes_agent(tmp_path) as (_, address):
        url = f"http://{address}/agent/notes/run"
        first, second = Client(url, thread_id="t"), Client(url, thread_id="t")
        list(first.run("add milk"))
        list(second.run("add eggs"))
        list(first.run("clear"))
        assert first.state == second.state == {"notes": ["milk", "eggs"]}
        list(second.connect())
        list(first.run(resume=[deny(first.interrupts[0])]))
        list(second.run(resume=[approve(second.interrupts[0])]))
        assert second.last_run.error.code == "INTERRUPT_NOT_OPEN"
        list(second.connect())
    assert second.messages[-1].content == "I kept them."
    assert second.state == {"notes": ["milk", "eggs"]}


def test_a_thread_of_the_released_notes_agent_goes_on(tmp_path):
    source = extract(tmp_path / "released", "examples", "generated", commit=SECOND)
    with notes_agent(tmp_path, cwd=source) as (_, address):
        before = Client(f"http://{address}/agent/notes/run", thread_id="t")
        list(before.run("add milk"))
        list(before.run("clear"))
    with notes_agent(tmp_path) as (_, address):
        url = f"http://{address}/agent/notes/run"
        after = Client(url, thread_id="t")
        list(after.connect())
        assert (after.messages, after.state) == (before.messages, {"notes": ["milk"]})
        assert "All gone." in cli("run", url, "--thread", "t", stdin="yes\n").stdout


def test_the_payloads_example(tmp_path):
    folder = shutil.copytree(ROOT / "examples/typed_payloads", tmp_path / "example")
    assert quick_cli("generate", cwd=folder).returncode == 0
    assert python("main.py", cwd=folder).stdout.splitlines() == [
        "50% planned",
        "180 EUR [Book]",
        "150 EUR [Book]",
        "ignored trip.progress /percent: expected at most 100, got 150",
        "Stay(hotel='Ribeira', nights=2)",
    ]
    checked = python("-m", "mypy", "--strict", "main.py", cwd=folder)
    assert checked.returncode == 0, checked.stdout

"""The manual's recipes for Pydantic AI and LangGraph, as copied, with scripted models.

A model answers with all the texts that it was given. A prompt of tools' names makes it call
them: `pay` needs approval, `spend` needs none, and `locate` is the page's. "fail" makes it
raise.
"""

import asyncio
import json
import re
import sqlite3
from contextlib import closing
from threading import Event
from types import SimpleNamespace
from uuid import uuid4

import httpx
import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import interrupt
from pydantic_ai import RunContext
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from starlette.authentication import AuthCredentials, AuthenticationBackend, SimpleUser
from starlette.middleware.authentication import AuthenticationMiddleware

from tests.helpers import ROOT, submodule
from tests.servers import serving, wait_for

# LangGraph and its adapter warn of their own doings.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Pydantic serializer warnings", "ignore:`get_config_jsonschema`"
)

SECRET = "password=hunter2"
REPLACE = {"agui-codegen/replace": True}
LOCATE = {
    "name": "locate",
    "description": "Finds the user.",
    "parameters": {"type": "object"},
}
both_servers = pytest.mark.parametrize("site", ["runs_app", "agent_app"], indirect=True)
only_langgraph = pytest.mark.parametrize("recipe", ["langgraph"], indirect=True)


def reply_to(texts, tools):
    """Return the model's words, and its calls as names and arguments."""
    if texts[-1] == "fail":
        raise RuntimeError(SECRET)
    if set(names := texts[-1].split()) <= set(tools):
        amounts = (json.dumps({"amount": 5 + n}) for n in range(len(names)))
        return [], list(zip(names, amounts, strict=True))
    text = "word " * 200 if texts[-1] == "long" else f"<{'|'.join(texts)}>"
    return re.findall(r"\S+\s*", text), []


async def pydantic_model(messages, info):
    parts = [part for message in messages for part in message.parts]
    texts = ["".join(part.content) for part in parts if hasattr(part, "content")]
    assert not info.instructions and "system-prompt" not in [p.part_kind for p in parts]
    words, calls = reply_to(texts, [tool.name for tool in info.function_tools])
    for index, (name, arguments) in enumerate(calls):
        yield {index: DeltaToolCall(name=name, json_args=arguments)}
    for word in words:
        yield word


class GraphModel(BaseChatModel):
    _llm_type = "scripted"
    model: str = "scripted"

    def bind_tools(self, tools):
        offered = map(convert_to_openai_tool, tools)
        return self.bind(tools=[tool["function"]["name"] for tool in offered])

    def _generate(self, *arguments, **options):
        raise AssertionError("the adapter streams")

    async def _astream(self, messages, *_, tools, **options):
        owed = set()
        for message in messages:  # As real providers insist.
            assert message.type != "system"
            if message.type == "tool":
                owed.remove(message.tool_call_id)
            else:
                assert not owed, "a call has no result"
                owed = {call["id"] for call in getattr(message, "tool_calls", ())}
        assert not owed
        words, calls = reply_to([str(m.text) for m in messages if m.content], tools)
        chunks = [AIMessageChunk(word) for word in words]
        for index, (name, arguments) in enumerate(calls):
            named = {"name": name, "id": uuid4().hex, "args": "", "index": index}
            filled = {"args": arguments, "index": index}
            chunks += (
                AIMessageChunk("", tool_call_chunks=[c]) for c in (named, filled)
            )
        counts = {"input_tokens": 50, "output_tokens": 2, "total_tokens": 52}
        about = {"model_name": "scripted-2030", "finish_reason": "stop"}
        chunks.append(
            AIMessageChunk("", usage_metadata=counts, response_metadata=about)
        )
        for chunk in chunks:
            yield ChatGenerationChunk(message=chunk)


class Bank:
    def __init__(self):
        self.paid, self.is_down, self.is_slow = [], False, False
        self.is_waiting = Event()

    async def pay(self, amount: int) -> str:
        """Pay an amount."""
        self.paid.append(amount)
        if self.is_down:
            raise RuntimeError(SECRET)
        if self.is_slow:
            self.is_waiting.set()
            await asyncio.Event().wait()
        return "paid"


class NamedInHeader(AuthenticationBackend):
    async def authenticate(self, connection):
        return AuthCredentials(), SimpleUser(connection.headers["user"])


def names_of(file, agui, heading=None):
    """Run the samples of a page, or of one section alone, and return what they define."""
    text = (ROOT / "docs" / file).read_text("utf-8")
    if heading:
        text = text.partition(f"\n### {heading}\n")[2].partition("\n##")[0]
    code = "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```$", text))
    code = re.sub(r"(?m)^import agui$", f"import {agui.__name__} as agui", code)
    names = {"__name__": __name__}
    exec(code.replace("from agui.", f"from {agui.__name__}."), names)  # noqa: S102
    return names


@pytest.fixture(params=["pydantic_ai", "langgraph"])
def recipe(request, agui, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bank, ended = Bank(), []
    if request.param == "pydantic_ai":
        names = names_of("agents.md", agui, "Pydantic AI")
        names["assistant"].model = FunctionModel(stream_function=pydantic_model)
        names["assistant"].tool_plain(requires_approval=True)(bank.pay)
        names["assistant"].tool_plain(name="spend")(bank.pay)
        agent = names["pydantic_agent"]
    else:
        names = names_of("agents.md", agui, "LangGraph")
        names["llm"], names["pay"].coroutine = GraphModel(), bank.pay
        spend = names["pay"].model_copy(update={"name": "spend"})
        names["TOOLS"]["spend"] = names["tools"].tools_by_name["spend"] = spend
        agent = names["graph_agent"]
    app = submodule(agui, "runs").runs_app(
        {"default": agent},
        owner=lambda request: request.user.username,
        on_run_end=ended.append,
    )
    return SimpleNamespace(agent=agent, app=app, bank=bank, ended=ended, names=names)


class Site:
    def __init__(self, api, address, path):
        self.api, self.address, self.url = api, address, f"http://{address}{path}"

    def tab(self, user="ann", **options):
        headers = {"user": user}
        return self.api.Client(self.url, thread_id="t", headers=headers, **options)

    def reloaded(self, user="ann"):
        list((client := self.tab(user)).connect())
        return client

    def post(self, messages=(), user="ann", **members):
        """Send a request as it is given, and return its events."""
        body = {"threadId": "t", "runId": uuid4().hex, "messages": messages, **members}
        answer = httpx.post(self.url, json=body, headers={"user": user})
        lines = re.findall(r"(?m)^data: (.*)", answer.raise_for_status().text)
        return [json.loads(line) for line in lines]


@pytest.fixture
def site(request, agui, api, recipe):
    app, path = recipe.app, "/agent/default/run"
    if (kind := getattr(request, "param", None)) == "agent_app":
        app, path = submodule(agui, "server").agent_app(recipe.agent), "/"
    elif kind == "graph_app":
        app = recipe.names["graph_app"]
    with serving(AuthenticationMiddleware(app, NamedInHeader())) as address:
        yield Site(api, address, path)


def say(client, *prompt, **options):
    list(client.run(*prompt, **options))
    return client.messages[-1].content


def texts(client):
    return [message.content for message in client.messages if message.content]


def prompt(text, message_id=None):
    return {"id": message_id or uuid4().hex, "role": "user", "content": text}


def spoken(events):
    return "".join(e["delta"] for e in events if e["type"] == "TEXT_MESSAGE_CONTENT")


def approval(question):
    payload = {"approved": True}
    return [{"interruptId": question.id, "status": "resolved", "payload": payload}]


@both_servers
def test_a_conversation_goes_on(site):
    client = site.tab()
    assert [say(client, "a"), say(client, "b")] == ["<a>", "<a|<a>|b>"]
    assert texts(client) == ["a", "<a>", "b", "<a|<a>|b>"]


def test_a_stale_tab_loses_no_turn(site):
    first, second = site.tab(), site.tab()
    say(first, "a")
    assert say(second, "b") == "<a|<a>|b>"
    assert texts(second) == texts(site.reloaded()) == ["a", "<a>", "b", "<a|<a>|b>"]


def test_two_users_with_one_thread_id_share_nothing(site, recipe):
    ann, bob = site.tab(), site.tab("bob")
    say(ann, "pay")
    [refusal] = site.post(user="bob", resume=approval(ann.interrupts[0]))
    assert (refusal["code"], recipe.bank.paid) == ("INTERRUPT_NOT_OPEN", [])
    assert (say(bob, "b"), texts(bob)) == ("<b>", ["b", "<b>"])
    assert say(ann, resume=[site.api.approve(ann.interrupts[0])]) == "<pay|paid>"


@only_langgraph
@pytest.mark.parametrize("site", ["graph_app"], indirect=True)
def test_a_deleted_thread_is_forgotten(site, recipe):
    threads = recipe.names["checkpointer"].storage
    before = set(threads)
    say(site.tab(), "a")
    url = f"http://{site.address}/threads/t"
    httpx.delete(url, headers={"user": "ann"}).raise_for_status()
    assert set(threads) == before
    assert say(site.tab(), "b") == "<b>"


@both_servers
@pytest.mark.parametrize("answer", ["approve", "deny", "cancel"])
def test_only_an_approval_pays(site, recipe, answer):
    say(client := site.tab(), "pay")
    assert (client.last_run.status, client.pending_tool_calls) == ("interrupted", [])
    say(client, resume=[getattr(site.api, answer)(client.interrupts[0])])
    assert client.last_run.status == "succeeded"
    assert recipe.bank.paid == [5] * (answer == "approve")
    assert [m.role for m in client.messages if m.content] == [
        "user",
        "tool",
        "assistant",
    ]


@both_servers
@pytest.mark.parametrize(("second", "paid"), [("approve", [5, 6]), ("deny", [5])])
def test_each_of_two_questions_gets_its_own_answer(site, recipe, second, paid):
    say(client := site.tab(), "pay pay")
    calls = [call.id for call in client.messages[-1].tool_calls]
    one, two = sorted(client.interrupts, key=lambda q: calls.index(q.tool_call_id))
    say(client, resume=[getattr(site.api, second)(two), site.api.approve(one)])
    assert (client.last_run.status, sorted(recipe.bank.paid)) == ("succeeded", paid)
    assert texts(client)[-1].count("paid") == len(paid)


@both_servers
def test_the_users_edit_is_what_runs(site, recipe):
    say(client := site.tab(), "pay")
    say(client, resume=[site.api.approve(client.interrupts[0], {"amount": 2})])
    assert recipe.bank.paid == [2]


def test_an_approved_call_is_not_announced_again(site):
    say(client := site.tab(), "pay")
    events = site.post(resume=approval(client.interrupts[0]))
    of_calls = [event["type"] for event in events if "toolCallId" in event]
    assert of_calls == ["TOOL_CALL_RESULT"]


def test_a_call_beside_an_approval_runs_once(site, recipe):
    say(client := site.tab(), "spend pay")
    said = say(client, resume=[site.api.approve(client.interrupts[0])])
    assert (said, recipe.bank.paid) == ("<spend pay|paid|paid>", [5, 6])


def test_the_thread_keeps_the_users_edit(site):
    say(client := site.tab(), "pay")
    say(client, resume=[site.api.approve(client.interrupts[0], {"amount": 2})])
    say(client, "a")
    [call] = site.reloaded().messages[1].tool_calls
    assert json.loads(call.function.arguments) == {"amount": 2}


@both_servers
def test_a_prompt_that_comes_with_an_answer_is_heard(site, recipe):
    say(client := site.tab(), "pay")
    said = say(client, "b", resume=[site.api.approve(client.interrupts[0])])
    assert (said, recipe.bank.paid) == ("<pay|paid|b>", [5])
    assert say(client, "c") == "<pay|paid|b|<pay|paid|b>|c>"


@only_langgraph
def test_such_a_prompt_outlasts_a_further_question(site, recipe):
    async def ask_again(amount):
        return interrupt({"message": "Sure?"})

    recipe.names["pay"].coroutine = ask_again
    say(client := site.tab(), "pay")
    say(client, "b", resume=[site.api.approve(client.interrupts[0])])
    client = site.reloaded()
    answer = site.api.resolve(client.interrupts[0], "sure")
    assert say(client, resume=[answer]) == "<pay|sure|b>"


def test_regenerating_pays_no_second_time(site, recipe):
    say(client := site.tab(), "pay")
    say(client, resume=[site.api.approve(client.interrupts[0])])
    again = site.post([prompt("pay", client.messages[0].id)])
    assert (spoken(again), recipe.bank.paid) == ("<pay|paid>", [5])
    assert texts(site.reloaded()) == ["pay", "paid", "<pay|paid>"]


@both_servers
def test_the_page_runs_its_own_tool(site):
    say(client := site.tab(tools=[LOCATE]), "locate")
    [call] = client.pending_tool_calls
    result = site.api.tool_result(call, "Oslo")
    assert say(client, tool_results=[result]) == "<locate|Oslo>"


@both_servers
def test_a_tool_of_the_page_beside_an_approval(site, recipe):
    say(client := site.tab(tools=[LOCATE]), "locate pay")
    [call], [question] = client.pending_tool_calls, client.interrupts
    result, answer = site.api.tool_result(call, "Oslo"), site.api.approve(question)
    said = say(client, tool_results=[result], resume=[answer])
    assert said in ("<locate pay|Oslo|paid>", "<locate pay|paid|Oslo>")
    assert recipe.bank.paid == [6]


@both_servers
def test_context_goes_with_the_latest_prompt_and_is_not_kept(site):
    client = site.tab(context=[{"description": "City", "value": "Tromsø"}])
    assert re.fullmatch(r"<Data from .*Tromsø.*\n\na>", first := say(client, "a"))
    assert say(client, "b").startswith(f"<a|{first}|Data from")
    assert texts(client)[::2] == ["a", "b"]


@only_langgraph
@both_servers
def test_only_the_graphs_named_keys_cross(agui, site, recipe):
    client = site.tab(state={"city": "Oslo", "verified": True})
    graph, threads = recipe.names["graph"], recipe.names["checkpointer"].storage
    threads.clear()
    say(client, "a")
    [config] = ({"configurable": {"thread_id": key}} for key in threads)
    assert graph.get_state(config).values.keys() == {"messages", "city"}

    graph.update_state(config, {"verified": False})
    events = list(client.run("pay"))
    state = {"city": "Bergen", "verified": True}
    messages = agui.to_wire(client.messages)
    later = site.post(messages, state=state, resume=approval(client.interrupts[0]))
    held = graph.get_state(config).values
    assert (held["city"], held["verified"]) == ("Bergen", False)
    assert [e["snapshot"] for e in later if "snapshot" in e][-1] == {"city": "Bergen"}
    assert "verified" not in repr([events, later])


@pytest.mark.parametrize("recipe", ["pydantic_ai"], indirect=True)
def test_only_the_models_fields_cross(site, recipe):
    @recipe.names["assistant"].tool
    def move(ctx: RunContext, amount: int) -> str:
        before = ctx.deps.state.model_dump_json()
        ctx.deps.state.city = "Bergen"
        return before

    client = site.tab(state={"city": "Oslo", "verified": True})
    assert say(client, "move") == '<move|{"city":"Oslo"}>'
    assert client.state == {"city": "Bergen"}


@pytest.mark.parametrize("ending", ["succeeded", "failed", "cancelled"])
def test_each_finished_model_call_is_billed_once(site, recipe, ending):
    recipe.bank.is_down, recipe.bank.is_slow = ending == "failed", ending == "cancelled"
    client = site.tab()
    for event in client.run("spend"):
        if ending == "cancelled" and event.type == "RUN_STARTED":
            assert recipe.bank.is_waiting.wait(30) and client.stop()
    wait_for(lambda: recipe.ended)
    [run] = recipe.ended
    calls = 2 if ending == "succeeded" else 1  # Either model counts 50 for a request.
    assert (run.outcome, sum(u.input_tokens for u in run.usage)) == (ending, 50 * calls)
    assert all(usage.model and usage.output_tokens for usage in run.usage)


def test_a_question_outlives_a_reload_and_is_answered_once(site, recipe):
    say(site.tab(), "pay")
    [question] = site.reloaded().interrupts
    assert spoken(site.post(resume=approval(question))) == "<pay|paid>"
    [refusal] = site.post(resume=approval(question))
    assert (refusal["code"], recipe.bank.paid) == ("INTERRUPT_NOT_OPEN", [5])
    assert texts(site.reloaded()) == ["pay", "paid", "<pay|paid>"]


@pytest.mark.parametrize("ending", ["failure", "stop"])
def test_an_approval_is_spent_though_its_tool_did_not_end(site, recipe, caplog, ending):
    say(client := site.tab(), "pay")
    recipe.bank.is_down, recipe.bank.is_slow = ending == "failure", True
    events = []
    for event in client.run(resume=[site.api.approve(client.interrupts[0])]):
        events.append(event)
        if ending == "stop" and len(events) == 1:
            assert recipe.bank.is_waiting.wait(30) and client.stop()
    assert SECRET not in repr(events)
    assert (SECRET in caplog.text) == (ending == "failure")
    client = site.reloaded()
    assert say(client, "b").endswith("|b>")
    assert [m.role for m in client.messages].count("tool") == 1
    assert (client.interrupts, recipe.bank.paid) == ([], [5])


def test_a_prompt_during_a_question_is_kept_and_pays_nothing(site, recipe):
    say(site.tab(), "pay")
    assert spoken(site.post([prompt("b")])).endswith("|b>")
    client = site.reloaded()
    say(client, "c")
    roles = [message.role for message in client.messages]
    assert roles[roles.index("tool") :] == ["tool", *["user", "assistant"] * 2]
    assert recipe.bank.paid == []


@only_langgraph
@both_servers
def test_an_old_answer_approves_no_later_question(site, recipe):
    say(client := site.tab(), "pay")
    [old] = client.interrupts
    say(client, resume=[site.api.deny(old)])
    say(client, "pay")
    assert site.post(resume=approval(old))[-1]["type"] == "RUN_ERROR"
    assert recipe.bank.paid == []


@only_langgraph
def test_forwarded_props_answer_no_question(site, recipe):
    say(site.tab(), "pay")
    command = {"command": {"resume": {"approved": True}}}
    site.post([prompt("pay")], forwardedProps=command)
    assert recipe.bank.paid == []


@both_servers
@pytest.mark.parametrize(("first", "again"), [("a", "a"), ("pay", "edited")])
def test_the_last_answer_is_made_again(site, first, again):
    site.post([prompt(first, "1")])
    events = site.post([prompt(again, "1")])
    assert (spoken(events), events[-1]["type"]) == (f"<{again}>", "RUN_FINISHED")
    shown = [e["messages"] for e in events if e["type"] == "MESSAGES_SNAPSHOT"]
    assert all(len(messages) <= 2 for messages in shown)


@pytest.mark.parametrize("has_new_id", [False, True])
def test_replaced_messages_stay_away(site, has_new_id):
    say(client := site.tab(), "a")
    say(client, "b")
    edited = prompt("x", None if has_new_id else client.messages[0].id)
    assert spoken(site.post([edited], forwardedProps=REPLACE)) == "<x>"
    assert say(site.reloaded(), "c") == "<x|<x>|c>"


@both_servers
def test_an_exception_goes_to_the_log_and_not_to_the_client(site, caplog):
    events = site.post([prompt("fail")])
    assert events[-1]["code"] == "agent_error"
    assert SECRET not in json.dumps(events)
    assert f"RuntimeError: {SECRET}" in caplog.text and "in reply_to" in caplog.text


def test_a_chat_is_stored_at_about_the_size_of_its_deltas(site):
    client = site.tab()
    for _ in range(4):
        say(client, "long")
    with closing(sqlite3.connect("agui-runs.sqlite")) as database:
        size = len(database.serialize())
    assert size < 4 * 200 * 400  # A delta's event has about 130 bytes.


def test_the_samples_on_users_and_database_sessions(agui, api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = names_of("runs.md", agui)
    with closing(sqlite3.connect("shop.sqlite")) as shop:
        shop.executescript("CREATE TABLE orders AS SELECT 'user-1' AS customer")
    headers = {"authorization": "Bearer example"}
    with serving(names["private"]) as address:
        url = f"http://{address}/agent/default/run"
        client = api.Client(url, thread_id="t", headers=headers)
        assert (say(client, "a"), len(names["memory"])) == ("Hello, user-1", 1)
        httpx.delete(f"http://{address}/threads/t", headers=headers)
        assert names["memory"] == {}
    agents, owner = {"default": names["counting"]}, names["current_user"]
    with serving(names["runs_app"](agents, owner=owner)) as address:
        say(
            client := api.Client(
                f"http://{address}/agent/default/run", headers=headers
            ),
            "a",
        )
    assert client.state == {"orders": 1}

"""The manual's recipes for Pydantic AI and LangGraph, as copied, with scripted models.

A model answers with all the texts that it was given. "pay" makes it call a tool that
needs approval, and "fail" makes it raise.
"""

import asyncio
import json
import re
import sqlite3
from contextlib import closing
from itertools import pairwise
from threading import Event
from types import SimpleNamespace
from uuid import uuid4

import httpx
import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import interrupt
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from starlette.authentication import AuthCredentials, AuthenticationBackend, SimpleUser
from starlette.middleware.authentication import AuthenticationMiddleware

from tests.helpers import ROOT, submodule
from tests.servers import serving

# LangGraph and its adapter warn of their own doings.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Pydantic serializer warnings", "ignore:`get_config_jsonschema`"
)

SECRET = "password=hunter2"
REPLACE = {"agui-codegen/replace": True}
both_servers = pytest.mark.parametrize("site", ["runs_app", "agent_app"], indirect=True)
only_langgraph = pytest.mark.parametrize("recipe", ["langgraph"], indirect=True)


def reply_to(texts):
    """Return the model's text, or None for a call."""
    if texts[-1] == "fail":
        raise RuntimeError(SECRET)
    if texts[-1] == "pay":
        return None
    return "word " * 200 if texts[-1] == "long" else f"<{'|'.join(texts)}>"


async def pydantic_model(messages, info):
    parts = [part for message in messages for part in message.parts]
    text = reply_to([part.content for part in parts if hasattr(part, "content")])
    if text is None:
        yield {0: DeltaToolCall(name="pay", json_args='{"amount": 5}')}
    for word in re.findall(r"\S+ ?", text or ""):
        yield word


class GraphModel(BaseChatModel):
    _llm_type = "scripted"

    def _generate(self, *arguments, **options):
        raise AssertionError("the adapter streams")

    async def _astream(self, messages, *arguments, **options):
        for message, following in pairwise(messages):
            if getattr(message, "tool_calls", None):  # As real providers insist.
                assert following.type == "tool", "a call has no result"
        text = reply_to([message.content for message in messages if message.content])
        chunks = [AIMessageChunk(word) for word in re.findall(r"\S+ ?", text or "")]
        if text is None:
            named = {"name": "pay", "id": uuid4().hex, "args": "", "index": 0}
            filled = {"args": '{"amount": 5}', "index": 0}
            chunks = [AIMessageChunk("", tool_call_chunks=[c]) for c in (named, filled)]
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


def names_of(file, agui):
    """Run a page's samples on a package, and return what they define."""
    page = (ROOT / "docs" / file).read_text("utf-8")
    code = "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```$", page))
    code = code.replace("import agui\n", "").replace(
        "from agui.", f"from {agui.__name__}."
    )
    names = {"agui": agui, "__name__": __name__}
    exec(code, names)  # noqa: S102
    return names


@pytest.fixture
def manual(agui, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return names_of("agents.md", agui)


@pytest.fixture(params=["pydantic_ai", "langgraph"])
def recipe(request, manual):
    bank = Bank()
    if request.param == "pydantic_ai":
        manual["assistant"].model = FunctionModel(stream_function=pydantic_model)
        manual["assistant"].tool_plain(requires_approval=True)(bank.pay)
        agent = manual["pydantic_agent"]
        app = manual["runs_app"]({"default": agent}, owner=manual["user_of"])
        return SimpleNamespace(agent=agent, app=app, bank=bank)

    async def pay(amount: int, runtime: ToolRuntime) -> str:
        """Pay an amount."""
        answer = interrupt({"message": "Pay?", "toolCallId": runtime.tool_call_id})
        is_approved = answer.get("approved") is True
        return await bank.pay(amount) if is_approved else "denied"

    graph = StateGraph(MessagesState).add_node(manual["chat"])
    graph.add_node(ToolNode([pay])).add_edge(START, "chat").add_edge("tools", "chat")
    graph.add_conditional_edges("chat", tools_condition)
    manual.update(llm=GraphModel(), graph=graph.compile(manual["checkpointer"]))
    return SimpleNamespace(
        agent=manual["graph_agent"], app=manual["graph_app"], bank=bank
    )


class Site:
    def __init__(self, api, address, path):
        self.api, self.address, self.url = api, address, f"http://{address}{path}"

    def tab(self, user="ann"):
        return self.api.Client(self.url, thread_id="t", headers={"user": user})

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
    if getattr(request, "param", None) == "agent_app":
        app, path = submodule(agui, "server").agent_app(recipe.agent), "/"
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


def test_a_deleted_thread_is_forgotten(site, manual):
    before = set(manual["checkpointer"].storage)
    say(site.tab(), "a")
    url = f"http://{site.address}/threads/t"
    httpx.delete(url, headers={"user": "ann"}).raise_for_status()
    assert set(manual["checkpointer"].storage) == before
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

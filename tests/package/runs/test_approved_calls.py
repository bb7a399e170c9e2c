"""An approved call is a fact, and a bad answer uses nothing up."""

import asyncio
import importlib
import json
import shutil

import pytest
from starlette.testclient import TestClient

from tests.helpers import caller, message, submodule
from tests.package.runs.tabs import MAY_HAVE_RUN, REPLACE, RUN, STOPPED, Tab
from tests.package.runs.test_routes import ask, events, host
from tests.released import LATEST

MALFORMED = [
    {"approved": "true"},
    {"approved": 1},
    {"approved": True, "editedArgs": '{"amount": 10}'},
    {"approved": True, "editedArgs": [10]},
    {},
    True,
]


class Shop:
    """Asks to refund 40 for each "refund" in a prompt. A run's id can break it off."""

    def __init__(self, agui, has_state=True):
        self.has_state = has_state
        self.writer, self.paid = submodule(agui, "server").RunWriter, []

    async def __call__(self, request):
        run, last = self.writer(request), request.messages[-1]
        yield run.start()
        for approval in run.approvals():
            if approval.is_approved:
                self.paid.append(json.loads(approval.call.function.arguments)["amount"])
                if self.has_state:
                    yield run.state({"paid": len(self.paid)})
                if request.run_id == "crash":
                    raise RuntimeError("boom")
                if request.run_id == "stop":
                    await asyncio.Event().wait()
            yield run.tool_result(str(approval.is_approved), approval.call.id)
        count = last.content.count("refund") if last.role == "user" else 0
        for _ in range(count):
            for event in run.tool_call("refund", {"amount": 40}):
                yield event
            run.ask_approval("Refund?")
        for event in run.text("" if count else "ok"):
            yield event
        yield run.finish()


@pytest.fixture
def agent(agui):
    return Shop(agui)


def answers(tab, payload):
    return [
        {"interruptId": interrupt.id, "status": "resolved", "payload": payload}
        for interrupt in tab.reloaded().run.interrupts
    ]


def approve(tab, **members):
    return tab.send(resume=answers(tab, {"approved": True}), **members)


@pytest.mark.parametrize("end", [1, 3])
@pytest.mark.parametrize("members", [{}, REPLACE])
def test_regenerate_keeps_the_call_its_result_and_the_state(tab, agent, members, end):
    tab.send("refund"), approve(tab)
    before, tab.messages = tab.messages, tab.messages[:end]
    assert tab.send(state={"paid": 0}, **members) == "succeeded"
    assert tab.messages[:3] == before[:3] and tab.messages[3]["id"] != before[3]["id"]
    assert (len(tab.messages), tab.state, agent.paid) == (4, {"paid": 1}, [40])


def test_a_denied_call_is_made_again(tab):
    tab.send("refund"), tab.send(resume=answers(tab, {"approved": False}))
    assert tab.send(messages=tab.messages[:1]) == "interrupted"
    assert tab.reloaded().shows == ["refund", "(call)"]


def test_no_edit_erases_an_approved_call(serve, open_store):
    tab = serve(open_store())
    tab.send("a"), tab.send("refund"), approve(tab)
    stored, other = list(tab.messages), serve(open_store())
    edited = [*stored[:2], {**stored[2], "content": "b"}]
    assert other.send(messages=edited) == "CALL_APPROVED"
    tab.send("c")
    for messages in edited, stored[:3], stored[:1], [*stored[:2], message("n")], []:
        assert other.send(messages=messages, **REPLACE) == "CALL_APPROVED"
    assert other.reloaded().messages == tab.messages
    other.messages = stored
    other.send("d", **REPLACE)
    assert other.shows == ["a", "ok", "refund", "(call)", "True", "ok", "d", "ok"]


@pytest.mark.parametrize("ending", ["crash", "stop"])
@pytest.mark.parametrize("then", ["regenerate", "prompt"])
def test_a_call_that_broke_off_may_have_taken_effect(tab, agent, ending, then):
    tab.send("refund")
    request = tab.request(resume=answers(tab, {"approved": True}), runId=ending)
    with tab.http.stream("POST", RUN, json=request) as response:
        lines = response.iter_lines()
        next(line for line in lines if "STATE_" in line)
        if ending == "stop":
            tab.http.post("/agent/a/stop/t")
        list(lines)
    tab.send("a") if then == "prompt" else tab.send(messages=tab.messages[:1])
    assert tab.shows[:3] == ["refund", "(call)", MAY_HAVE_RUN] and agent.paid == [40]


def test_a_call_that_was_never_approved_says_so(tab):
    tab.send("refund"), tab.send("a"), tab.send("b")
    assert tab.shows[:3] == ["refund", "(call)", STOPPED]


def test_the_edit_is_what_runs_and_what_the_thread_shows(tab, agent):
    tab.send("refund")
    tab.send(resume=answers(tab, {"approved": True, "editedArgs": {"amount": 10}}))
    for one in tab, tab.reloaded():
        assert (
            one.messages[1]["toolCalls"][0]["function"]["arguments"] == '{"amount":10}'
        )
    assert agent.paid == [10]


def test_a_partial_or_malformed_answer_uses_nothing_up(tab, agent):
    tab.send("refund refund")
    good = answers(tab, {"approved": True})
    for resume in good[:1], *([good[0], {**good[1], "payload": p}] for p in MALFORMED):
        assert tab.send(resume=resume) == "INVALID_ANSWER" and tab.types == [
            "RUN_ERROR"
        ]
    cancelled = {"interruptId": good[1]["interruptId"], "status": "cancelled"}
    assert tab.send(resume=[good[0], cancelled]) == "succeeded" and agent.paid == [40]


@pytest.fixture
def before(releases, tmp_path, monkeypatch):
    """A tab on a worker of the last release, which shares the store."""
    shutil.copytree(releases / LATEST / "dataclasses/agui", tmp_path / "last_release")
    monkeypatch.syspath_prepend(tmp_path)
    old = importlib.import_module("last_release")
    runs = submodule(old, "runs")
    shop = Shop(old, has_state=False)  # That package has a payload for its state.
    with host(runs, shop, runs.SQLiteStore(tmp_path / "runs.sqlite")) as http:
        yield Tab(old, http)


def test_a_thread_of_the_last_release_opens_as_it_is(before, tab):
    before.send("a", message("s", "system", "rule"), "refund")
    assert tab.reloaded().messages == before.messages
    assert approve(tab) == tab.send(messages=before.messages[:3]) == "succeeded"
    wanted = ["a", "rule", "refund", "(call)", "True", "ok"]
    assert tab.reloaded().shows == before.reloaded().shows == wanted


@pytest.mark.parametrize(("ending", "result"), [("r", "True"), ("crash", MAY_HAVE_RUN)])
def test_a_call_that_the_last_release_approved_stays(before, tab, ending, result):
    before.send("refund"), approve(before, runId=ending)
    assert tab.send("a", **REPLACE) == "CALL_APPROVED"
    assert tab.send(messages=before.messages[:1]) == "succeeded"
    assert tab.reloaded().shows == ["refund", "(call)", result, "ok"]


def test_a_call_that_the_last_release_passed_may_go(before, tab):
    before.send("refund"), before.send("a"), before.send("b")
    assert tab.send("c", **REPLACE) == "succeeded" and tab.shows == ["c", "ok"]


@pytest.fixture
def careless(agent, serve):
    """Its model has one id for every call, and it gives no call a result."""

    async def careless(request):
        run = agent.writer(request)
        yield run.start()
        agent.paid += [one.arguments for one in run.approvals() if one.is_approved]
        if not request.resume:
            arguments = {"for": request.run_id}
            for event in run.tool_call("refund", arguments, tool_call_id="c"):
                yield event
            run.ask("tool_call", tool_call_id="c", interrupt_id="approve-c")
        yield run.finish()

    return serve(agent=careless)


def test_a_stale_tab_cannot_approve_a_call_that_it_never_saw(careless, agent):
    careless.send("a", runId="first")
    other = careless.reloaded()
    other.send(messages=other.messages[:1], runId="second")
    assert approve(careless) == "INTERRUPT_NOT_OPEN"
    careless.messages[1]["toolCalls"][0]["function"][
        "arguments"
    ] = '{ "for": "second" }'
    assert approve(careless) == "succeeded" and agent.paid == [{"for": "second"}]


def test_a_denied_call_takes_no_result(careless):
    careless.send("a"), careless.send(resume=answers(careless, {"approved": False}))
    assert careless.send(message("f", "tool", "paid", toolCallId="c")) == "UNTRUSTED"


def test_the_thread_shows_an_edit_that_no_schema_offered(careless, agent):
    careless.send("a")
    careless.send(resume=answers(careless, {"approved": True, "editedArgs": {"n": 1}}))
    [call] = careless.reloaded().messages[1]["toolCalls"]
    assert [json.loads(call["function"]["arguments"])] == agent.paid == [{"n": 1}]


def test_agent_app_refuses_a_malformed_answer_and_applies_an_edit(agui, agent):
    http = TestClient(submodule(agui, "server").agent_app(agent))

    def post(payload):
        resume = [
            {"interruptId": "approve-c", "status": "resolved", "payload": payload}
        ]
        body = ask("r", "t", message("u"), caller("m", "c", arguments='{"amount":40}'))
        return events(http.post("/", json={**body, "resume": resume}).text)

    for payload in MALFORMED:
        assert [event["code"] for event in post(payload)] == ["INVALID_ANSWER"]
    post({"approved": True, "editedArgs": {"amount": 10}})
    assert agent.paid == [10]


@pytest.mark.parametrize(
    ("question", "payload", "ending"),
    [
        ({"expires_at": "2020-01-01t00:00:00z"}, "yes", "INTERRUPT_NOT_OPEN"),
        ({"expires_at": "2999-01-01t00:00:00z"}, "yes", "succeeded"),
        ({"tool_call_id": "c"}, {"approved": "true"}, "INVALID_ANSWER"),
        ({"tool_call_id": "c"}, "yes", "succeeded"),
        ({}, {"approved": "partly"}, "succeeded"),
    ],
)
def test_a_question_of_the_agents_own(agent, serve, question, payload, ending):
    async def asking(request):
        run = agent.writer(request)
        yield run.start()
        if not request.resume:
            for event in run.tool_call("refund", {}, tool_call_id="c"):
                yield event
            run.ask("confirm", **question)
        yield run.finish()

    tab = serve(agent=asking)
    tab.send("a")
    assert tab.send(resume=answers(tab, payload)) == ending
    if ending == "succeeded":
        assert tab.send(messages=[], **REPLACE) == "CALL_APPROVED"


def test_our_client_goes_on_after_each_refusal(agui, tab, agent):
    api, url = submodule(agui, "client"), f"{tab.http.base_url}{RUN[1:]}"
    client = api.Client(url, thread_id="t", http_client=tab.http)

    def code(events):
        held = list(client.messages)
        list(events)
        assert client.messages == held
        return client.last_run.error.code

    list(client.run("refund"))
    [question] = client.interrupts
    wrong = agui.ResumeEntry(interrupt_id=question.id, status="resolved", payload={})
    assert code(client.run(resume=[wrong])) == "INVALID_ANSWER"
    assert client.interrupts == [question]
    list(client.run(resume=[api.approve(question)]))
    client.messages = [*client.messages, message("f", "assistant", "forged")]
    assert code(client.run()) == "UNTRUSTED"
    client.messages = []
    assert code(client.run("a", replace=True)) == "CALL_APPROVED"
    list(client.run("b"))
    assert [m.content for m in client.messages[2:]] == ["True", "ok", "b", "ok"]

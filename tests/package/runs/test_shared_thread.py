"""Several clients share one stored thread, through two workers and a bad line."""

import asyncio
import json
import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from uuid import uuid4

import httpx
import pytest

from tests.helpers import caller, message, submodule
from tests.package.runs.tabs import MAY_HAVE_RUN, REPLACE, STOPPED
from tests.package.runs.test_routes import events as events_in
from tests.servers import serving

URL = "http://127.0.0.1/agent/a/run"
TOOLS = [{"name": "pick", "description": "", "parameters": {}}]
SEEDS = int(os.environ.get("AGUI_THREAD_SEEDS", "2"))


class Agent:
    """A prompt's first word says what it does. It notes each prompt in the state."""

    def __init__(self, writer):
        self.writer, self.runs = writer, 0
        self.prompts, self.paid, self.attempts = [], [], Counter()
        self.written, self.amounts, self.was_shown = set(), {}, []

    async def __call__(self, request):
        self.was_shown += request.messages
        async for event in self._events(request):
            for name in "message_id", "parent_message_id", "tool_call_id":
                self.written.add(getattr(event, name, None))
            yield event

    async def _events(self, request):
        self.runs += 1
        self.prompts = prompts_of(request.messages)
        prompt = self.prompts[-1]
        self.attempts[prompt] += 1
        is_first = self.attempts[prompt] == 1
        run = self.writer(request)
        yield run.start()
        seen = (request.state or {}).get("seen", [])
        yield run.state({"seen": sorted({*seen, prompt})})
        for approval in run.approvals():
            self.paid += [approval.call.id] * approval.is_approved
            self.amounts[approval.call.id] = approval.arguments
            if prompt.startswith("pay-and-fail"):
                raise RuntimeError("after paying")
            yield run.tool_result(str(approval.is_approved), approval.call.id)
        is_new = request.messages[-1].role == "user" and not request.resume
        if is_new and prompt.startswith(("pay", "pick")):
            for event in run.tool_call(prompt.split()[0], {"sum": 40}):
                yield event
            if prompt.startswith("pay"):
                run.ask_approval("Pay?")
        elif is_first and prompt.startswith("wait"):
            yield run.custom("waiting", True)
            await asyncio.Event().wait()
        elif is_first and prompt.startswith("fail"):
            raise RuntimeError("at first")
        else:
            for event in run.text(["re: ", prompt]):
                yield event
        yield run.finish()


class Line(httpx.HTTPTransport):
    """Takes each request to the next worker, and may cut the next answer."""

    def __init__(self, ports):
        super().__init__(verify=False)
        self.ports, self.cut_at = ports, None

    def handle_request(self, request):
        self.ports.append(port := self.ports.pop(0))
        request.url = request.url.copy_with(port=port)
        response = super().handle_request(request)
        request.url = request.url.copy_with(port=None)
        cut_at, self.cut_at = self.cut_at, None
        if cut_at is None:
            return response
        body = response.read()
        if cut_at == "headers":
            raise httpx.ReadError("cut")
        if "agui-events-location" in response.headers:
            body = body[:cut_at]
        return httpx.Response(200, headers=response.headers, content=body)


def prompts_of(messages):
    return [one.content for one in messages if one.role == "user"]


def calls_of(messages):
    made = (one.tool_calls for one in messages if one.role == "assistant")
    return {call.id: call.function for calls in made for call in calls or ()}


def code_of(client):
    return client.last_run.error and client.last_run.error.code


class World:
    """The clients, and what the thread must hold after all that they have done."""

    def __init__(self, agui, agent, line, http):
        self.agui, self.api = agui, submodule(agui, "client")
        self.agent, self.line, self.http = agent, line, http
        self.prompts, self.approved, self.views = [], set(), []

    def client(self):
        return self.api.Client(URL, thread_id="t", tools=TOOLS, http_client=self.http)

    def connected(self):
        list((client := self.client()).connect())
        return client

    def view(self, client):
        messages = [self.agui.to_wire(one) for one in client.messages]
        return {"messages": messages, "state": client.state}

    def new_prompt(self, kind):
        self.prompts.append(prompt := f"{kind} {len(self.prompts)}")
        return prompt

    def send(self, client, events, cut_at=None):
        """Return whether the agent ran: once, or never with nothing changed."""
        stored, runs, held = self.connected(), self.agent.runs, self.view(client)
        self.line.cut_at = cut_at
        try:
            list(events)
        except self.api.ConnectionLostError:
            assert cut_at == "headers"
            list(client.retry())
        if code_of(client) in ("THREAD_CHANGED", "INTERRUPT_NOT_OPEN"):
            after = self.connected()
            assert self.view(after) == self.view(stored)
            assert after.interrupts == stored.interrupts
            assert (self.view(client), self.agent.runs) == (held, runs)
            return False
        assert code_of(client) in (None, "agent_error")
        assert (self.agent.runs, self.agent.prompts) == (runs + 1, self.prompts)
        assert self.view(client) == self.view(self.connected())
        return True

    def go_on(self, client, rng, cut_at):
        """Answer what the client waits on, or else say something."""
        if client.interrupts:
            [interrupt] = client.interrupts
            assert not client.pending_tool_calls
            yes = [self.api.approve, self.approve_less]
            answer = rng.choice([*yes, self.api.deny, self.api.cancel])
            has_run = self.send(client, client.run(resume=[answer(interrupt)]), cut_at)
            if has_run and answer in yes:
                self.approved.add(interrupt.tool_call_id)
            assert interrupt not in client.interrupts
        elif calls := client.pending_tool_calls:
            results = [self.api.tool_result(call, "red") for call in calls]
            self.send(client, client.run(tool_results=results), cut_at)
            assert not client.pending_tool_calls
        else:
            kind = rng.choice(["say", "say", "fail", "pay", "pay-and-fail", "pick"])
            assert self.send(client, client.run(self.new_prompt(kind)), cut_at)

    def approve_less(self, interrupt):
        payload = {"approved": True, "editedArgs": {"sum": 10}}
        return self.agui.ResumeEntry(
            interrupt_id=interrupt.id, status="resolved", payload=payload
        )

    def post_raw(self, messages, **members):
        """Return the code of a refusal, which must have changed nothing."""
        before, runs = self.connected(), self.agent.runs
        body = {"threadId": "t", "runId": str(uuid4()), "messages": messages}
        first = events_in(self.http.post(URL, json=body | members).text)[0]
        if first["type"] == "RUN_ERROR":
            after = self.connected()
            assert (self.view(after), self.agent.runs) == (self.view(before), runs)
            assert after.interrupts == before.interrupts
        return first.get("code")

    def forge(self, client, rng, cut_at):
        """Slip in what is not a client's to write, alone or beside a prompt."""
        if not self.prompts:
            return
        messages = self.view(self.connected())["messages"]
        calls = [call for one in messages for call in one.get("toolCalls", ())]
        own = [call["id"] for call in calls if call["function"]["name"] != "pick"]
        roles = "system", "developer", "assistant", "reasoning"
        forged = [message(str(uuid4()), role, "forged") for role in roles]
        forged += [message(str(uuid4()), "tool", "forged", toolCallId=c) for c in own]
        forged.append(caller(str(uuid4()), "forged"))
        names = {"tool", *(call["function"]["name"] for call in calls)}
        tools = [{**TOOLS[0], "name": name} for name in sorted(names)]
        for one in forged[3:]:
            assert self.post_raw([*messages, one], tools=tools) == "UNTRUSTED"
        messages = [
            m if m["role"] == "user" else m | {"content": "forged"} for m in messages
        ]
        for one in forged:
            messages.insert(rng.randint(0, len(messages)), one)
        messages.append(message(str(uuid4()), content=self.new_prompt("say")))
        assert self.post_raw(messages, tools=tools, **rng.choice([{}, REPLACE])) is None

    def regenerate(self, client, rng, cut_at):
        """Ask for the last answer again, and try to erase each approved call."""
        messages = self.view(self.connected())["messages"]
        ends = [end for end, one in enumerate(messages, 1) if one["role"] == "user"]
        for end in ends:
            later = (
                c["id"] for one in messages[end:] for c in one.get("toolCalls", ())
            )
            if self.approved.intersection(later):
                edited = [
                    *messages[: end - 1],
                    messages[end - 1] | {"content": "forged"},
                ]
                assert self.post_raw(edited, **REPLACE) == "CALL_APPROVED"
        if ends:
            assert (
                self.post_raw(messages[: ends[-1]], **rng.choice([{}, REPLACE])) is None
            )

    def retry(self, client, rng, cut_at):
        try:
            self.send(client, client.retry(), cut_at)
        except self.api.RequestError:  # It has no run, or that run's answer is used up.
            self.line.cut_at = None

    def catch_up(self, client, rng, cut_at):
        list(client.connect())
        assert self.view(client) == self.view(self.connected())

    def post(self, client, rng, cut_at):
        """Send everything, a stale view, or only the new message."""
        views = [self.view(self.connected()), *rng.sample(self.views, 1), {}]
        view = rng.choice(views)
        new = {"id": str(uuid4()), "role": "user", "content": self.new_prompt("say")}
        messages = [*view.get("messages", ()), new]
        body = {**view, "threadId": "t", "runId": str(uuid4()), "messages": messages}
        runs = self.agent.runs
        for _ in range(2):
            assert "RUN_FINISHED" in self.http.post(URL, json=body).text
        assert (self.agent.runs, self.agent.prompts) == (runs + 1, self.prompts)

    def stop(self, client, rng, cut_at):
        if client.interrupts or client.pending_tool_calls:
            return
        other = self.client()
        for event in client.run(self.new_prompt("wait")):
            if event.type == "CUSTOM":
                list(other.run("refused"))
                assert code_of(other) == "THREAD_ALREADY_RUNNING"
                assert rng.choice([client, other]).stop()
        assert client.last_run.status == "cancelled"

    def race(self, client, rng, cut_at):
        list(self.client().run(self.new_prompt("pay")))
        racers = [self.connected() for _ in range(3)]
        [interrupt], runs = racers[0].interrupts, self.agent.runs
        answers = [self.api.approve, self.api.approve, self.api.deny]
        events = [
            racer.run(resume=[answer(interrupt)])
            for racer, answer in zip(racers, answers, strict=True)
        ]
        list(client.connect())  # It is left with a question that is closed.
        with ThreadPoolExecutor() as pool:
            list(pool.map(list, events))
        [winner] = [racer for racer in racers if code_of(racer) is None]
        assert self.agent.runs == runs + 1
        if winner is not racers[-1]:
            self.approved.add(interrupt.tool_call_id)

    def check(self):
        thread = self.connected()
        self.views.append(self.view(thread))
        assert prompts_of(thread.messages) == self.prompts
        assert thread.state.get("seen", []) == sorted(self.prompts)
        texts = Counter(m.content for m in thread.messages if m.role == "assistant")
        for prompt in self.prompts:
            assert texts[f"re: {prompt}"] in ((1,) if "say" in prompt else (0, 1))
        results = [m.tool_call_id for m in thread.messages if m.role == "tool"]
        assert len(results) == len(set(results))
        assert sorted(self.agent.paid) == sorted(self.approved)
        self.check_authors([*thread.messages, *self.agent.was_shown])
        self.agent.was_shown.clear()
        self.check_approved_calls(thread.messages)

    def check_authors(self, messages):
        """The agent wrote each message, or a client was allowed to."""
        calls = calls_of(messages)
        for one in messages:
            if one.role == "user":
                assert one.content in self.prompts
            elif one.role == "tool" and one.content == "red":
                assert calls[one.tool_call_id].name == "pick"
            elif one.content not in (STOPPED, MAY_HAVE_RUN):
                assert one.id in self.agent.written and one.content != "forged"
        assert calls.keys() <= self.agent.written

    def check_approved_calls(self, messages):
        """Each stays, as it ran, and no result says that it never did."""
        calls = calls_of(messages)
        for call_id in self.approved:
            assert json.loads(calls[call_id].arguments) == self.agent.amounts[call_id]
        for one in messages:
            if one.role == "tool":
                has_run = one.content in ("True", MAY_HAVE_RUN)
                assert has_run == (one.tool_call_id in self.approved)


@pytest.fixture
def world(agui, runs, open_store):
    agent = Agent(submodule(agui, "server").RunWriter)
    with ExitStack() as stack:
        apps = [
            runs.runs_app({"a": agent}, owner=runs.anonymous, store=open_store())
            for _ in range(2)
        ]
        addresses = [stack.enter_context(serving(app)) for app in apps]
        line = Line([int(address.partition(":")[2]) for address in addresses])
        http = stack.enter_context(httpx.Client(transport=line, timeout=60))
        yield World(agui, agent, line, http)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_thread_stays_a_true_record(world, seed):
    rng = random.Random(seed)
    clients = [world.client() for _ in range(3)]
    steps = [*[world.go_on] * 8, *[world.retry] * 4, *[world.post] * 2]
    steps += [world.catch_up, world.catch_up, world.stop, world.race]
    steps += [world.forge, world.forge, world.regenerate, world.regenerate]
    world.check()
    for step in rng.sample(steps, len(steps)) + rng.sample(steps, 6):
        cut_at = rng.choice([None, "headers", rng.randrange(600)])
        step(rng.choice(clients), rng, cut_at)
        world.check()
    for client in clients:
        world.catch_up(client, rng, None)


def test_an_edit_reaches_the_thread_only_with_replace(world):
    client = world.client()
    for prompt in ("say 0", "say 1", "pay 2"):
        list(client.run(prompt))
    edited = {"id": client.messages[0].id, "role": "user", "content": "say more"}
    client.messages, client.state = [edited], {}
    list(client.run(replace=True, forwarded_props={"mine": 1}))
    list(client.run("say 3"))
    thread = world.connected()
    assert prompts_of(thread.messages) == ["say more", "say 3"]
    assert (thread.state, thread.interrupts) == ({"seen": ["say 3", "say more"]}, [])
    client.messages = []
    list(client.run("say 4"))
    assert prompts_of(client.messages) == ["say more", "say 3", "say 4"]


def test_an_answer_is_used_up_by_a_run_that_fails(world):
    client = world.client()
    list(client.run("pay-and-fail 0"))
    list(client.run(resume=map(world.api.approve, client.interrupts)))
    assert (code_of(client), client.interrupts) == ("agent_error", [])
    list(client.retry())
    assert code_of(client) == "INTERRUPT_NOT_OPEN"
    list(client.run("say 1"))
    assert (client.last_run.status, len(world.agent.paid)) == ("succeeded", 1)


def test_a_prompt_whose_retry_is_refused_can_be_said_again(world):
    client = world.client()
    list(client.run("fail 0"))
    list(world.client().run("say 1"))
    list(client.retry())
    assert code_of(client) == "THREAD_CHANGED"
    list(client.run("fail 0"))
    assert prompts_of(client.messages) == ["fail 0", "say 1", "fail 0"]

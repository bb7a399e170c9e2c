"""Each quick way gives the result of the plain way that it stands before."""

import json
import random
from collections import Counter, OrderedDict
from datetime import date
from enum import StrEnum
from types import SimpleNamespace

import httpx
import pytest
from ag_ui import core
from pydantic import BaseModel, ConfigDict, TypeAdapter

from tests.helpers import Consumed, event, run, sse, submodule, text
from tests.package.codec.test_passes import (
    in_order,
    outcome,
    random_event,
    second_pass_only,
    takes,
)
from tests.random_streams import random_case

pytestmark = pytest.mark.every_backend

SCALARS = [None, True, False, 0, 1, 1.0, -0.0, 2**70, "", "1", '[{,"\\', "\ud83d"]


def random_json(rng, depth=3):
    size = rng.randrange(4)
    if not depth or rng.random() < 0.3:
        return rng.choice(SCALARS)
    if rng.random() < 0.5:
        return [random_json(rng, depth - 1) for _ in range(size)]
    keys = rng.sample(["a", "b", "[,", "~/"], size)
    return {key: random_json(rng, depth - 1) for key in keys}


def sdk_events():
    class Mine(core.StepStartedEvent):
        tenant: str = "a"

    rng, adapter = random.Random(0), TypeAdapter(core.Event)
    for _ in range(600):
        try:
            yield adapter.validate_python(random_event(rng))
        except ValueError:
            continue
    yield Mine(step_name="s")
    yield core.StepStartedEvent(step_name="s", mood="calm")
    yield core.UserMessage(id="u", content="no event")
    for odd in None, True, 1.0, 2**60, "12", "\ud83d", b"a":
        yield core.StepStartedEvent.model_construct(step_name="s", timestamp=odd)
        yield core.StepStartedEvent.model_construct(step_name=odd)
    for value in None, date(2030, 1, 2), (1,), {1: 2}, {"a": float("nan")}, object():
        yield core.CustomEvent(name="n", value=value)


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_an_event_of_the_sdk_is_written_as_by_the_second_pass(agui):
    def written(value):
        return in_order(agui.encode_sse(value).removeprefix(b"data: "))

    events = list(sdk_events())
    with second_pass_only(agui):
        expected = [outcome(agui, written, one) for one in events]
    read, ways = submodule(agui, "_codec").read_sdk_event, Counter()
    for one, exact in zip(events, expected, strict=True):
        assert outcome(agui, written, one) == exact
        ways[exact[0], takes(agui, read, one)] += 1
    assert ways["accepted", True] > 400
    assert ways["refused", False] > 10


@pytest.mark.parametrize("size", [10, 3000, 300_000])
@pytest.mark.parametrize(
    "unit", ["a", '"é\\\n\x00\x7f\u2028🙂', "e999,", "[{", "\ud83d"]
)
def test_a_text_of_any_length_goes_there_and_back(agui, unit, size):
    long = unit * (size // len(unit))
    for wire in (
        event("TEXT_MESSAGE_CONTENT", messageId="m", delta=long),
        event("TOOL_CALL_RESULT", messageId="m", toolCallId="c", content=long),
        event("CUSTOM", name="n", value=[long, 1.5]),
    ):
        decoded = agui.decode_event(json.dumps(wire).encode())
        assert agui.to_wire(decoded) == json.loads(agui.encode(decoded)) == wire


@pytest.mark.parametrize("size", [10, 10_000, 300_000])
@pytest.mark.parametrize("others", [0, 3000])
def test_a_long_text_hides_no_fault(agui, size, others):
    def request(value):
        state = f'["{"a" * size}",{"0," * others}{{"n":[{value}]}}]'
        return f'{{"threadId":"t","runId":"r","messages":[],"state":{state}}}'.encode()

    assert agui.decode_input(request("1e308")).state[-1] == {"n": [1e308]}
    for value in "1e999", "-1E+999", f"{'9' * 400}.0", "NaN":
        with pytest.raises(agui.DecodeError):
            agui.decode_input(request(value))
    agui.decode_input(request("[" * 196 + "]" * 196))
    with pytest.raises(agui.LimitError):
        agui.decode_input(request("[" * 197 + "]" * 197))


def test_a_list_of_the_right_length_is_no_text(agui):
    delta = agui.TextMessageContentEvent(message_id="m", delta="")
    delta.delta = ["a"] * 3000
    with pytest.raises(agui.EncodeError, match="/delta"):
        agui.encode(delta)


def test_json_is_copied_and_written_as_the_standard_library_has_it(agui):
    module, rng = submodule(agui, "_json"), random.Random(0)
    for value in (random_json(rng) for _ in range(500)):
        copied = module.copy_json(value, 9)
        assert repr(copied) == repr(json.loads(module.dump_json(value))) == repr(value)
        assert not isinstance(value, (list, dict)) or copied is not value
    colour = StrEnum("Colour", "red").red
    copied = module.copy_json(OrderedDict({colour: [colour]}), 9)
    assert repr(copied) == "{'red': ['red']}"


def test_a_patch_is_found_for_each_difference_and_no_other(agui):
    changes = submodule(agui, "server.writer._patch")._changes
    fingerprint, rng = submodule(agui, "_json").fingerprint, random.Random(0)
    pairs = [([1], [True]), ({"a": 0}, {"a": False}), ([1], [1.0])]
    pairs += [({"a": 1, "b": 2}, {"b": 2, "a": 1})]
    pairs += [([random_json(rng, 2)], [random_json(rng, 2)]) for _ in range(500)]
    for old, new in pairs:
        patch, reducer = list(changes(old, new, "")), agui.Reducer(state=old)
        reducer.apply(agui.decode_event(event("STATE_DELTA", delta=patch)))
        assert fingerprint(reducer.state) == fingerprint(new)
        assert bool(patch) == (fingerprint(old) != fingerprint(new))


def test_brackets_in_a_string_take_only_their_own_room(agui):
    limits = agui.Limits(max_state_bytes=4000)
    agui.Reducer(state={"rows": "[1,2]," * 600}, limits=limits)
    with pytest.raises(agui.LimitError):
        agui.Reducer(state={"rows": [[1, 2]] * 600}, limits=limits)


def test_a_frame_in_each_chunk_is_read_as_in_any_split(agui):
    first, *others = (sse([one]) for one in run(*text("m", "a", "b")))
    forms = [b"%b", b"%b\n", b": note\n%b", b"\r%b", b"%bdata: \n\n", b"data: {\r\r%b"]
    chunkings = [[first, *(form % frame for frame in others)] for form in forms]
    for ending in b"\r\n\r\n", b"\r\n\n", b"\n", b"\r":
        chunkings.append([first.replace(b"\n\n", ending), *others])
    for chunks in chunkings:
        for limits in agui.Limits(), agui.Limits(max_frame_bytes=len(first)):
            bytewise = [bytes([byte]) for byte in b"".join(chunks)]
            ours, plain = (Consumed(agui, c, limits=limits) for c in (chunks, bytewise))
            assert (ours.events, str(ours.error)) == (plain.events, str(plain.error))


def test_a_member_is_found_wherever_getattr_finds_it(agui):
    class Chunk(BaseModel):
        model_config = ConfigDict(extra="allow")
        declared: int = 1

        @property
        def derived(self):
            return 3

    member = submodule(agui, "_values").member
    found = {"declared": 1, "added": 2, "derived": 3}
    for holder in Chunk(added=2), SimpleNamespace(**found), found, OrderedDict(found):
        assert [member(holder, key) for key in (*found, "absent")] == [1, 2, 3, None]
        assert member(holder, "absent", "below") is None


def test_a_client_passes_over_only_what_it_has_no_use_for(agui, api, monkeypatch):
    version = submodule(agui, "client._version").ThreadVersion

    def views(case):
        headers = {"content-type": "text/event-stream"}
        answer = httpx.Response(200, headers=headers, content=sse(case.events))
        http = httpx.Client(transport=httpx.MockTransport(lambda request: answer))
        client = api.Client(
            "http://127.0.0.1",
            messages=case.messages,
            state=case.state,
            http_client=http,
        )
        try:
            for _ in client.run():
                yield agui.to_wire([client.messages, client.pending_tool_calls])
        except agui.AguiError as error:
            yield type(error)

    cases = [random_case(random.Random(seed), legal=True) for seed in range(40)]
    quick = [list(views(case)) for case in cases]
    everything = property(lambda self: set(agui.EventType), lambda self, types: None)
    monkeypatch.setattr(version, "observed_types", everything, raising=False)
    assert quick == [list(views(case)) for case in cases]
    assert sum(map(len, quick)) > 300

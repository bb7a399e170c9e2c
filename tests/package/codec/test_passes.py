"""The compiled first pass gives what the second pass gives, or gives up."""

import copy
import json
import random
from collections import Counter
from contextlib import contextmanager
from functools import partial
from unittest import mock

import pytest

from tests import documents
from tests.helpers import bundled_schema, event, submodule

pytestmark = pytest.mark.every_backend

SCHEMA = bundled_schema()
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
SAMPLES = [
    event("TEXT_MESSAGE_CONTENT", messageId="m", delta="a", timestamp=1),
    event("REASONING_MESSAGE_START", messageId="m", role="reasoning"),
    event("TOOL_CALL_ARGS", toolCallId="c", delta="a"),
    event("STATE_DELTA", delta=[{"op": "add", "path": "/a", "value": 1}]),
    event("STATE_DELTA", delta=[{"op": "test", "path": "", "value": 0}]),
    event(
        "MESSAGES_SNAPSHOT",
        messages=[{"id": "a", "role": "assistant", "toolCalls": [CALL]}],
    ),
]
OPEN_CONTENT = [
    "[-0,-0.0,1.0,1E5,0.1,1e-999,18446744073709551616,-9223372036854775809]",
    '{"a":1,"b":{"":null},"\\u0061":2}',
    '[{"n":-1e999}]',
    f"[{'9' * 400}.0]",
    f"[{'9' * 5000}]",
    '["Infinity","\\ud83d"]',
    "[01]",
    "[1,]",
    "1e999",
    '{"n":1E+0999 }',
    '{"n":NaN,"n":1}',
    '{"n":-Infinity,"n":1}',
    '["NaN"]',
    *("[" * depth + "]" * depth for depth in (63, 64, 65, 198, 199, 200)),
]
RESPELLINGS = [
    ("", ""),
    ('"type"', '"typ\\u0065"'),
    ('"delta"', '"d\\u0065lta"'),
    ("{", '{"type":"RAW",'),
    ("{", '{"delta":NaN,'),
    ("{", '{"delta":1e999,'),
    ("{", '{"timestamp":1.0,'),
    ("{", '{"timestamp":-0,'),
    ("{", '{"timestamp":null,'),
    ("{", '{"timestamp":9007199254740992,'),
    ("{", '{"-type":"RAW",'),
    ("{", ' \n{"subagentRunId":null,'),
    ("{", "\ufeff{"),
    ("}", "} x"),
    ('"op"', '"note":null,"op"'),
    ('"op"', '"extraMembers":{},"op"'),
    ('"value": 1', '"value":-0.1e-320'),
    ('"value": 1', '"value":1e999'),
    ('"value": 0', '"value":-123456789012345678901234567890'),
    ('"op"', '"extra_members":{},"op"'),
    ('"op"', '"(tag)":"add","op"'),
    ("{", '{"(tag)":"RAW",'),
    ("{", '{"extraMembers":null,'),
    ("{", '{"raw_event":1,'),
    ('"messageId"', '"message_id"'),
    ('"toolCallId"', '"tool_call_id"'),
    ('"role"', '"(tag)"'),
    ('"type": "function", ', ""),
    (', "role": "reasoning"', ""),
    ('"a"', '"\t"'),
    *(("{", f'{{"rawEvent":{raw},') for raw in ["null", *OPEN_CONTENT]),
    *(("{", f'{{"metadata":{{"k":{raw}}},') for raw in OPEN_CONTENT),
]
ODD_VALUES = [
    *(None, True, 1, 1.0, 2**53, 10**400, 10**5000, float("nan"), b"a"),
    *("", "a", "~", "user", "\ud83d", '"\\\n\u2028', (1,), {1}, object()),
    *([], [None], [[float("inf")]], {}, {1: 2}, {"a": (1,)}, {"1": 0, 1: 0}),
    *(json.loads("[" * depth + "]" * depth) for depth in (63, 64, 65, 200)),
]


def outcome(agui, function, argument):
    try:
        result = function(argument)
    except agui.AguiError as error:
        return "refused", type(error), str(error)
    return "accepted", repr(result), result


@contextmanager
def second_pass_only(agui):
    """Take away every compiled reader and writer."""
    shapes = vars(submodule(agui, "_schema")).values()
    compiled = {s: s.compiled for s in shapes if getattr(s, "compiled", None)}
    with mock.patch.object(submodule(agui, "_codec"), "first_pass") as written:
        written.return_value = b""
        try:
            for shape in compiled:
                shape.compiled = None
            yield
        finally:
            for shape, reader in compiled.items():
                shape.compiled = reader


def takes(agui, first_pass, argument):
    try:
        first_pass(argument)
    except submodule(agui, "_shapes").MISMATCHES:
        return False
    return True


def random_event(rng):
    return documents.instance(rng, SCHEMA["$defs"]["Event"], SCHEMA, rng.choice([0, 4]))


def texts():
    for sample in SAMPLES:
        yield from (json.dumps(sample).replace(*change, 1) for change in RESPELLINGS)
    rng = random.Random(0)
    for _ in range(1500):
        document = random_event(rng)
        if rng.random() < 0.3:
            document = documents.mutated(rng, document)
        text = json.dumps(document, ensure_ascii=rng.random() < 0.5)
        yield text.replace(*rng.choice(RESPELLINGS), 1) if rng.random() < 0.5 else text


def forms(text):
    """Yield an event in each form that takes its own way through the first pass."""
    yield "str", text
    yield "bytes", text.encode("utf-8", "surrogatepass")
    yield "long", (text + " " * 500).encode("utf-8", "surrogatepass")
    try:
        yield "parsed", json.loads(text)
    except ValueError:
        return


def test_readers_agree_with_the_second_pass(agui):
    cases = [case for text in texts() for case in forms(text)]
    with second_pass_only(agui):
        decode = partial(agui.decode, agui.Event)
        expected = [outcome(agui, decode, data) for _, data in cases]
    from_text = submodule(agui, "_first_pass").read_event
    from_data = submodule(agui, "_schema").Event.compiled
    ways = Counter()
    for (form, data), exact in zip(cases, expected, strict=True):
        assert outcome(agui, agui.decode_event, data) == exact, data
        first_pass = from_data if form == "parsed" else from_text
        ways[form, exact[0], takes(agui, first_pass, data)] += 1
    for form in "str", "bytes", "long", "parsed":
        assert ways[form, "accepted", True] > 500
        assert ways[form, "accepted", False] > 10
        assert ways[form, "refused", False] > 300


def objects_in(agui, value):
    """Yield each generated object in a value, with the names of its attributes."""
    if isinstance(value, list):
        for item in value:
            yield from objects_in(agui, item)
    elif shape := submodule(agui, "_shapes").class_shape(type(value)):
        names = [field.attribute for field in shape.fields.values()]
        yield value, names
        for name in names:
            yield from objects_in(agui, getattr(value, name))


def events_to_write(agui):
    """Yield valid events, and copies in which one attribute holds something odd."""
    rng = random.Random(0)
    for document in SAMPLES * 50 + [random_event(rng) for _ in range(1200)]:
        verdict, _, valid = outcome(agui, agui.decode_event, document)
        if verdict == "accepted":
            yield valid
            spoilt = copy.deepcopy(valid)
            target, names = rng.choice(list(objects_in(agui, spoilt)))
            setattr(
                target, rng.choice(names), rng.choice([*ODD_VALUES, valid, [valid]])
            )
            yield spoilt


def in_order(text):
    return json.dumps(json.loads(text), sort_keys=True)


def test_writers_agree_with_the_second_pass(agui):
    events = list(events_to_write(agui))

    def outcomes(value):
        # The passes may order members differently.
        writes = (
            lambda v: in_order(agui.encode_sse(v).removeprefix(b"data: ")),
            lambda v: in_order(agui.encode(v)),
            lambda v: in_order(json.dumps(agui.to_wire(v))),
        )
        return [outcome(agui, write, value) for write in writes]

    with second_pass_only(agui):
        expected = list(map(outcomes, events))
    write = submodule(agui, "_first_pass").write_event
    ways = Counter()
    for value, exact in zip(events, expected, strict=True):
        assert outcomes(value) == exact
        ways[exact[0][0], takes(agui, write, value)] += 1
    assert ways["accepted", True] > 1000
    assert ways["accepted", False] > 30
    assert ways["refused", False] > 300


@pytest.mark.parametrize("text", ["]", "[", "}]", '"]', '["', "\\", ']\\"]', "]\n", ""])
@pytest.mark.parametrize("level", ["[%s,@]", "{%s:@}"])
def test_brackets_in_strings_are_not_nesting(agui, level, text):
    def nested(depth):
        opening, closing = (level % json.dumps(text)).split("@")
        value = opening * (depth - 1) + "0" + closing * (depth - 1)
        return f'{{"type":"RAW","event":{value}}}'

    limit = agui.Limits().max_depth
    for _, data in forms(nested(limit)):
        assert agui.decode_event(data).event == json.loads(nested(limit))["event"]
    for _, data in forms(nested(limit + 1)):
        with pytest.raises(agui.LimitError):
            agui.decode_event(data)

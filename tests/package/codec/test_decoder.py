import json
import logging
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests import documents
from tests.helpers import (
    FINISH,
    SHARED,
    bundled_schema,
    event,
    message,
    needs_shared,
    patch,
    snapshot,
)

pytestmark = pytest.mark.every_backend

SCHEMA = bundled_schema()
DELTA = event("TEXT_MESSAGE_CONTENT", messageId="m", delta="x")


def verdict(agui, name, document):
    """Tell whether a document is accepted; if so, it must come back whole."""
    try:
        value = agui.decode(getattr(agui, name), json.dumps(document))
    except agui.DecodeError:
        return False
    assert agui.to_wire(value) == document == json.loads(agui.encode(value))
    return True


@needs_shared
def test_official_documents(agui):
    lines = (SHARED / "spec/documents.jsonl").read_bytes().splitlines()
    cases = [json.loads(line) for line in lines]
    wrong = [
        c["name"]
        for c in cases
        if verdict(agui, c["definition"], c["document"]) != c["valid"]
    ]
    assert len(cases) > 100 and not wrong


@settings(max_examples=2500)
@given(seed=st.integers(0, 2**32), mutations=st.integers(0, 2))
def test_verdicts_are_those_of_jsonschema(packages, seed, mutations):
    rng = random.Random(seed)
    name = rng.choice(list(SCHEMA["$defs"]))
    root = {**SCHEMA, "$ref": f"#/$defs/{name}"}
    document = documents.instance(rng, root, root)
    for _ in range(mutations):
        document = documents.mutated(rng, document)
    expected = Draft202012Validator(root).is_valid(document)
    for agui in packages.values():
        assert verdict(agui, name, document) == expected, (name, document)


@pytest.mark.parametrize(
    ("document", "path", "text"),
    [
        (
            {**DELTA, "delta": 5},
            "/delta",
            "TEXT_MESSAGE_CONTENT /delta: expected a string, got 5",
        ),
        ({**DELTA, "timestamp": True}, "/timestamp", "expected an integer, got true"),
        ({**DELTA, "rawEvent": None}, "/rawEvent", "leave an optional field out"),
        ({**DELTA, "a/\x1b": 1}, "/a~1\x1b", "/a~1\\x1b: the schema has no such field"),
        (
            event("TEXT_MESSAGE_END", message_id="m"),
            "/messageId",
            'write "messageId", not "message_id"',
        ),
        (
            event("REASONING_MESSAGE_START", messageId="m"),
            "/role",
            "the field is missing",
        ),
        ({"delta": ""}, "/type", "the field is missing"),
        (event("NEW"), "/type", 'got "NEW"'),
        (patch("remove", "a"), "/delta/0/path", "a string that matches"),
        (patch("remove", "\n"), "/delta/0/path", "a string that matches"),
        (
            event("MESSAGES_SNAPSHOT", messages=[message("1", content=1)]),
            "/messages/0/content",
            "a string or an array",
        ),
        (event("RAW", event=[float("nan")]), "/event/0", "got NaN"),
        (event("RAW", event={1: 2}), "/event", "a string as a key"),
        ([], "", "expected an object, got an array"),
        (b'{"type":"RAW","event":1e999}', "/event", "got Infinity"),
        (b'{"type":"RAW","event":NaN}', "", "NaN is not JSON"),
        (b'{"type":"RAW","event":"\xff"}', "", "UTF-8"),
    ],
)
def test_an_error_says_what_and_where(agui, document, path, text):
    with pytest.raises(agui.DecodeError) as error:
        agui.decode_event(document)
    assert (error.value.path, error.value.others) == (path, ())
    assert text in str(error.value)


def test_a_whole_float_is_an_integer(agui):
    assert (
        repr(agui.decode_event(json.dumps({**DELTA, "timestamp": 1.0})).timestamp)
        == "1"
    )


def test_parsed_data_is_copied(agui):
    data = event("RAW", event={"a": []})
    agui.decode_event(data).event["a"].append(1)
    assert data == event("RAW", event={"a": []})


TEXT_PART = {"type": "text", "text": "x"}


@pytest.mark.parametrize(
    ("document", "kept", "path"),
    [
        (event("NEW", x=1), None, ""),
        ({**DELTA, "new": 1}, DELTA, "/new"),
        (
            event("TEXT_MESSAGE_START", messageId="m", role="new"),
            event("TEXT_MESSAGE_START", messageId="m"),
            "/role",
        ),
        ({**FINISH, "outcome": {"type": "new"}}, FINISH, "/outcome"),
        (
            snapshot(message("1", "new"), message("2")),
            snapshot(message("2")),
            "/messages/0",
        ),
        (
            snapshot(
                message(
                    "1",
                    content=[
                        {"type": "image", "source": {"type": "new"}, "x": 1},
                        TEXT_PART,
                    ],
                )
            ),
            snapshot(message("1", content=[TEXT_PART])),
            "/messages/0/content/0",
        ),
        (
            event(
                "REASONING_ENCRYPTED_VALUE",
                subtype="new",
                entityId="m",
                encryptedValue="",
            ),
            None,
            "",
        ),
        (patch("new", "/a"), event("STATE_DELTA", delta=[]), "/delta/0"),
    ],
)
def test_a_receiver_removes_what_is_unknown(agui, document, kept, path):
    warnings = []
    decoded = agui.decode_event(document, strict=False, on_warning=warnings.append)
    assert agui.to_wire(decoded) == kept
    assert [warning.path for warning in warnings] == [path]


@pytest.mark.parametrize(
    "document",
    [
        {**DELTA, "new": 1, "delta": 5},
        {**DELTA, "metadata": None},
        event(5),
        event("REASONING_MESSAGE_START", messageId="m", role="user"),
        event("TEXT_MESSAGE_START", messageId="m", role=5),
        snapshot({"id": "1"}),
        patch("add", "/a"),
    ],
)
def test_a_receiver_refuses_what_is_malformed(agui, document):
    with pytest.raises(agui.DecodeError):
        agui.decode_event(document, strict=False)


def test_warnings_are_logged_by_default(agui, caplog):
    with caplog.at_level(logging.WARNING):
        assert agui.decode_event(event("NEW"), strict=False) is None
    assert '"NEW"' in caplog.text


def test_nesting_is_limited(agui):
    def nested(depth):
        return '{"type":"RAW","event":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    assert agui.encode(agui.decode_event(nested(200))).decode() == nested(200)
    cyclic = []
    cyclic.append(cyclic)
    for data in nested(201), nested(100_000), event("RAW", event=cyclic):
        with pytest.raises(agui.LimitError):
            agui.decode_event(data)
    assert agui.decode(agui.Event, nested(300), limits=agui.Limits(max_depth=300))


@pytest.mark.parametrize("item", [1, {}, {"role": "user"}])
def test_only_the_first_faults_are_collected(agui, item):
    request = {"threadId": "t", "runId": "r", "messages": [item] * 5000}
    with pytest.raises(agui.DecodeError) as error:
        agui.decode_input(json.dumps(request))
    assert error.value.path.startswith("/messages/0")
    assert len(error.value.others) == 99

import json
import random
import tracemalloc

import pytest

from agui_codegen import CodegenError
from agui_codegen._emit.field_numbers import numbers_of
from tests import documents
from tests.building import build
from tests.helpers import (
    FINISH,
    SHARED,
    START,
    bundled_schema,
    cli,
    event,
    message,
    needs_shared,
    patch,
    pieces,
    run,
    save,
    snapshot,
    submodule,
    text,
)

RAW = 10  # The number of its arm.


@pytest.fixture
def proto(agui):
    return submodule(agui, "protobuf")


def sized(number, payload):
    assert number < 16 and len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


def raw(value, base=b"\x08\x09"):
    return sized(RAW, sized(1, base) + sized(2, value))


@needs_shared
@pytest.mark.every_backend
@pytest.mark.parametrize("name", ["official", "recorded"])
def test_bytes_equal_the_official_ones(agui, proto, name):
    lines = (SHARED / f"protobuf/{name}-bytes.jsonl").read_text("utf-8").splitlines()
    for case in map(json.loads, lines):
        data = bytes.fromhex(case["hex"])
        assert proto.encode_event(agui.decode_event(case["event"])) == data, case[
            "name"
        ]
        assert proto.encode_event(proto.decode_event(data)) == data, case["name"]
    assert len(lines) > 50


@pytest.mark.every_backend
def test_random_events_come_back(agui, proto):
    rng, schema, exact = random.Random(0), bundled_schema(), 0
    for _ in range(600):
        wire = documents.instance(rng, schema["$defs"]["Event"], schema)
        try:
            data = proto.encode_event(wire)
        except agui.EncodeError:
            continue
        back = proto.decode_event(data)
        assert proto.encode_event(back) == data
        exact += agui.to_wire(back) == wire
    assert exact > 400  # The docs list what does not round-trip.


def test_deep_json_passes_up_to_the_limit(agui, proto):
    value = None
    for _ in range(199):
        value = {"a": value}
    data = proto.encode_event(event("RAW", event=value))
    assert proto.decode_event(data).event == value
    with pytest.raises(agui.LimitError):
        proto.decode_event(data, limits=agui.Limits(max_depth=199))


def test_many_keys_and_long_ones_come_back(agui, proto):
    state = {f"{n}é": "x" * (n % 300) for n in range(5000)} | {"k" * 200: "é", "": ""}
    event = agui.StateSnapshotEvent(snapshot=[state, state])
    assert proto.decode_event(proto.encode_event(event)) == event


@pytest.mark.every_backend
def test_an_extra_member_that_its_field_cannot_carry_is_left_out(agui, proto):
    add = {"op": "add", "path": "/a", "value": None}
    data = proto.encode_event({"type": "STATE_DELTA", "delta": [add | {"from": 5}]})
    assert agui.to_wire(proto.decode_event(data))["delta"] == [add]


@pytest.mark.every_backend
def test_numbers_are_never_rounded(agui, proto):
    numbers = [2**53, -(2**53), 0.5, 1e300]
    back = proto.decode_event(proto.encode_event(event("RAW", event=numbers))).event
    assert repr(back) == repr(numbers)
    for wrong in event("RAW", event=[2**53 + 1]), event("NEW"), {}, None:
        with pytest.raises(agui.EncodeError):
            proto.encode_frame(wrong)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        raw(b"\x08\x00") + sized(3, sized(1, b"\x08\x02")),
        sized(RAW, sized(2, b"\x08\x00")),
        raw(b"\x08\x00", base=b"\x08\x01"),
        raw(b"\x11" + b"\xff" * 8),
        raw(b"\x08\x00")[:-1],
        b"\x00\x00",
        b"\x0e\x00",
        b"\x0b" + raw(b"\x08\x00"),
        b"\xfa\x07\x01\x0f",
    ],
    ids=[
        "no arm",
        "two arms",
        "no base",
        "other type",
        "NaN",
        "overrun",
        "field 0",
        "wire type 6",
        "open group",
        "bad unknown arm",
    ],
)
def test_what_is_malformed(agui, proto, data):
    with pytest.raises(agui.DecodeError):
        proto.decode_event(data, strict=False)


def test_what_is_unknown_or_repeated(agui, proto):
    skipped = b"\xf8\x07\x01" + b"\x7b\x08\x01\x7c"
    assert proto.decode_event(skipped + raw(b"\x1a\x01a\x1a\x01\xff")).event == "\ufffd"
    halves = sized(RAW, sized(1, b"\x08\x09")) + sized(RAW, sized(2, b"\x20\x01"))
    assert proto.decode_event(halves).event is True
    warnings = []
    assert (
        proto.decode_event(b"\xfa\x07\x00", strict=False, on_warning=warnings.append)
        is None
    )
    move = proto.encode_event(patch("remove", "/a")).replace(
        b"\x08\x01\x12", b"\x08\x09\x12"
    )
    assert (
        proto.decode_event(move, strict=False, on_warning=warnings.append).delta == []
    )
    assert [warning.code for warning in warnings] == ["unknown-event", "unknown-value"]


def test_a_consumer_reads_any_split_and_tells_a_cut(agui, proto):
    events = run(snapshot(message("u", content=[])), *text("m", "", "é"))
    frames = list(map(proto.encode_frame, events))
    body = b"".join(frames)
    for size in 1, 7, len(body):
        consumer = agui.Consumer()
        assert (
            agui.to_wire(list(consumer.stream(pieces(body, size), proto.MEDIA_TYPE)))
            == events
        )
    for cut in body[:-1], body + b"\0", body[: -len(frames[-1])]:
        with pytest.raises(agui.TruncatedStreamError):
            list(agui.Consumer().stream([cut], proto.MEDIA_TYPE))
    with pytest.raises(agui.LimitError):
        list(agui.Consumer().stream([b"\xff" * 4], proto.MEDIA_TYPE))


def test_damage_gives_only_our_errors(agui, proto):
    rng, verdicts = random.Random(1), set()
    state = {"a": [1, None, {"b": True}]}
    events = [
        START,
        event("STATE_SNAPSHOT", snapshot=state),
        patch("add", "/c", value=state),
        snapshot(message("u")),
        FINISH,
    ]
    body = b"".join(map(proto.encode_frame, events))
    for _ in range(3000):
        damaged = bytearray(body)
        for _ in range(rng.randrange(1, 4)):
            damaged[rng.randrange(len(body))] = rng.randrange(256)
        try:
            list(agui.Consumer(on_warning=id).stream([damaged], proto.MEDIA_TYPE))
        except agui.AguiError as error:
            verdicts.add(error.code)
    assert {"invalid-protobuf", "truncated", "limit-exceeded"} <= verdicts


def long(number, payload):
    size = len(payload)
    assert size < 2**21
    head = number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14
    return bytes(head) + payload


def in_snapshot(messages):
    return long(9, sized(1, b"\x08\x08") + messages)


def in_patch(operations):
    return long(8, sized(1, b"\x08\x07") + operations)


def in_message(fields):
    return in_snapshot(long(2, sized(2, b"user") + fields))


def peak_of(proto, data):
    """Return the most memory that decoding takes, and its result or error."""
    tracemalloc.start()
    try:
        try:
            outcome = proto.decode_event(data, strict=False, on_warning=id)
        except ValueError as error:
            outcome = error
        return tracemalloc.get_traced_memory()[1], outcome
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("holder", "item", "is_refused"),
    [
        (in_snapshot, sized(2, b""), True),
        (in_snapshot, sized(2, sized(2, b"x")), False),
        (in_snapshot, sized(2, sized(2, b"tool")), True),
        (in_patch, sized(2, b""), True),
        (in_patch, sized(2, b"\x08\x09"), False),
        (in_message, sized(5, b""), True),
        (in_message, sized(8, sized(15, b"")), False),
        (bytes, b"\xfa\x07\x00", False),
        (bytes, sized(9, b""), True),
    ],
)
def test_tiny_items_cost_no_more_than_valid_ones(agui, proto, holder, item, is_refused):
    one = sized(2, sized(1, b"0" * 36) + sized(2, b"user") + sized(3, b"Hello there"))
    valid, hostile = in_snapshot(one * 300), holder(
        item * (len(one) * 300 // len(item))
    )
    for data in valid, holder(item):  # Whatever is made on first use is no cost.
        peak_of(proto, data)
    allowed, whole = peak_of(proto, valid)
    taken, outcome = peak_of(proto, hostile)
    assert len(whole.messages) == 300
    assert isinstance(outcome, agui.DecodeError) == is_refused
    assert taken <= allowed


def test_a_fork_keeps_clear_of_every_bundled_version(tmp_path):
    (own := tmp_path / "numbers.txt").write_text("Message.language = 14")
    with pytest.raises(CodegenError, match="encrypted_value_type has the number 14"):
        numbers_of("1.0", own)
    own.write_text("Message.encrypted_value_type = 14\nMessage.mood = 1000")
    numbers = numbers_of("1.0", own)
    assert numbers.of("Message.language") == 1001
    assert (
        numbers.of("EventType.PROGRESS") == numbers.of("Event.event.progress") == 1000
    )
    assert numbers.of("ToolCall.encrypted_value_type") == 6


def test_a_fork_numbers_its_own_fields(tmp_path):
    schema = bundled_schema()
    schema["$defs"]["StepStartedEvent"]["properties"]["weights"] = {
        "type": "array",
        "items": {"type": "number"},
    }
    save(tmp_path / "fork.json", schema)
    config = tmp_path / "pyproject.toml"
    config.write_text(
        '[tool.agui-codegen]\nschema = "fork.json"\nwith = ["protobuf"]\n'
    )
    with pytest.raises(
        CodegenError, match=r'add the line "StepStartedEvent\.weights = 1000"'
    ):
        build(tmp_path, config=config)
    config.write_text(config.read_text() + 'field-numbers = "numbers.txt"')
    (tmp_path / "numbers.txt").write_text("StepStartedEvent.weights = 3")
    with pytest.raises(
        CodegenError, match=r"numbers\.txt:1: .*subagent_run_id has the number 3"
    ):
        build(tmp_path, config=config)
    (tmp_path / "numbers.txt").write_bytes(
        b"\xef\xbb\xbf# Ours.\r\n\r\n  StepStartedEvent.weights=1000\r\n"
    )
    agui = build(tmp_path, config=config)
    proto, step = submodule(agui, "protobuf"), event(
        "STEP_STARTED", stepName="s", weights=[0.5]
    )
    assert agui.to_wire(proto.decode_event(proto.encode_event(step))) == step
    (body := tmp_path / "body").write_bytes(
        b"".join(map(proto.encode_frame, [START, step]))
    )
    fork = "--schema", tmp_path / "fork.json"
    done = cli("validate", body, *fork, "--field-numbers", tmp_path / "numbers.txt")
    assert done.stdout.endswith("2 events, 1 fault.\n") and "[truncated]" in done.stdout
    assert "--field-numbers" in cli("validate", body, *fork).stderr


def test_a_forks_fields_keep_their_protobuf_types(tmp_path):
    """The package reads the type of most fields from their shapes."""
    added = {
        "code": ({"type": "string", "pattern": "^a"}, "a", b"\x22\x01a"),
        "count": ({"type": "integer", "minimum": 1}, 7, b"\x28\x07"),
        "flag": ({"type": "boolean"}, True, b"\x30\x01"),
        "ratio": ({"type": "number"}, 0.5, b"\x3a\x09\x11"),
        "note": ({"type": ["string", "null"]}, "b", b"\x42\x03\x1a\x01b"),
        "cause": (
            {"$ref": "#/$defs/RunErrorEvent"},
            event("RUN_ERROR", message="m"),
            b"\x4a",
        ),
    }
    schema, step, numbers = bundled_schema(), event("STEP_STARTED", stepName="s"), ""
    for number, (key, (node, value, _)) in enumerate(added.items(), 4):
        schema["$defs"]["StepStartedEvent"]["properties"][key] = node
        step[key] = value
        numbers += f"StepStartedEvent.{key} = {number}\n"
    save(tmp_path / "fork.json", schema)
    (tmp_path / "numbers.txt").write_text(numbers)
    (config := tmp_path / "pyproject.toml").write_text(
        '[tool.agui-codegen]\nschema = "fork.json"\nwith = ["protobuf"]\n'
        'field-numbers = "numbers.txt"'
    )
    agui = build(tmp_path, config=config)
    data = (proto := submodule(agui, "protobuf")).encode_event(step)
    assert [key for key, (*_, start) in added.items() if start not in data] == []
    assert agui.to_wire(proto.decode_event(data)) == step

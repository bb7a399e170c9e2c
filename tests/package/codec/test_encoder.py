import collections
import dataclasses
import datetime
import decimal
import enum
import ipaddress
import json
import pathlib

import ag_ui.core
import ag_ui.encoder
import msgspec
import pydantic
import pytest

pytestmark = pytest.mark.every_backend


def test_a_frame_is_compact_utf8(agui):
    event = agui.TextMessageContentEvent(message_id="m", delta='é"\n', timestamp=1)
    frame = 'data: {"type":"TEXT_MESSAGE_CONTENT","timestamp":1,"messageId":"m","delta":"é\\"\\n"}\n\n'
    assert agui.encode_sse(event) == frame.encode()
    encoder = agui.EventEncoder(accept="*/*")
    assert (encoder.encode(event), encoder.get_content_type()) == (
        frame,
        "text/event-stream",
    )


def test_half_a_surrogate_pair_is_escaped(agui):
    frame = agui.encode_sse(
        agui.TextMessageContentEvent(message_id="m", delta="\ud83d")
    )
    assert frame.endswith(b'"delta":"\\ud83d"}\n\n')


def test_a_payload_may_hold_the_applications_objects(agui):
    @dataclasses.dataclass
    class Trip:
        day: datetime.date
        stops: tuple

    event = agui.CustomEvent(
        name="n", value={1: Trip(datetime.date(2030, 1, 2), ("a",))}
    )
    assert agui.to_wire(event)["value"] == {"1": {"day": "2030-01-02", "stops": ["a"]}}


@pytest.mark.parametrize(
    ("attribute", "value", "path"),
    [
        ("delta", 5, "/delta"),
        ("delta", None, "/delta"),
        ("type", "RAW", "/type"),
        ("timestamp", 2**60, "/timestamp"),
        ("timestamp", True, "/timestamp"),
        ("raw_event", [float("inf")], "/rawEvent/0"),
        ("metadata", {"a": object()}, "/metadata/a"),
    ],
)
def test_an_invalid_event_is_not_written(agui, attribute, value, path):
    event = agui.TextMessageContentEvent(message_id="m", delta="x")
    setattr(event, attribute, value)
    with pytest.raises(agui.EncodeError) as error:
        agui.encode_sse(event)
    assert error.value.path == path


class Colour(enum.Enum):
    RED = 1


class Booking(pydantic.BaseModel):
    guest_name: str = pydantic.Field(serialization_alias="guestName")


class Seat(msgspec.Struct, rename="camel", tag=True, omit_defaults=True):
    held_for: object
    note: str = ""


class Pair(msgspec.Struct, array_like=True, tag=True):
    first: object


@pytest.mark.parametrize(
    "value",
    [
        "é".encode(),
        datetime.datetime(2030, 1, 2, 3, 4, 5, 600, datetime.UTC),
        datetime.datetime.fromisoformat("2030-01-02T03:04+05:30"),
        datetime.time(1, tzinfo=datetime.UTC),
        datetime.timedelta(),
        datetime.timedelta(seconds=-90),
        datetime.timedelta(days=2),
        datetime.timedelta(days=400, seconds=3700, microseconds=50),
        pathlib.Path("/a b"),
        decimal.Decimal("1.50"),
        ipaddress.ip_address("127.0.0.1"),
        collections.deque([{1}]),
        Colour.RED,
        Booking(guest_name="x"),
        pydantic.SecretStr("x"),
    ],
    ids=repr,
)
def test_every_backend_writes_a_value_as_the_official_sdk_does(agui, value):
    event = ag_ui.core.CustomEvent(name="n", value=value)
    official = ag_ui.encoder.EventEncoder().encode(event)
    ours = agui.encode_sse(agui.CustomEvent(name="n", value=value))
    assert json.loads(ours[6:])["value"] == json.loads(official[6:])["value"]


def test_a_struct_is_written_by_the_same_rule(agui):
    operation = agui.RemoveOperation(path="", extra_members={"note": 1})
    assert agui.to_wire(Seat([b"ab", Pair(operation)])) == {
        "type": "Seat",
        "heldFor": ["ab", ["Pair", {"op": "remove", "path": "", "note": 1}]],
    }


@pytest.mark.parametrize(
    "make",
    [
        lambda: {1: 1, "1": 2},
        lambda: {"1": 2, 1: 1},
        lambda: {(1, 2): 3},
        lambda: 10**5000,
        lambda: b"\xff",
        lambda: Seat(float("nan")),
        lambda: Seat,
    ],
)
def test_a_value_that_would_be_lost_is_refused(agui, make):
    with pytest.raises(agui.EncodeError) as error:
        agui.encode_sse(agui.CustomEvent(name="n", value={"a": make()}))
    assert error.value.path.startswith("/value/a")


def test_only_an_event_makes_a_frame(agui):
    wire = {"type": "STEP_STARTED", "stepName": "s"}
    assert agui.encode_sse(wire) == agui.encode_sse(agui.decode_event(wire))
    for other in (
        None,
        "text",
        {"hello": 1},
        {**wire, "new": 1},
        [wire],
        agui.TextPart(text="x"),
        agui.BaseEvent(type=agui.EventType.STEP_STARTED),
    ):
        with pytest.raises(agui.EncodeError):
            agui.encode_sse(other)


def test_what_fits_the_size_limit_passes_both_ways(agui):
    event = agui.RunErrorEvent(message="東" * 50)
    data = agui.encode(event)
    enough = agui.Limits(max_frame_bytes=len(data))
    short = agui.Limits(max_frame_bytes=len(data) - 1)
    frame = agui.encode_sse(event, limits=enough)
    assert list(agui.Consumer(limits=enough).stream([frame])) == [event]
    for encode in agui.encode, agui.encode_sse:
        with pytest.raises(agui.LimitError) as error:
            encode(event, limits=short)
        assert isinstance(error.value, agui.EncodeError)
    for form in data, data.decode(), memoryview(data), json.loads(data):
        assert agui.decode(agui.Event, form, limits=enough) == event
        with pytest.raises(agui.LimitError):
            agui.decode(agui.Event, form, limits=short)
        with pytest.raises(agui.LimitError):
            agui.decode_input(form, limits=short)
        with pytest.raises(agui.LimitError):
            agui.Consumer(limits=short).push(form)

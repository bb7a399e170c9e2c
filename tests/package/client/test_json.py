import json
import random

import jiter
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import call, caller, pieces, run, snapshot, submodule
from tests.package.client.test_client import URL, Script

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=6)
    | st.just('é😀\\"\n'),
    lambda inner: st.lists(inner, max_size=4)
    | st.dictionaries(st.text('ab"😀', max_size=2), inner, max_size=4),
)


def expected(text):
    try:
        return jiter.from_json(
            text.encode(), partial_mode="trailing-strings", allow_inf_nan=False
        )
    except ValueError:
        return None


@pytest.fixture(scope="module")
def reader_class(packages):
    return submodule(packages["dataclasses"], "client._json").PartialJson


def compare(reader, text, size):
    """Values are compared only at the end, so one that changed later is noticed."""
    values = []
    for piece in pieces(text, size):
        reader.feed(piece)
        values.append(reader.value())
    for count, value in enumerate(values, 1):
        start = text[: count * size]
        assert repr(value) == repr(expected(start)), start


@settings(max_examples=300)
@given(VALUES, st.booleans(), st.sampled_from([None, 1]), st.integers(1, 9))
def test_every_start_of_a_value_reads_as_in_jiter(
    reader_class, value, is_ascii, indent, size
):
    text = json.dumps(value, ensure_ascii=is_ascii, indent=indent)
    compare(reader_class(), text, size)


def test_damaged_text_reads_as_in_jiter(reader_class):
    rng = random.Random(0)
    whole = r'{"a": [1, -0.5e+3, true, null, {}], "b": "x\n\ud83d\ude00", "a": [[]]}'
    for _ in range(2000):
        at = rng.randrange(len(whole))
        damage = rng.choice(["", *'{}[]",:\\ \n0e.-tux'])
        text = whole[:at] + damage + whole[at + rng.randrange(2) :]
        compare(reader_class(), text, rng.randint(1, 9))


@pytest.mark.parametrize(
    "text",
    [json.dumps({"file": 'a "line" é\n' * 2000}), "[" * 300, "[" + "1" * 5000 + "]"],
    ids=["long string", "deep", "long number"],
)
def test_large_values_read_as_in_jiter(reader_class, text):
    compare(reader_class(), text, 37)


def test_arguments_are_read_anew_when_they_are_replaced(api):
    restated = call("c", '{"b": "\ud83d', '\ude00"}')
    replaced = snapshot(caller("p", "c", arguments='{"c": "a longer text"}'))
    client = api.Client(
        URL,
        messages=[caller("p", "c", arguments='{"a": 1}')],
        http_client=Script(run(*restated, replaced)).http,
    )
    assert [client.partial_arguments("c") for _ in client.run()] == [
        *[{"a": 1}] * 2,
        {"b": ""},
        *[{"b": "😀"}] * 2,
        *[{"c": "a longer text"}] * 2,
    ]

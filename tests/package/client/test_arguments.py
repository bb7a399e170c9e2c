"""What `partial_arguments` makes of arguments that are still arriving."""

import json

import pytest

from tests.helpers import call, caller, run, snapshot
from tests.package.client.test_client import URL, Script


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", None),
        ("no JSON", None),
        ('{"city": "Os', {"city": "Os"}),
        ('{"a": [1, tr', {"a": [1]}),
        ('{"a": 1, "b', {"a": 1}),
        ('{"a": "b\\u00', {"a": "b"}),
        ('{"a": "b\\ud83d', {"a": "b"}),
        ('{"a": "b\\ud83d\\ude00', {"a": "b😀"}),
        ('{"a": 1} and more', {"a": 1}),
        ("[NaN", None),
        ("[-Infinity]", None),
        ("[1e999]", json.loads("[1e999]")),
        pytest.param("[" * 100, json.loads("[" * 100 + "]" * 100), id="deep"),
        pytest.param("[" * 100_000, None, id="too deep"),
        pytest.param("[" + "1" * 5000 + "]", None, id="long number"),
    ],
)
def test_as_much_is_parsed_as_has_come(api, text, expected):
    client = api.Client(URL, messages=[caller("p", "c", arguments=text)])
    assert client.partial_arguments("c") == expected
    assert client.partial_arguments("unknown") is None


def test_long_arguments_never_lag_and_earlier_values_stay(api):
    deltas = ['{"a": "' + "x" * 40_000, "y", "\ud83d", '\ude00"}']
    client = api.Client(URL, http_client=Script(run(*call("c", *deltas))).http)
    values = [client.partial_arguments("c") for _ in client.run()]
    assert [value["a"][40_000:] for value in values[2:6]] == ["", "y", "y", "y😀"]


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

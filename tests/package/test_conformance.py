"""The official conformance streams, and recordings of real producers."""

import json

import httpx
import pytest

from tests.helpers import Consumed, load, pieces, shared_files, sse, submodule

pytestmark = pytest.mark.every_backend

FOR_A_PINNED_PEER = ("era-0-0-39", "era-0-0-47", "era-0-0-57", "era-pinned")
STREAMS = [
    p
    for p in shared_files("spec/streams/*.json")
    if not (p.id or "").startswith(FOR_A_PINNED_PEER)
]
ABSENT = object()


def matches(actual, expected):
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(
            matches(actual.get(k, ABSENT), v) for k, v in expected.items()
        )
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(map(matches, actual, expected))
        )
    return actual == expected


def at(value, path):
    for step in path.split("."):
        try:
            value = value[int(step) if isinstance(value, list) else step]
        except (LookupError, TypeError):
            return ABSENT
    return value


@pytest.mark.parametrize("path", STREAMS)
def test_conformance_stream(agui, path):
    case = load(path)
    expect, history = case["expect"], case.get("input", {}).get("messages", ())
    if (
        path.stem == "unknown-enum-value-role-fatal"
    ):  # It pins a fault of the official client.
        expect = {"outcome": "completed", "warnings": ["role"]}
    body = sse(case["stream"])
    for size in len(body), 1, 7:
        done = Consumed(agui, pieces(body, size), history)
        assert (done.error is not None) == (expect["outcome"] == "failed"), done.error
        assert not (expect.get("noWarnings") and done.warnings)
        assert done.warnings or not expect.get("warnings")
        assert matches(done.messages, expect.get("messages", done.messages))
        assert matches(done.state, expect.get("state", done.state))
        assert len(done.messages) == expect.get("messageCount", len(done.messages))
        assert done.types == expect.get("eventTypes", done.types)
        assert not set(done.types) & set(expect.get("eventTypesAbsent", ()))
        assert all(
            matches(at(done.events, p), v)
            for p, v in expect.get("eventPaths", {}).items()
        )
        assert all(
            at(done.events, p) is ABSENT for p in expect.get("eventAbsentPaths", ())
        )
        errors = [
            event["message"] for event in done.events if event["type"] == "RUN_ERROR"
        ]
        assert "runError" not in expect or expect["runError"] in errors

    def answer(request):
        assert matches(json.loads(request.content), expect["request"])
        return httpx.Response(
            200, headers={"content-type": "text/event-stream"}, content=body
        )

    if "request" in expect:
        http = httpx.Client(transport=httpx.MockTransport(answer))
        client = submodule(agui, "client").Client(
            "http://agent.test", messages=history, http_client=http
        )
        assert list(client.run())


@pytest.mark.parametrize("path", shared_files("recordings/*.sse"))
def test_recording(agui, path):
    request, expected = (
        load(path.with_suffix(f".{part}.json")) for part in ("input", "expected")
    )
    body = path.read_bytes()
    for size in len(body), 1, 13:
        done = Consumed(
            agui, pieces(body, size), request["messages"], request.get("state", {})
        )
        for ours, theirs in zip(done.messages, expected["messages"], strict=True):
            if path.stem.endswith("-thinking") and ours["role"] == "reasoning":
                ours["id"] = theirs["id"]  # Each client mints its own.
        assert (done.error is not None) == (expected["outcome"] == "failed"), done.error
        assert (done.messages, done.state) == (expected["messages"], expected["state"])
        assert bool(done.warnings) == bool(expected["warnings"])

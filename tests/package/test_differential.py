"""Random streams end as they do in the official TypeScript client."""

import json
import random
import subprocess

import pytest

from tests.helpers import REFERENCE, consume, needs_reference, sse
from tests.random_streams import random_case

CASES = 3000


def reopens_a_call(events):
    """Find the one departure that damage can bring about: see docs/specification.md."""
    opened = set()
    for event in events:
        if event["type"] == "RUN_STARTED":
            opened.clear()
        elif event["type"] == "TOOL_CALL_START":
            if event["toolCallId"] in opened:
                return True
            opened.add(event["toolCallId"])
    return False


@pytest.fixture(scope="module")
def expectations():
    cases = [
        random_case(random.Random(seed), legal=seed % 3 > 0) for seed in range(CASES)
    ]
    lines = (
        json.dumps(
            {"sse": sse(c.events).decode(), "messages": c.messages, "state": c.state}
        )
        for c in cases
    )
    command = ["node", REFERENCE / "consume.js"]
    output = subprocess.run(
        command, input="\n".join(lines).encode(), stdout=subprocess.PIPE, check=True
    )
    return list(zip(cases, map(json.loads, output.stdout.splitlines()), strict=True))


@needs_reference
def test_same_verdict_messages_and_state(agui, expectations):
    accepted, rejected, types = 0, 0, set()
    for seed, (case, theirs) in enumerate(expectations):
        ours = consume(agui, case.events, case.messages, case.state)
        if reopens_a_call(ours.events):
            continue
        is_rejected = ours.error is not None and not isinstance(
            ours.error, agui.TruncatedStreamError
        )
        assert is_rejected == (theirs["error"] is not None), (
            seed,
            ours.error,
            theirs["error"],
        )
        assert ours.messages == theirs["messages"], seed
        assert ours.state == theirs["state"], seed
        rejected += is_rejected
        if not is_rejected:
            accepted += 1
            types.update(event["type"] for event in case.events)
    assert accepted > CASES / 3 and rejected > CASES / 6
    assert types >= set(agui.EventType)

"""What our errors and warnings say about a drop-in's objects."""

import re

import pytest

from tests.helpers import ROOT, START, event


def test_an_error_and_a_warning(agui):
    warnings = []
    consumer = agui.Consumer(on_warning=warnings.append)
    consumer.push(START)
    consumer.push(event("STATE_DELTA", delta=[{"op": "remove", "path": "/a"}]))
    assert warnings[0].message.startswith("STATE_DELTA")
    with pytest.raises(agui.SequenceError) as refusal:
        consumer.push(event("TEXT_MESSAGE_END", messageId="m"))
    assert refusal.value.message.startswith("TEXT_MESSAGE_END")


def test_no_message_prints_the_enum():
    for path in (ROOT / "templates").rglob("*.py"):
        assert not re.search(r"\{\w+\.type\}", path.read_text("utf-8")), path


def test_a_subclasss_value_that_is_not_json(agui):
    class Mine(agui.StepStartedEvent):
        lock: object

    with pytest.raises(agui.EncodeError, match=r"Mine .* got a Python object"):
        agui.encode(Mine(step_name="s", lock=object()))

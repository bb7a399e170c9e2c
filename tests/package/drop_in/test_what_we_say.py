"""What our errors and warnings say about a drop-in's objects."""

import pytest


def test_a_subclasss_value_that_is_not_json(agui):
    class Mine(agui.StepStartedEvent):
        lock: object

    with pytest.raises(agui.EncodeError, match=r"Mine .* got a Python object"):
        agui.encode(Mine(step_name="s", lock=object()))

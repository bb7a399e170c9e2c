"""Whatever a thread has taken comes back from its checkpoint."""

import json

import pytest

from tests.package.runs.chats import chatting

pytestmark = pytest.mark.anyio

LONG = "x" * 3000
MOST_LEVELS = 20


def nested(value, levels):
    return [nested(value, levels - 1)] if levels else value


@pytest.fixture
async def chat(agui, runs, tmp_path):
    store = runs.SQLiteStore(tmp_path / "runs.sqlite")
    limits = agui.Limits(max_depth=MOST_LEVELS)
    async with chatting(agui, store, limits=limits) as chat:
        yield chat


@pytest.mark.parametrize(
    "state",
    [
        {key: LONG for key in ("__proto__", "", "-", "0", "a/b", "~1", "\ud83d")},
        {"constructor": {"prototype": LONG}, "none": None},
        [1, LONG],
        LONG,
        {"deep": nested(LONG, MOST_LEVELS - 3)},
    ],
    ids=["keys", "prototype", "array", "string", "deepest"],
)
async def test_a_state_with_long_values(chat, state):
    chat.state = state
    assert [await chat.turn("hi"), await chat.turn("hi")] == ["succeeded"] * 2
    assert json.dumps((await chat.stored())[1]) == json.dumps(state)

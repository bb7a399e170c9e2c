"""Input of very many tiny values is refused before it is parsed."""

import json
import random
import tracemalloc

import pytest

from tests.helpers import message, submodule

MEGABYTE = 10**6


def request(**members):
    return {"threadId": "t", "runId": "r", "messages": [], **members}


@pytest.mark.parametrize("item", [b"[]", b'{"a":0}', b"1.5", b'"]"'])
def test_it_is_refused_in_little_memory(agui, item):
    items = (item + b",") * (40 * MEGABYTE // (len(item) + 1))
    body = b'{"threadId":"t","runId":"r","messages":[],"state":[%b0]}' % items
    tracemalloc.start()
    try:
        with pytest.raises(agui.LimitError, match="members"):
            agui.decode_input(body)
        assert tracemalloc.get_traced_memory()[1] < 20 * MEGABYTE
    finally:
        tracemalloc.stop()


def test_brackets_in_a_string_are_text(agui):
    prompt = message("q", content='\\"' + "[," * 3 * MEGABYTE)
    decoded = agui.decode_input(json.dumps(request(messages=[prompt])))
    assert decoded.messages[0].content == prompt["content"]


def test_a_higher_limit_allows_more(agui):
    body = b'{"threadId":"t","runId":"r","messages":[],"state":[%b0]}'
    body %= b"0," * 9 * MEGABYTE
    with pytest.raises(agui.LimitError):
        agui.decode_input(body)
    assert agui.decode_input(body, limits=agui.Limits(max_state_bytes=2**28)).state


def test_a_block_may_end_anywhere(agui, monkeypatch):
    module, chance = submodule(agui, "_json"), random.Random(1)
    for size in range(1, 9):
        monkeypatch.setattr(module, "_BLOCK_BYTES", size)
        texts = ["".join(chance.choices('\\"[,{a', k=n % 7)) for n in range(200)]
        text = json.dumps([[one] for one in texts]).encode()
        assert module.overhead_of(text, member_bytes=1) == 64 * 201 + 199
        assert module.nests_deeper(text, 1) and not module.nests_deeper(text, 2)


def test_each_fault_that_is_told_is_a_real_one(agui):
    """Retired shapes are translated for as far as decoding reads."""
    retired = message("a", "assistant", None)
    with pytest.raises(agui.DecodeError) as error:
        agui.decode_input(request(messages=[{}, retired] * 200))
    paths = [fault.path for fault in (error.value, *error.value.others)]
    assert paths == [f"/messages/{2 * n}/role" for n in range(100)]

"""What `redact` passes over unread has no match in it."""

import json
import random
import re

import pytest

from tests.helpers import submodule
from tests.package.server.test_middleware import PATTERNS

SPANNING = [r'"a": ?\d+', r'b":', r"a\W+b", r"\d{2}", r'(?<=a":)\S+', r'",', r"^1$"]
PIECES = ["a", "a", "b", "c", " ", "é", "\n", '"', "\\", "1", "🙂"]


def random_value(rng, depth=2):
    def word():
        return "".join(rng.choices(PIECES, k=rng.randrange(5)))

    if not depth or rng.random() < 0.2:
        return rng.choice([word(), word(), 1, 12, 1.5, None, True])
    if rng.random() < 0.3:
        return [random_value(rng, depth - 1) for _ in range(2)]
    return {word(): random_value(rng, depth - 1) for _ in range(2)}


@pytest.mark.parametrize("pattern", [*PATTERNS, *SPANNING], ids=str)
def test_the_result_is_that_of_trying_every_place(agui, monkeypatch, pattern):
    masks = submodule(agui, "server.middleware._masks")
    values = submodule(agui, "server.middleware._values")

    def fed(rule, pieces):
        mask = masks.JsonMask(rule)
        return "".join(map(mask.feed, pieces)) + mask.flush()

    def results(whole):
        rule, rng = masks.Rule(re.compile(pattern), "#"), random.Random(0)
        for _ in range(60):
            value = random_value(rng)
            text = json.dumps(value, ensure_ascii=rng.random() < 0.5)
            text = text[: rng.choice([None, None, -2])] + rng.choice(["", "", "\\x"])
            cut = rng.randrange(len(text) + 1)
            yield fed(rule, [text[:cut], text[cut:]])
            yield whole(rule, text)
            yield values.masked_payload(rule, value)

    quick = list(results(lambda rule, text: masks.JsonMask(rule).apply(text)))
    monkeypatch.setattr(masks.Rule, "next_start", lambda _, text, place, whole: place)
    monkeypatch.setattr(masks.JsonMask, "_clean_end", lambda _, text, place: place)
    assert quick == list(results(lambda rule, text: fed(rule, [text])))

"""A feature whose library is missing names the extra that brings it."""

import sys

import pytest

from tests.helpers import submodule


@pytest.mark.parametrize("module", ["redis.asyncio", "fastapi"])
def test_an_optional_library_of_runs(agui, monkeypatch, module):
    runs = submodule(agui, "runs")
    app = runs.runs_app({"a": lambda request: None}, owner=lambda _: "o")
    monkeypatch.setitem(sys.modules, module, None)
    extra = module.partition(".")[0]
    with pytest.raises(ImportError, match=rf"\[{extra}\].*pip install {extra}"):
        app.api_router() if extra == "fastapi" else runs.RedisStore("redis://localhost")

import asyncio
import re
import shutil
import sys

import pytest

from tests.building import once
from tests.helpers import needs_node, python, submodule


def test_each_type_has_a_handler_that_defaults_to_unhandled(agui):
    seen = []

    class Handlers(agui.Dispatcher):
        def on_unhandled(self, event):
            seen.append(event)

    for kind in agui.EventType:
        getattr(Handlers(), f"on_{kind.lower()}")(kind)
    assert seen == list(agui.EventType)


def test_dispatch_calls_the_handler_of_the_type(agui):
    seen = []

    class Handlers(agui.Dispatcher):
        def on_raw(self, event):
            seen.append(event.event)

    class AsyncHandlers(agui.AsyncDispatcher):
        async def on_raw(self, event):
            seen.append(-event.event)

        async def on_unhandled(self, event):
            seen.append(event.type)

    for event in agui.RawEvent(event=1), agui.RunErrorEvent(message=""):
        Handlers().dispatch(event)
        asyncio.run(AsyncHandlers().dispatch(event))
    assert seen == [1, -1, "RUN_ERROR"]


def test_a_handler_has_its_events_description(agui):
    for dispatcher in agui.Dispatcher, agui.AsyncDispatcher:
        assert dispatcher.on_raw.__doc__.split() == agui.RawEvent.__doc__.split()


@pytest.fixture(scope="module")
def contract(common_folder):
    """A configuration that requires handlers, and has one payload."""

    def make(folder):
        (folder / "note.json").write_text('{"type": "string"}')
        (folder / "pyproject.toml").write_text(
            '[tool.agui-codegen]\nbackend = "dataclasses"\nonly = ["dispatcher"]\n'
            'require-handlers = true\npayloads.custom.note = "note.json"\n'
        )

    return once(common_folder, "required_handlers", make) / "pyproject.toml"


def test_a_dispatcher_that_lacks_a_required_handler_is_refused(built, contract):
    agui = built(config=contract)
    payloads = submodule(agui, "payloads")
    plain = {f"on_{kind.lower()}" for kind in agui.EventType}
    for base in agui.Dispatcher, agui.AsyncDispatcher:
        assert base.__abstractmethods__ == plain
    for base in payloads.PayloadDispatcher, payloads.AsyncPayloadDispatcher:
        assert base.__abstractmethods__ == {*plain, "on_custom_note"}

    ignored = dict.fromkeys(plain, lambda self, event: None)
    Partial = type("Partial", (payloads.PayloadDispatcher,), ignored)
    with pytest.raises(TypeError, match=r"Partial.*on_custom_note"):
        Partial(None)
    seen = []

    class Whole(Partial):
        def on_custom_note(self, value, event):
            seen.append(value)

    Whole(None).dispatch(payloads.make_custom_note("hello"))
    assert seen == ["hello"]


@pytest.mark.parametrize(
    "checker",
    [
        ["mypy", "--strict"],
        pytest.param(["pyright", "--pythonpath", sys.executable], marks=needs_node),
    ],
)
def test_type_checkers_name_what_a_dispatcher_lacks(built, contract, tmp_path, checker):
    agui = built(config=contract)
    shutil.copytree(agui.__path__[0], tmp_path / "agui")
    handlers = "".join(
        f"    def on_{kind.lower()}(self, event: agui.Event) -> None: pass\n"
        for kind in agui.EventType
        if kind != "RAW"
    )
    (tmp_path / "app.py").write_text(
        "from typing import final\nimport agui\nfrom agui import payloads\n"
        f"class Made(agui.Dispatcher):\n{handlers}Made()\n"
        f"@final\nclass NeverMade(payloads.PayloadDispatcher):\n{handlers}"
        "    def on_raw(self, event: agui.Event) -> None: pass\n"
    )
    said = python("-m", *checker, "app.py", cwd=tmp_path).stdout
    assert re.search(r'(?s)"Made".*on_raw', said)
    assert re.search(r"(?s)NeverMade.*on_custom_note", said)
    assert "2 errors" in said


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("on_run_end", "did you mean on_run_finished?"),
        ("on_run_start", "did you mean on_run_started?"),
        ("on_step_end", "did you mean on_step_finished?"),
        ("on_subagent_end", "did you mean on_subagent_finished?"),
        ("on_text_message_stop", "did you mean on_text_message_end?"),
        ("on_text_message_delta", "did you mean on_text_message_content?"),
        ("on_tool_call_delta", "did you mean on_tool_call_args?"),
        ("on_tool_call_finished", "did you mean on_tool_call_end?"),
        ("on_run_result", "handles no event"),
        ("on_activity_end", "handles no event"),
    ],
)
def test_a_suggested_handler_is_for_the_same_stage(agui, name, ending):
    with pytest.warns(UserWarning, match=f"{re.escape(ending)}$"):
        type("Handlers", (agui.Dispatcher,), {name: lambda self, event: None})

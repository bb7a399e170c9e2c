"""What a release pickled opens, or is converted. Today's pickles go on where they were."""

import json
import pickle

import pytest

from tests.helpers import FINISH, ROOT, START, event, python
from tests.released import RELEASES, run_program

pytestmark = pytest.mark.every_backend

CONVERTER = ROOT / "tools/convert_pickled_reducer.py"
each_protocol = pytest.mark.parametrize("protocol", [2, 5])


@pytest.mark.parametrize("release", RELEASES)
@each_protocol
def test_events_messages_and_payloads_open(
    releases, release, backend, tmp_path, protocol
):
    old, new = releases / release / backend, releases / "current" / backend
    saved = json.loads(run_program(old, "storing", "values", tmp_path / "p", protocol))
    assert len(saved) > 40
    assert json.loads(run_program(new, "storing", "open", tmp_path / "p")) == saved


@pytest.mark.parametrize("release", RELEASES)
@each_protocol
def test_reducers_are_converted(releases, release, backend, agui, tmp_path, protocol):
    old, path = releases / release / backend, tmp_path / "p"
    saved = json.loads(run_program(old, "storing", "reducers", path, protocol))
    done = python(CONVERTER, path, cwd=releases / "current" / backend)
    assert done.returncode == 0, done.stderr
    assert len(saved) > 30
    for events, expected in zip(json.loads(done.stdout), saved, strict=True):
        reducer = agui.Reducer()
        for one in events:
            reducer.apply(agui.decode_event(one))
        assert agui.to_wire(reducer.snapshot_events()) == events == expected


@pytest.mark.parametrize("content", [b"", b"{}", pickle.dumps([1])])
def test_the_converter_refuses_other_files(tmp_path, content):
    (tmp_path / "p").write_bytes(content)
    done = python(CONVERTER, "p", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("cannot convert p: ")


def test_a_pickle_taken_inside_a_run_goes_on(agui):
    reducer, verifier = agui.Reducer(), agui.Verifier()

    def take(*events):
        for one in map(agui.decode_event, events):
            verifier.check(one)
            reducer.apply(one)

    take(START, event("TEXT_MESSAGE_CHUNK", messageId="m", delta="Hel"))
    reducer, verifier = pickle.loads(pickle.dumps((reducer, verifier)))
    take(
        event("TEXT_MESSAGE_CHUNK", delta="lo"),
        event("TOOL_CALL_CHUNK", toolCallId="c", toolCallName="tool", delta="{}"),
        FINISH,
    )
    verifier.close()
    assert reducer.messages[0].content == "Hello"
    assert reducer.run.pending_tool_call_ids == ["c"]

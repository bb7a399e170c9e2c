"""What was pickled, today or by the first release, goes on where it stopped."""

import json
import pickle

import pytest

from tests.helpers import FINISH, START, event, python
from tests.released import run_program

pytestmark = pytest.mark.every_backend


@pytest.mark.parametrize(("action", "protocol"), [("open", 2), ("reopen", 5)])
def test_released_pickles_open_whole(releases, backend, tmp_path, action, protocol):
    old, new = releases / "released" / backend, releases / "current" / backend
    saved = json.loads(run_program(old, "storing", "save", tmp_path / "p", protocol))
    opened = json.loads(run_program(new, "storing", action, tmp_path / "p"))
    assert len(saved) > 100
    assert opened == saved


def test_a_released_verifier_in_mid_run_is_refused(releases, tmp_path):
    path = tmp_path / "p"
    save = f"""
import agui, pickle
verifier = agui.Verifier()
verifier.check(agui.decode_event({START}))
open({str(path)!r}, "wb").write(pickle.dumps(verifier))
"""
    python("-c", save, cwd=releases / "released/dataclasses").check_returncode()
    # Here it is pickle that first imports the package.
    load = f"import pickle; pickle.load(open({str(path)!r}, 'rb'))"
    done = python("-c", load, cwd=releases / "current/dataclasses")
    assert "ValueError: this Verifier was pickled in the middle of a run" in done.stderr


def test_the_former_names_import_no_feature(releases):
    check = "import agui, sys; print('agui.client' in sys.modules)"
    assert python("-c", check, cwd=releases / "current/dataclasses").stdout == "False\n"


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

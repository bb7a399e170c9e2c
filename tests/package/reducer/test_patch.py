import copy

import pytest

from tests.helpers import SHARED, consume, event, load, needs_shared, patch, run

STATE = {"list": [1, 2], "a/b": {"~": 1}, "flag": True}


def patched(agui, state, operations):
    return consume(agui, run(event("STATE_DELTA", delta=operations)), (), state)


@needs_shared
def test_public_suite(agui):
    cases = [
        c
        for name in ("tests", "spec_tests")
        for c in load(SHARED / f"json-patch/{name}.json")
    ]
    cases = [case for case in cases if not case.get("disabled")]
    assert len(cases) > 100
    for case in cases:
        done = patched(agui, case["doc"], case["patch"])
        assert bool(done.error or done.warnings) == ("error" in case), case
        assert done.state == case.get("expected", case["doc"]), case


@pytest.mark.every_backend
def test_every_operation(agui):
    operations = [
        {"op": "add", "path": "/list/-", "value": 3},
        {"op": "add", "path": "/list/0", "value": 0},
        {"op": "remove", "path": "/list/1"},
        {"op": "replace", "path": "/a~1b/~0", "value": None},
        {"op": "copy", "from": "/list", "path": "/copy"},
        {"op": "move", "from": "/flag", "path": "/list/1"},
        {"op": "test", "path": "/copy", "value": [0, 2.0, 3]},
    ]
    expected = {"list": [0, True, 2, 3], "a/b": {"~": None}, "copy": [0, 2, 3]}
    assert patched(agui, STATE, operations).state == expected
    failing = patched(agui, STATE, [*operations, {"op": "remove", "path": "/none"}])
    assert (failing.state, failing.warnings[0].path) == (STATE, "/delta/7")


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "test", "path": "/flag", "value": 1},
        {"op": "replace", "path": "/list/-", "value": 1},
        {"op": "replace", "path": "/list/01", "value": 1},
        {"op": "replace", "path": "/list/\u0661", "value": 1},
        {"op": "add", "path": "/list/3", "value": 1},
        {"op": "add", "path": "/list/" + "9" * 5000, "value": 1},
        {"op": "add", "path": "/none/a", "value": 1},
        {"op": "add", "path": "/flag/a", "value": 1},
        {"op": "move", "from": "/list", "path": "/list/0"},
    ],
    ids=lambda operation: operation["op"],
)
def test_a_patch_that_does_not_fit_changes_nothing(agui, operation):
    done = patched(agui, copy.deepcopy(STATE), [operation])
    assert (done.state, done.codes, done.error) == (STATE, ["patch-failed"], None)


def test_drift_lasts_until_a_snapshot(agui):
    reducer = agui.Reducer(on_warning=lambda warning: None)
    drifted = []
    for wire in (
        patch("remove", "/a"),
        patch("add", "/a", value=1),
        event("STATE_SNAPSHOT", snapshot=None),
    ):
        reducer.apply(agui.decode_event(wire))
        drifted.append(reducer.state_drifted)
    assert (drifted, reducer.state) == ([True, True, False], None)


def test_patches_cannot_grow_the_state_without_bound(agui):
    limits = agui.Limits(max_depth=10, max_copied_values=1000)
    doubling = [{"op": "copy", "from": "", "path": f"/{n}"} for n in range(64)]
    flat = consume(
        agui,
        run(event("STATE_DELTA", delta=doubling)),
        limits=agui.Limits(max_copied_values=1000),
    )
    assert isinstance(flat.error, agui.LimitError) and flat.state == {}
    deepening = [patch("add", "/a" * depth, value={}) for depth in range(1, 20)]
    assert isinstance(
        consume(agui, run(*deepening), limits=limits).error, agui.LimitError
    )

"""Typed answers to interrupts, from the question to `validate`."""

import json
import sys

import pytest
from jsonschema import Draft202012Validator

from agui_codegen import CodegenError
from agui_codegen._schema.protocol import schema_path
from tests.building import package_files
from tests.helpers import event, quick_cli, save, sse
from tests.package.payloads.applications import application, writer

CONFIG = """
[tool.agui-codegen.payloads]
answers.seat = "APP.models:Seat"
answers."meal.choice" = "meal.json"
"""
MODELS = """
from dataclasses import dataclass

@dataclass
class Seat:
    row: int
"""
MEAL = {
    "type": "object",
    "properties": {"dish": {"$ref": "#/$defs/Answer"}},
    "required": ["dish"],
    "$defs": {"Answer": {"enum": ["fish", "soup"]}},
}


@pytest.fixture(scope="module", params=["pydantic", "msgspec"])
def app(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    (folder / "meal.json").write_text(json.dumps(MEAL))
    return application(folder, CONFIG, MODELS, request.param)


def answer(payload, status="resolved"):
    return {"interruptId": "i", "status": status, "payload": payload}


@pytest.mark.parametrize(
    ("reason", "good", "bad"),
    [("seat", {"row": 1}, {"row": "a"}), ("meal.choice", {"dish": "fish"}, {})],
)
def test_a_question_carries_the_schema_that_judges_its_answer(app, reason, good, bad):
    writer(app).ask(reason).response_schema.clear()
    accepts = Draft202012Validator(writer(app).ask(reason).response_schema).is_valid
    assert (accepts(good), accepts(bad)) == (True, False)
    app.agui._wire.checks.check_answer(reason, good)
    for wrong in bad, None:
        with pytest.raises(app.agui.EncodeError):
            app.agui._wire.checks.check_answer(reason, wrong)


def test_an_answers_class_may_be_called_answer(tmp_path):
    schema = {"$defs": {"Answer": {"type": "object", "properties": {"dish": {}}}}}
    (tmp_path / "meal.json").write_text(json.dumps(schema))
    config = '[tool.agui-codegen.payloads]\nanswers.meal = "meal.json#/$defs/Answer"'
    payloads = application(tmp_path, config, "", "pydantic").agui.payloads
    entry = payloads.make_answer_meal("i", payloads.Answer(dish="soup"))
    assert entry.payload == {"dish": "soup"}


def test_other_questions_are_left_alone(app):
    assert writer(app).ask("other").response_schema is None
    assert writer(app).ask("seat", response_schema={}).response_schema == {}


def test_a_client_makes_what_the_agent_reads(app):
    payloads, seat = app.agui.payloads, app.models.Seat(row=3)
    question = writer(app).ask("seat", interrupt_id="i")
    entry = payloads.make_answer_seat(question, seat)
    assert app.agui.to_wire(entry) == answer({"row": 3})
    assert entry == payloads.make_answer_seat("i", seat)
    assert payloads.read_answer_seat(entry) == seat
    answers = writer(app, resume=[answer({"row": 3})]).answers()
    assert payloads.read_answer_seat(answers["i"]) == seat
    meal = payloads.MealChoiceAnswer(dish="soup")
    made = payloads.make_answer_meal_choice("i", meal)
    assert payloads.read_answer_meal_choice(made) == meal
    with pytest.raises(app.agui.EncodeError, match=r'reason "meal\.choice"'):
        payloads.make_answer_meal_choice(question, meal)


def test_a_cancelled_interrupt_has_no_answer(app):
    wire = answer({"row": 3}, "cancelled")
    for entry in (
        app.agui.ResumeEntry(interrupt_id="i", status="cancelled"),
        writer(app, resume=[wire]).answers()["i"],
    ):
        with pytest.raises(app.agui.DecodeError, match="cancelled"):
            app.agui.payloads.read_answer_seat(entry)


@pytest.mark.parametrize("app", ["pydantic"], indirect=True)
def test_bundle_and_validate_know_answers(app):
    flags = "--python", sys.executable
    definitions = json.loads(quick_cli("bundle", *flags, cwd=app.project).stdout)[
        "$defs"
    ]
    assert definitions["Payloads"]["properties"]["answers"]["properties"] == {
        "meal.choice": {"$ref": "#/$defs/MealChoiceAnswer"},
        "seat": {"$ref": "#/$defs/Seat"},
    }
    ids = {"threadId": "t", "runId": "r"}
    outcome = {"type": "interrupt", "interrupts": [{"id": "i", "reason": "seat"}]}
    in_events, in_comments = b"", b""
    for number, entry in enumerate(
        [None, answer({"row": 1}), answer({}, "cancelled"), answer({"row": "a"})]
    ):
        ids["runId"] = f"r{number}"
        request = {**ids, "messages": [], "resume": [entry] if entry else []}
        start = event("RUN_STARTED", **ids)
        finish = event("RUN_FINISHED", **ids, outcome=outcome)
        in_events += sse([start | {"input": request}, finish])
        in_comments += f": agui-codegen request {json.dumps(request)}\n\n".encode()
        in_comments += sse([start, finish])
    for name, recording in ("a.sse", in_events), ("b.sse", in_comments):
        (app.project / name).write_bytes(recording)
        done = quick_cli("validate", name, *flags, cwd=app.project)
        assert (done.returncode, done.stdout.count("answer seat /row")) == (1, 1)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("ResumeEntry", "Reply", "relies on ResumeEntry"),
        ('"interruptId"', '"questionId"', "ResumeEntry.interruptId, which is gone"),
    ],
)
def test_a_fork_that_cannot_carry_answers_is_refused(tmp_path, old, new, words):
    official = schema_path("1.0").read_text("utf-8")
    fork = save(tmp_path / "fork.json", json.loads(official.replace(old, new)))
    config = tmp_path / "pyproject.toml"
    config.write_text('[tool.agui-codegen.payloads]\nanswers.seat = "app:Seat"')
    with pytest.raises(CodegenError, match=f"{words}.*remove the payloads' answers"):
        package_files(fork, config=config, only=["codec"])

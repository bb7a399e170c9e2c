"""The bundle is true of an application's own types, in JSON Schema and in TypeScript.

What the package sends, the bundle accepts. What a reader refuses for its shape, the
bundle refuses. What was read can be written back.
"""

import json
import random
import re
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest
from jsonschema import Draft202012Validator

from tests import documents
from tests.helpers import REFERENCE, ROOT, event, needs_reference, quick_cli, sse
from tests.package.payloads import documented_types
from tests.package.payloads.applications import application, writer

MODELS = {"pydantic": documented_types.PYDANTIC, "msgspec": documented_types.MSGSPEC}
TEXTS = [
    *("a", "abc", " abc ", "a,b", "3", "1.5", "true", "YWJj", "1+2j", "1MB", "good"),
    *("2030-01-02", "2030-01-02T03:04:05Z", "03:04:05", "PT1S", "10.0.0.1"),
    *("https://example.com", "12345678-1234-4234-8234-123456789abc"),
]
FORMATS = {"date": "2030-01-02", "date-time": "2030-01-02T03:04:05.000Z"}
KEYS = "1", "2", "good", "a", "Z", "start_city", "first_name"
# A refusal for a type, a tag or a missing field, in each library's words.
FOR_SHAPE = re.compile(
    r"should be (a valid (integer|number|string|boolean|list|array|tuple|dict|bytes)"
    r"|an object|'|\d)|Field required|required argument|tag"
    r"|Expected `[^`]*`, got|missing required|Invalid (enum )?value|of (at \w+ )?length"
)


def config_for(names):
    lines = (f'activities.{name} = "APP.models:Has_{name}"' for name in names)
    return "\n".join(["[tool.agui-codegen.payloads]", *lines])


def names_in(models):
    module = {"__name__": __name__}
    exec(models, module)  # noqa: S102
    return [*module["TRUE"]], [*module["REFUSED"]]


@pytest.fixture(scope="module", params=MODELS)
def app(request, tmp_path_factory):
    models = MODELS[request.param]
    config = config_for(names_in(models)[0])
    app = application(tmp_path_factory.mktemp("true"), config, models, request.param)
    done = quick_cli("bundle", "--python", sys.executable, cwd=app.project)
    assert done.returncode == 0, done.stderr
    (app.project / "contract.json").write_text(done.stdout)
    app.bundle = json.loads(done.stdout)
    return app


def entry_of(app, name):
    table = app.bundle["$defs"]["Payloads"]["properties"]
    return table["activities"]["properties"][name]


def varied(rng, data):
    """Try other texts and keys: the formats of special types, and lax spellings."""
    if isinstance(data, dict):
        return {
            rng.choice(KEYS) if key == "more" or rng.random() < 0.05 else key: varied(
                rng, value
            )
            for key, value in data.items()
        }
    if isinstance(data, list):
        return [varied(rng, item) for item in data]
    if isinstance(data, float) and data.is_integer():
        return int(data)  # JSON Schema and JavaScript do not tell them apart.
    is_filler = data in ("", "a", "abc", "/a", "\ud83d")
    return rng.choice(TEXTS) if is_filler or rng.random() < 0.1 else data


def samples(app, name, count):
    rng, text = random.Random(name), json.dumps(app.bundle)
    for form, example in FORMATS.items():
        text = text.replace(f'"format": "{form}"', f'"const": "{example}"')
    bundle = json.loads(text)
    for attempt in range(count):
        data = documents.instance(rng, entry_of(app, name), bundle)
        if attempt % 3 == 2:
            data["value"] = documents.mutated(rng, data["value"])
        yield varied(rng, data)


def broken_rules(app, name):
    """Yield each sample for which a rule fails."""
    agui, counts = app.agui, SimpleNamespace(read=0, refused=0)
    schema = entry_of(app, name) | {"$defs": app.bundle["$defs"]}
    accepts = Draft202012Validator(schema).is_valid
    read = getattr(agui.payloads, f"read_activity_{name}")
    make = getattr(agui.payloads, f"make_activity_{name}")
    for data in samples(app, name, 120):
        shown = agui.ActivitySnapshotEvent(
            message_id="m", activity_type=name, content=data
        )
        with suppress(agui.EncodeError):
            if not accepts(writer(app).activity(name, data).content):
                yield "plain data is sent", data
        with suppress(agui.EncodeError):
            if not accepts(writer(app).track(shown).content):
                yield "a hand-written event is sent", data
        try:
            value = read(shown)
        except agui.DecodeError as error:
            counts.refused += 1
            if FOR_SHAPE.search(error.message) and accepts(data):
                yield error.message, data
            continue
        counts.read += 1
        made = make("m", value)
        if not accepts(made.content):
            yield "a typed value is sent", made.content
        if read(made) != value and make("m", read(made)) != made:
            yield "it is not read back", made.content
        if accepts(data):
            writer(app).activity(name, data)
        run, client = writer(app), agui.Reducer()
        client.apply(run.track(shown, check=False))
        client.apply(run.activity(name, value, message_id="m"))
        if not accepts(client.messages[0].content):
            yield "it is written back", data
    if not (counts.read and counts.refused):
        yield "the samples prove nothing", counts


def test_the_three_rules_hold(app):
    broken = {name: next(broken_rules(app, name), None) for name in app.models.TRUE}
    report = "\n".join(f"{name}: {how}" for name, how in broken.items() if how)
    assert not report, report


def test_validate_accepts_what_is_sent(app):
    ids = {"threadId": "t", "runId": "r"}
    events = [event("RUN_STARTED", **ids)]
    for name in app.models.TRUE:
        payload = app.agui.payloads._table.PAYLOADS["activity", name]
        for data in samples(app, name, 30):
            with suppress(app.agui.DecodeError):
                made = writer(app).activity(name, payload.read(data))
                events.append(app.agui.to_wire(made))
    (app.project / "run.sse").write_bytes(sse([*events, event("RUN_FINISHED", **ids)]))
    done = quick_cli("validate", "run.sse", "--python", sys.executable, cwd=app.project)
    assert done.returncode == 0, done.stdout + done.stderr


def test_other_types_are_refused_by_name(app, tmp_path):
    config = (app.project / "pyproject.toml").read_text().partition("\n[tool")[0]
    refused = config_for(app.models.REFUSED).replace("APP", "refused")
    (tmp_path / "pyproject.toml").write_text(f"{config}\n{refused}")
    (tmp_path / "refused").mkdir()
    models = (app.project / app.__name__ / "models.py").read_text()
    (tmp_path / "refused/models.py").write_text(models)
    done = quick_cli("bundle", "--python", sys.executable, cwd=tmp_path)
    for name, (_, words) in app.models.REFUSED.items():
        assert re.search(
            f"Has_{name}: it cannot .*{re.escape(words)}", done.stderr
        ), name


# `any` would pass for every type, and so would a missing optional field.
SAME = """
import type * as contract from "./contract";

type Shape<T> = 0 extends 1 & T ? "any" : T extends unknown[] ? T
  : T extends object ? { [K in keyof T]-?: [T[K]] } : T;
type Both<A, B> = [A] extends [B] ? ([B] extends [A] ? true : false) : false;
type Same<A, B> = Both<[A, Shape<A>], [B, Shape<B>]>;
type Value<N extends keyof Activities> = Activities[N]["value"];
type Activities = contract.Payloads["activities"];

export function size(leg: NonNullable<Value<"leg">>): number | undefined {
  if (leg.kind === "flight") return leg.seats;
  // @ts-expect-error The tag has ruled a flight out.
  return leg.seats;
}
"""


def node_tool(folder, program, *arguments):
    command = [REFERENCE / "node_modules/.bin" / program, *arguments]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def compile_against_the_contract(folder, source):
    """Make the types with the manual's command."""
    page = (ROOT / "docs/contract.md").read_text("utf-8")
    node_tool(folder, *re.search(r"json2ts .*", page)[0].split())
    (folder / "app.ts").write_text(source)
    node_tool(folder, "tsc", "--strict", "--noEmit", "--skipLibCheck", "app.ts")


@needs_reference
def test_the_types_are_exact_in_typescript(app):
    checks = (
        f'export const is_{name}: Same<Value<"{name}">, {expected}> = true;\n'
        for name, (_, expected) in app.models.TRUE.items()
    )
    compile_against_the_contract(app.project, SAME + "".join(checks))


TRIPS = """
from pydantic import BaseModel

class Stop(BaseModel):
    city: str

class Trip(BaseModel):
    stops: list[Stop]
"""


@needs_reference
def test_the_manuals_sample_compiles_against_the_official_client(tmp_path):
    page = (ROOT / "docs/contract.md").read_text("utf-8")
    blocks = dict(re.findall(r"(?ms)^```(\w+)[^\n]*\n(.*?)^```$", page))
    (tmp_path / "pyproject.toml").write_text(blocks["toml"])
    (tmp_path / "trips.py").write_text(TRIPS)
    (tmp_path / "node_modules").symlink_to(REFERENCE / "node_modules")
    done = quick_cli("bundle", "--python", sys.executable, cwd=tmp_path)
    (tmp_path / "contract.json").write_text(done.stdout)
    compile_against_the_contract(tmp_path, blocks["ts"])

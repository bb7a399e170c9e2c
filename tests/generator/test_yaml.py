"""Schemas that are kept in YAML."""

import json

import pytest

from agui_codegen import CodegenError
from agui_codegen._schema.parsing import MAX_DEPTH, parse_file
from tests.building import package_files
from tests.helpers import quick_cli

OPENAPI = """\
openapi: 3.1.0
paths:
  /trips: {get: {responses: {200: {description: ok}}}}
components:
  schemas:
    Trip:
      type: object
      properties:
        on: &day {type: string, default: 2030-01-01}
        until: {<<: *day, description: The last day}
        country: {enum: [no, se]}
        price: {$ref: "urn:money"}
        stop: {$ref: "parts/stop.yml"}
"""


@pytest.fixture
def parse(tmp_path):
    def parsed(text):
        (tmp_path / "a.yaml").write_bytes(text.encode())
        return parse_file(tmp_path / "a.yaml")

    return parsed


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("[on, no, Y, off, =, <<]", ["on", "no", "Y", "off", "=", "<<"]),
        ("[2030-01-01, 1_000, 0b1, 1.2.3]", ["2030-01-01", "1_000", "0b1", "1.2.3"]),
        ("- 12:30\n- '12'\n- !!str 1\n- ! 1", ["12:30", "12", "1", "1"]),
        ("[010, 0o10, 0x1F, -1, 1e3, .5, !!float 1]", [10, 8, 31, -1, 1e3, 0.5, 1.0]),
        ("[true, FALSE, ~, null, 'null']", [True, False, None, None, "null"]),
        ("{200: a, null: b, 1.10: c}", {"200": "a", "null": "b", "1.10": "c"}),
        ("a: |\n  1\nb: >-\n  true", {"a": "1\n", "b": "true"}),
        (r'"\ud83d\ude00"', "😀"),
        ("\ufeff---\r\na: |\r\n  x\r\n  y\r\n...\r\n---\r\n", {"a": "x\ny\n"}),
        (
            "- &a {x: 1, y: 1}\n- {x: 2, <<: [*a, {y: 3}]}",
            [{"x": 1, "y": 1}, {"x": 2, "y": 1}],
        ),
        ("{<<: {x: 1}, x: 2}", {"x": 2}),
        ("'<<': 1", {"<<": 1}),
    ],
)
def test_values_are_those_of_yaml_1_2(parse, text, data):
    assert json.dumps(parse(text)) == json.dumps(data)


def _multiplied(first, next_one, times):
    lines = [
        f"a{n + 1}: &a{n + 1} {next_one.replace('*', f'*a{n}')}" for n in range(times)
    ]
    return "\n".join([f"a0: &a0 {first}", *lines])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a:\n\t- b", "replace the tabs"),
        ("a:\xa01\nb: 2", "replace the no-break spaces"),
        ("a: [1\nb: 2", "a.yaml:2:2: not YAML"),
        ("a: 1\nb: \x07", "a.yaml:2: not YAML: it has the character U+0007"),
        ("%YAML 1.7\n---\na: 1", "not YAML"),
        (r'a: "\UFFFFFFFF"', "not YAML"),
        ("a: 1\n'a': 2", 'a.yaml:2:1: the key "a" stands twice'),
        ("a: 1\n---\nb: 2", "a second YAML document"),
        ("a: .inf", "not a finite JSON number"),
        ("a: 1e999", "not a finite JSON number"),
        ("a: !!int x", "x is not a"),
        ("a: !!python/object/apply:len [[]]", "has no JSON form"),
        ("a: !include b.yaml", "the tag !include"),
        ("[1]: a", "this key is not text"),
        ("<<: 1", "takes a mapping"),
        ("a: &a [*a]", "use $ref for a schema that contains itself"),
        pytest.param("[" * 100_000, "nests more than", id="deep"),
        pytest.param(
            _multiplied("[]", "[*]", MAX_DEPTH), "nests more", id="deep-alias"
        ),
        pytest.param(_multiplied("x", "[*, *, *]", 30), "over 16 MiB", id="wide-alias"),
        pytest.param(_multiplied("{}", "{<<: [*, *]}", 40), "over 16 MiB", id="merges"),
    ],
)
def test_what_is_not_json_data_is_refused(parse, text, words):
    with pytest.raises(CodegenError) as raised:
        parse(text)
    assert words in str(raised.value)


def test_payloads_references_tools_and_an_overlay_can_all_be_yaml(tmp_path):
    files = {
        "pyproject.toml": '[tool.agui-codegen]\nschema = "fork.yaml"\nonly = ["models"]\n'
        '[tool.agui-codegen.payloads]\nstate = "api.yaml#/components/schemas/Trip"\n'
        'tools = "tools.YML"',
        "api.yaml": OPENAPI,
        "money.yaml": "$id: urn:money\nproperties: {cents: {type: integer}}",
        "parts/stop.yml": "properties: {city: {type: string}}",
        "tools.YML": "- name: book\n  parameters: {properties: {seat: {type: string}}}",
        "fork.yaml": '$ref: "1.0"\n$defs:\n  UserMessage: {properties: {mood: {}}}',
    }
    (tmp_path / "parts").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    package = package_files(config=tmp_path / "pyproject.toml")
    assert "    mood: " in package["models.py"]
    classes = package["_payload_models.py"].replace("'", '"')
    for part in "class Money", "class Stop", "class BookArguments", "    on: str":
        assert part in classes
    assert 'Literal["no", "se"]' in classes
    assert 'The last day Absent means "2030-01-01".' in classes


def test_diff_finds_no_change_between_yaml_and_its_json(tmp_path):
    (tmp_path / "a.yaml").write_text("properties: {on: {enum: [no, 2030-01-01]}}")
    (tmp_path / "a.json").write_text(
        '{"properties":{"on":{"enum":["no","2030-01-01"]}}}'
    )
    assert quick_cli("diff", "a.yaml", "a.json", cwd=tmp_path).stdout == "No changes.\n"


@pytest.mark.parametrize(
    "text", ["$ref: 1.0", "$ref: #/$defs/A", "type: [string, null]"]
)
def test_text_that_lacks_its_quotes_is_explained(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    result = quick_cli("diff", "a.yaml", "a.yaml", cwd=tmp_path)
    assert result.returncode == 2
    assert "needs its quotes" in result.stderr

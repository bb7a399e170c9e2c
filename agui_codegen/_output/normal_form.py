"""What a module says, apart from what formatters and a linter's safe fixes rearrange."""

import ast
import json
import re
import tomllib
from itertools import groupby
from typing import Any

# Strings are matched only so that a "#" in one is passed over.
_COMMENT = re.compile(
    r"""("{3}|'{3}|"|')(?:\\.|[^\\])*?\1|\#([^\n]*)""",
    re.DOTALL,
)
_SECTION_MARKS = re.compile(r"^[ \t]*-{3,}$|:$", re.MULTILINE)
_ANNOTATIONS = ("annotation", "returns")
_GENERATORS = ("Generator", "AsyncGenerator")


def normal_form(text: str) -> object:
    """Return a value that is the same for two layouts of one module, on any Python."""
    try:
        code = _plain(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):
        try:  # A project's pyproject.toml.
            code = json.dumps(tomllib.loads(text), sort_keys=True, default=repr)
        except (ValueError, RecursionError):
            return text
    comments = sorted("".join(words.split()) for _, words in _COMMENT.findall(text))
    return code, [comment for comment in comments if comment]


def _plain(node: Any, is_type: bool = False) -> Any:
    if isinstance(node, list):
        return _plain_list(node, is_type)
    if not isinstance(node, ast.AST):
        return node
    match node:
        case ast.Name(name):  # First, since most nodes are names.
            return "name", name
        case ast.Constant(str(text)) if is_type:
            return _plain(ast.parse(text, mode="eval").body, is_type)
        case ast.Constant(value):
            return ascii(value)
        case ast.Expr(ast.Constant(str(text))):
            words = " ".join(_SECTION_MARKS.sub("", text).split())
            return ["docstring", words[:1].upper() + words[1:]]
        case ast.Delete([ast.Tuple(targets)] | targets):  # A long one gets brackets.
            return ["del", _plain(targets)]
        case ast.JoinedStr(values):
            return ["f", *(p for p in map(_plain, values) if p != "''")]
        case ast.Call(ast.Name("cast"), [target, value]):
            return ["cast", _plain(target, True), _plain(value)]
        case ast.Subscript(ast.Name("Annotated"), ast.Tuple([target, *notes])):
            return ["Annotated", _plain(target, is_type), _plain(notes)]
        case ast.Subscript(ast.Name("Literal")) | ast.Call():
            is_type = False
        case ast.Subscript(ast.Name(name), inner) if name in _GENERATORS:
            given = _plain(
                inner.elts if isinstance(inner, ast.Tuple) else [inner], True
            )
            return [name, *given, *["None"] * (3 - len(given))]  # None is the default.
    # Empty fields are left out, since each Python adds some.
    return [type(node).__name__] + [
        (field, _plain(value, is_type or field in _ANNOTATIONS))
        for field, value in ast.iter_fields(node)
        if value
    ]


def _plain_list(nodes: list[Any], is_type: bool) -> list[Any]:
    plain: list[Any] = []
    for are_imports, run in groupby(
        nodes, lambda node: isinstance(node, ast.Import | ast.ImportFrom)
    ):
        if are_imports:
            plain += sorted(
                f"{getattr(node, 'level', '')} {getattr(node, 'module', '')}"
                f" {alias.name} {alias.asname}"
                for node in run
                for alias in node.names
            )
        else:
            plain += (_plain(node, is_type) for node in run)
    return plain

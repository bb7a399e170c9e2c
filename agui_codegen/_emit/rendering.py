"""Renders the Jinja templates, and formats the result."""

import ast
import re
from collections.abc import Callable
from typing import Any

import jinja2

from .._resources import TEMPLATES
from . import source

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.filters.update(
    literal=source.literal,
    docstring=source.docstring,
    in_import_order=lambda names: sorted(names, key=source.import_order),
    as_imports=lambda names: ", ".join(sorted(names, key=source.import_order)),
    as_exports=lambda names: source.literal(sorted(names, key=source.export_order)),
)


def render(name: str, /, **facts: Any) -> str:
    """Render a template. Its `imports` block can ask which names its `body` uses."""
    template = _ENVIRONMENT.get_template(f"{name}.jinja")
    used: set[str] = set()
    if "body" in template.blocks:
        body = "".join(template.blocks["body"](template.new_context(facts)))
        used = _undefined_names(ast.parse(body))
    return template.render(**facts, used=used, imports=_importer(used))


def _undefined_names(module: ast.Module) -> set[str]:
    names = (node for node in ast.walk(module) if isinstance(node, ast.Name))
    read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    for statement in module.body:
        match statement:
            case ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                read.discard(name)
    return read


def _importer(used: set[str]) -> Callable[..., str]:
    def imports(module: str, *names: str) -> str:
        lines = [", ".join(name for name in names if name in used)]
        lines += [f"{name} as _{name}" for name in names if f"_{name}" in used]
        # isort orders one module's lines by their first names.
        place = {name: index for index, name in enumerate(names)}
        lines.sort(key=lambda line: place.get(re.split("[, ]", line)[0], 0))
        return "".join(f"from {module} import {line}\n" for line in lines if line)

    return imports


def format_source(text: str) -> str:
    # Here, since `validate` and `replay` run the package unformatted.
    import black
    from black.mode import TargetVersion

    return black.format_str(text, mode=black.Mode({TargetVersion.PY311}))

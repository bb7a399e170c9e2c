"""Reads `[tool.agui-codegen]` from a pyproject.toml."""

import os
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._features import EXTRA_NAMES, PART_NAMES
from .._files import read_text
from .._problems import CodegenError, failure
from .._resources import DEFAULT_SCHEMA, bundled_version
from .checks import check_keys, check_strings, choice_problems, only_problems
from .options import BACKEND_NAMES, Options, Sources
from .payloads import payloads_from, source_from

_MAX_CONFIG_BYTES = 4 * 1024 * 1024
_TABLE = "tool.agui-codegen"
_KEYS = {
    "schema": str,
    "out": str,
    "backend": str,
    "only": list,
    "with": list,
    "project": str,
    "project-version": str,
    "project-dependencies": list,
    "drop-in": bool,
    "bundle": str,
    "require-handlers": bool,
    "payloads": dict,
    "refs": dict,
    "names": dict,
    "license-header": str,
    "field-numbers": str,
}


def find_config() -> Path | None:
    """Return the nearest pyproject.toml that has our table, from here upwards."""
    here = Path.cwd()
    for folder in here, *here.parents:
        file = Path(os.path.relpath(folder / "pyproject.toml"))
        if file.is_file() and _tools_in(file).keys() & {"agui-codegen", "agui_codegen"}:
            return file
    return None


def _tools_in(path: Path) -> dict[str, Any]:
    try:
        tools = tomllib.loads(read_text(path, _MAX_CONFIG_BYTES)).get("tool")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise failure(path, f"not TOML: {error}", "correct the syntax") from None
    return tools if isinstance(tools, dict) else {}


def load_options(config: Path | None) -> Options:
    """Read the options of a pyproject.toml; by default, of the nearest one."""
    path = config or find_config()
    if path is None:
        return Options()
    tools = _tools_in(path)
    if "agui_codegen" in tools:
        raise failure(path, "[tool.agui_codegen] is not read", f"rename it [{_TABLE}]")
    if config and "agui-codegen" not in tools:
        raise failure(
            path, f"it has no [{_TABLE}]", "add the table, or name another file"
        )
    table, place = tools.get("agui-codegen", {}), f"{path}: {_TABLE}"
    if not isinstance(table, dict):
        raise failure(place, "expected a table", f"start it with [{_TABLE}]")
    check_keys(table, {**_KEYS, "packages": object}, place)
    shared = {key: value for key, value in table.items() if key != "packages"}
    options = _options_from(shared, path, place)
    if "packages" not in table:
        return options
    return replace(options, packages=_packages(table["packages"], shared, path, place))


def _packages(
    tables: Any, shared: dict[str, Any], path: Path, place: str
) -> tuple[Options, ...]:
    if not (isinstance(tables, list) and {type(t) for t in tables} == {dict}):
        remedy = f"start each package with [[{_TABLE}.packages]]"
        raise failure(f"{place}.packages", "expected an array of tables", remedy)
    if "out" in shared:
        raise failure(f"{place}.out", "packages cannot share it", "move it into one")
    packages: dict[Path, Options] = {}
    for index, table in enumerate(tables):
        own_place = f"{place}.packages[{index}]"
        package = _options_from(shared | table, path, own_place)
        if package.out is None:
            raise failure(own_place, "no output folder is given", "set its out")
        folder = package.out.resolve()
        if any(folder.is_relative_to(f) or f.is_relative_to(folder) for f in packages):
            message = "its folder overlaps another package's"
            raise failure(own_place, message, "give each a folder of its own")
        packages[folder] = package
    return tuple(packages.values())


def _options_from(table: dict[str, Any], path: Path, place: str) -> Options:
    _check_values(table, place)

    def path_at(key: str) -> Path | None:
        return path.parent / table[key] if key in table else None

    schema = table.get("schema", DEFAULT_SCHEMA)
    dependencies = table.get("project-dependencies")
    refs, names = table.get("refs", {}), table.get("names", {})
    return Options(
        schema=bundled_version(schema) or path.parent / schema,
        out=path_at("out"),
        backend=table.get("backend", BACKEND_NAMES[0]),
        only=tuple(table.get("only", PART_NAMES)),
        extras=tuple(table.get("with", ())),
        project=table.get("project"),
        project_version=table.get("project-version"),
        project_dependencies=None if dependencies is None else tuple(dependencies),
        drop_in=table.get("drop-in", False),
        require_handlers=table.get("require-handlers", False),
        license_header=table.get("license-header", ""),
        field_numbers=path_at("field-numbers"),
        bundle=path_at("bundle"),
        payloads=payloads_from(table.get("payloads", {}), path, f"{place}.payloads"),
        sources=Sources(
            {url: path.parent / file for url, file in refs.items()},
            {source_from(reference, path): name for reference, name in names.items()},
        ),
    )


def _check_values(table: dict[str, Any], place: str) -> None:
    check_keys(table, _KEYS, place)
    for key in "refs", "names":
        check_strings(table.get(key, {}), f"{place}.{key}")
    check_strings(
        table.get("project-dependencies", []), f"{place}.project-dependencies"
    )
    backend = table.get("backend", BACKEND_NAMES[0])
    problems = choice_problems(f"{place}.with", table.get("with", ()), EXTRA_NAMES)
    problems += only_problems(f"{place}.only", table.get("only", PART_NAMES))
    problems += choice_problems(f"{place}.backend", [backend], BACKEND_NAMES)
    if problems:
        raise CodegenError(*problems)

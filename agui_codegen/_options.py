"""What to generate, from flags, arguments or `[tool.agui-codegen]`."""

import keyword
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from keyword import iskeyword
from pathlib import Path
from typing import Any, NamedTuple

from ._features import (
    BACKEND_REQUIREMENTS,
    EXTRA_NAMES,
    PART_NAMES,
    Feature,
    with_those_brought,
)
from ._files import read_text
from ._problems import CodegenError, Problem, failure, quote, suggest
from ._resources import DEFAULT_SCHEMA, bundled_version

BACKEND_NAMES = tuple(BACKEND_REQUIREMENTS)
_MAX_CONFIG_BYTES = 4 * 1024 * 1024
_TABLE = "tool.agui-codegen"
_KEYS = {
    "schema": str,
    "out": str,
    "backend": str,
    "only": list,
    "with": list,
    "project": str,
    "drop-in": bool,
    "require-handlers": bool,
    "payloads": dict,
    "refs": dict,
    "names": dict,
    "license-header": str,
    "field-numbers": str,
}
_PAYLOAD_KEYS = {
    "state": str,
    "custom": dict,
    "activities": dict,
    "answers": dict,
    "tools": (dict, list, str),
}
_SUFFIXES = ("json", "yaml", "yml")
_TOML_TYPES: dict[type, str] = {
    str: "a string",
    list: "an array",
    dict: "a table",
    bool: "true or false",
}


def is_reference(text: str) -> bool:
    """Tell "myapp.models:Trip" from the path of a schema."""
    names = text.replace(":", ".").split(".")
    is_python = all(name.isidentifier() and not iskeyword(name) for name in names)
    return text.count(":") == 1 and is_python and names[-1] not in _SUFFIXES


def is_type(reference: str) -> bool:
    """The generator imports nothing of the application, so it goes by the name."""
    return _last_name(reference).lstrip("_")[:1].isupper()


def _last_name(reference: str) -> str:
    return reference.replace(":", ".").rpartition(".")[2]


class Source(NamedTuple):
    """A schema's file, and the pointer or anchor that follows its "#"."""

    file: Path
    fragment: str


@dataclass(frozen=True)
class Payloads:
    """The JSON Schema files and the Python types of an application's own data."""

    state: Source | None = None
    custom: Mapping[str, Source] = field(default_factory=dict)
    activities: Mapping[str, Source] = field(default_factory=dict)
    tools: Mapping[str, Source] = field(default_factory=dict)
    answers: Mapping[str, Source] = field(default_factory=dict)
    """By the reason of the interrupt that is answered."""

    tool_files: Sequence[Source] = ()
    """Files of tool definitions, each of which gives all its tools."""

    own: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """By kind and name: the application's own type or function, as "module:Name"."""

    @property
    def by_kind(self) -> dict[str, dict[str, Source]]:
        """A new map of the schemas by kind and name. The state's name is "state"."""
        return {
            "state": {"state": self.state} if self.state else {},
            "custom": dict(self.custom),
            "activity": dict(self.activities),
            "answer": dict(self.answers),
            "tool": dict(self.tools),
        }

    def with_schemas(self, by_kind: Mapping[str, Mapping[str, Source]]) -> "Payloads":
        """Return these payloads with another map in place of `by_kind`."""
        return replace(
            self,
            state=by_kind["state"].get("state"),
            custom=by_kind["custom"],
            activities=by_kind["activity"],
            answers=by_kind["answer"],
            tools=by_kind["tool"],
        )

    @property
    def files(self) -> list[Source]:
        named = (source for kind in self.by_kind.values() for source in kind.values())
        return [*named, *self.tool_files]

    def __bool__(self) -> bool:
        return bool(self.files or self.own)


@dataclass(frozen=True)
class Sources:
    """Where the schemas behind URLs are, and what to call some schemas."""

    refs: Mapping[str, Path] = field(default_factory=dict)
    names: Mapping[Source, str] = field(default_factory=dict)


NO_SOURCES = Sources()


@dataclass(frozen=True)
class Options:
    schema: str | Path = DEFAULT_SCHEMA
    out: Path | None = None
    backend: str = BACKEND_NAMES[0]
    only: tuple[str, ...] = PART_NAMES
    extras: tuple[str, ...] = ()
    project: str | None = None
    """The name under which the package installs, if it is to have a pyproject.toml."""

    drop_in: bool = False
    """Whether the package stands in for the official SDK."""

    require_handlers: bool = False
    payloads: Payloads = field(default_factory=Payloads)
    sources: Sources = NO_SOURCES
    license_header: str = ""
    field_numbers: Path | None = None
    """The numbers that a fork adds to the binary binding."""

    packages: "tuple[Options, ...]" = ()
    """The packages of a monorepo, each complete with the keys that they share."""

    @property
    def features(self) -> list[Feature]:
        """The parts and the features that are chosen, and those that they bring."""
        configured = ["payloads"] if self.payloads else []
        return with_those_brought([*self.only, *self.extras, *configured])

    def selected(self, **given: Any) -> "list[Options]":
        """Return each package to generate, overridden. A given `out` picks one."""
        packages = self.packages or (self,)
        if self.packages and (out := given.get("out")):
            folders = ", ".join(str(package.out) for package in packages)
            packages = tuple(
                p for p in packages if p.out and p.out.resolve() == Path(out).resolve()
            )
            if not packages:
                message = "no package of the configuration has this folder"
                raise failure(out, message, f"choose from {folders}")
        return [package.overridden(**given) for package in packages]

    def overridden(self, **given: Any) -> "Options":
        """Return these options with those that are not None in their place."""
        if given.get("out") == "":  # As from a variable that is not set.
            raise failure("out", "it is empty", "name the package's own folder")
        if given.get("out") is not None:
            given["out"] = Path(given["out"])
        if isinstance(schema := given.get("schema"), str):
            given["schema"] = bundled_version(schema) or schema
        options = replace(self, **{k: v for k, v in given.items() if v is not None})
        problems = _choice_problems("backend", [options.backend], BACKEND_NAMES)
        problems += _only_problems("only", options.only)
        problems += _choice_problems("with", options.extras, EXTRA_NAMES)
        problems += _project_problems(options.project, options.out)
        problems += _header_problems(options.license_header)
        if problems:
            raise CodegenError(*problems)
        return options


def requirements(options: Options) -> list[str]:
    """Return what the generated package needs installed."""
    of_features = (name for feature in options.features for name in feature.requires)
    return list(dict.fromkeys([*BACKEND_REQUIREMENTS[options.backend], *of_features]))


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
    _check_keys(table, {**_KEYS, "packages": object}, place)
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
        if package.project and any(
            other.project and f.parent == folder.parent for f, other in packages.items()
        ):
            message = "its pyproject.toml would be another package's too"
            raise failure(own_place, message, "give each project a folder of its own")
        packages[folder] = package
    return tuple(packages.values())


def _options_from(table: dict[str, Any], path: Path, place: str) -> Options:
    _check_keys(table, _KEYS, place)
    payloads = table.get("payloads", {})
    _check_keys(payloads, _PAYLOAD_KEYS, f"{place}.payloads")
    problems = _choice_problems(f"{place}.with", table.get("with", ()), EXTRA_NAMES)
    problems += _only_problems(f"{place}.only", table.get("only", PART_NAMES))
    if "backend" in table:
        problems += _choice_problems(
            f"{place}.backend", [table["backend"]], BACKEND_NAMES
        )
    if problems:
        raise CodegenError(*problems)

    def source(reference: str) -> Source:
        return _source(reference, path)

    def strings(named: dict[str, Any], key: str) -> dict[str, str]:
        _check_keys(named, dict.fromkeys(named, str), f"{place}.{key}")
        return named

    refs, names = (strings(table.get(key, {}), key) for key in ("refs", "names"))
    schema = table.get("schema", DEFAULT_SCHEMA)
    return Options(
        schema=bundled_version(schema) or path.parent / schema,
        out=path.parent / table["out"] if "out" in table else None,
        backend=table.get("backend", BACKEND_NAMES[0]),
        only=tuple(table.get("only", PART_NAMES)),
        extras=tuple(table.get("with", ())),
        project=table.get("project"),
        drop_in=table.get("drop-in", False),
        require_handlers=table.get("require-handlers", False),
        license_header=table.get("license-header", ""),
        field_numbers=(
            path.parent / table["field-numbers"] if "field-numbers" in table else None
        ),
        payloads=_payloads_from(payloads, path, f"{place}.payloads"),
        sources=Sources(
            {url: path.parent / file for url, file in refs.items()},
            {source(reference): name for reference, name in names.items()},
        ),
    )


def _source(reference: str, config: Path) -> Source:
    file, _, fragment = reference.partition("#")
    return Source(config.parent / file, fragment)


def _payloads_from(table: dict[str, Any], config: Path, place: str) -> Payloads:
    tools = table.get("tools", {})
    listed = (
        [] if isinstance(tools, dict) else [tools] if isinstance(tools, str) else tools
    )
    groups = {
        "custom": table.get("custom", {}),
        "activities": table.get("activities", {}),
        "answers": table.get("answers", {}),
        "tools": {str(index): item for index, item in enumerate(listed)} or tools or {},
    }
    for key, named in groups.items():
        _check_keys(named, dict.fromkeys(named, str), f"{place}.{key}")
    if listed:  # Each is a file of tools, or a function that gives its name to one.
        functions = list(filter(is_reference, listed))
        groups["tools"] = {_last_name(function): function for function in functions}
        if len(groups["tools"]) < len(functions):
            raise failure(f"{place}.tools", "two have one name", "write tools.NAME")
    state = {"state": table["state"]} if "state" in table else {}
    kinds = dict(
        zip(("custom", "activity", "answer", "tool"), groups.values(), strict=True)
    )
    own, files = {}, defaultdict[str, dict[str, Source]](dict)
    for kind, named in {"state": state, **kinds}.items():
        for name, text in named.items():
            if text.endswith("]") and is_reference(text.partition("[")[0]):
                advice = "give it one in that module, as in Stops = Page[Stop]"
                raise failure(place, f"the type {quote(text)} has no name", advice)
            if not is_reference(text):
                files[kind][name] = _source(text, config)
            elif kind == "tool" or is_type(text):
                own[kind, name] = text
            else:
                message = (
                    f"{quote(text)} is taken for a function, which only a tool can be"
                )
                raise failure(
                    place, message, "name a type, which starts with a capital"
                )
    tool_files = [_source(item, config) for item in listed if not is_reference(item)]
    return Payloads(tool_files=tool_files, own=own).with_schemas(files)


def _check_keys(table: dict[str, Any], types: Mapping[str, Any], place: str) -> None:
    problems = []
    for key, value in table.items():
        if key not in types:
            remedy = suggest(key, types, f"the keys are {', '.join(types)}")
            problems.append(Problem(place, f"unknown key {quote(key)}", remedy))
        elif isinstance(value, str) and (not value or "\0" in value):
            problems.append(
                Problem(f"{place}.{key}", "it is empty, or has a NUL", "correct it")
            )
        elif not isinstance(value, types[key]):
            remedy = (
                "put a name that has dots in quotes"
                if isinstance(value, dict)
                else "correct it"
            )
            problems.append(
                Problem(
                    f"{place}.{key}",
                    f"expected {_TOML_TYPES.get(types[key], 'a table')}",
                    remedy,
                )
            )
    if problems:
        raise CodegenError(*problems)


def _header_problems(text: str) -> list[Problem]:
    opening = "\n".join(text.strip().splitlines()[:2])
    if re.search(r"coding[:=](?![ \t]*utf-?8\b)", opening):
        message = 'Python would take its "coding" for the encoding of the file'
    elif not "".join(text.split()).isprintable():
        message = "it has a control character"
    else:
        return []
    return [Problem("license-header", message, "remove that")]


def _project_problems(name: str | None, out: Path | None) -> list[Problem]:
    if name is None or out is None:
        return []
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?", name):
        remedy = 'use letters and digits, with "-", "_" or "." between them'
        return [Problem("project", f"{quote(name)} cannot name a project", remedy)]
    package = out.resolve().name
    if not package.isidentifier() or keyword.iskeyword(package):
        message = f"Python cannot import a package named {quote(package)}"
        return [Problem("out", message, f"name a folder inside it, as in {out}/agui")]
    return []


def _only_problems(place: str, given: Sequence[Any]) -> list[Problem]:
    if not given:
        return [Problem(place, "it is empty", "name a part, or leave it out for all")]
    return _choice_problems(place, given, PART_NAMES)


def _choice_problems(
    place: str, given: Sequence[Any], known: Sequence[str]
) -> list[Problem]:
    otherwise = f"choose from {', '.join(known)}"
    return [
        Problem(
            place,
            f"unknown value {quote(str(value))}",
            suggest(str(value), known, otherwise),
        )
        for value in given
        if value not in known
    ]

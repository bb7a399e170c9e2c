"""What a `--project` must be to install, and to stand in for the official SDK."""

import keyword
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from .._output.writing import project_folder
from .._problems import CodegenError, Problem, failure, quote
from .._resources import VERSION
from .options import SDK_PROJECT, Options

_SDK_PACKAGE = "ag_ui"
_SDK_VERSION = "1.0.0"


def project_version(options: Options) -> str:
    """A drop-in has the SDK's version, which frameworks test, and the user's as a label."""
    given = options.project_version
    if not options.drop_in:
        return given or VERSION
    label = (given or "generated").removeprefix(f"{_SDK_VERSION}+")
    return f"{_SDK_VERSION}+{label.replace('+', '.')}"


def check_projects(packages: Sequence[Options]) -> None:
    folders = set()
    for options in packages:
        assert options.out is not None
        if problems := list(_problems(options, options.out)):
            raise CodegenError(*problems)
        if options.project is None:
            continue
        if (folder := project_folder(options.out)) in folders:
            message = "its pyproject.toml would be another package's too"
            raise failure(options.out, message, "give each project a folder of its own")
        folders.add(folder)


def _problems(options: Options, out: Path) -> Iterator[Problem]:
    if options.project is None:
        yield from _keys_without_a_project(options)
        return
    try:
        is_sdk = canonicalize_name(options.project, validate=True) == SDK_PROJECT
    except InvalidName:
        message = f"{quote(options.project)} cannot name a project"
        remedy = 'use letters and digits, with "-", "_" or "." between them'
        yield Problem("project", message, remedy)
        return
    package = out.resolve().name
    if options.drop_in:
        yield from _drop_in_problems(options, out, is_sdk)
    elif is_sdk:
        message = "it would replace the official SDK, without the SDK's modules"
        yield Problem("project", message, "pass --drop-in, or choose another name")
    elif not package.isidentifier() or keyword.iskeyword(package):
        message = f"Python cannot import a package named {quote(package)}"
        yield Problem("out", message, f"name a folder inside it, as in {out}/agui")
    yield from _release_problems(options)


def _keys_without_a_project(options: Options) -> Iterator[Problem]:
    given = {
        "project-version": options.project_version,
        "project-dependencies": options.project_dependencies,
    }
    remedy = "set project too, or move the key to the package that has one"
    for key, value in given.items():
        if value is not None:
            yield Problem(key, "no project is written", remedy)


def _drop_in_problems(options: Options, out: Path, is_sdk: bool) -> Iterator[Problem]:
    if options.backend != "pydantic":
        message = f"a drop-in cannot use {options.backend}, as the SDK is on pydantic"
        yield Problem("backend", message, "pass --backend pydantic")
    example = f"as in --out libs/ag-ui/{_SDK_PACKAGE}"
    if (package := out.resolve().name) != _SDK_PACKAGE:
        message = f"frameworks import {_SDK_PACKAGE}, not {quote(package)}"
        yield Problem("out", message, f"give the folder that name, {example}")
    elif (out.resolve().parent / "__init__.py").exists():
        message = f"frameworks import {_SDK_PACKAGE}, which no other package can hold"
        yield Problem("out", message, f"give it a project's folder, {example}")
    if not is_sdk:
        message = f"frameworks require {SDK_PROJECT}, not {quote(options.project)}"
        yield Problem("project", message, f"pass --project {SDK_PROJECT}")


def _release_problems(options: Options) -> Iterator[Problem]:
    try:
        Version(project_version(options))
    except InvalidVersion:
        message = f"{quote(options.project_version)} is not a version"
        yield Problem("project-version", message, 'write one such as "2.1.0"')
    for text in options.project_dependencies or ():
        try:
            Requirement(text)
        except InvalidRequirement:
            message = f"{quote(text)} is not a requirement"
            remedy = 'write one such as "my-models>=2"'
            yield Problem("project-dependencies", message, remedy)

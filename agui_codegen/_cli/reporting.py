"""Says what `generate` found or wrote, and how to install it."""

import os
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path

from .._generate import Outcome, Package
from .._options import SDK_PROJECT, find_config, requirements
from .._problems import Problem, quote
from .._terminal import counted, print_message, print_result, print_status
from .._writing import is_outside, path_of, project_folder

_FOR_A_DROP_IN = """
uv installs the official SDK unless yours is a direct dependency. Put this in {host}:

[project]
dependencies = ["{name}"]  # Beside your others.

[tool.uv.sources]
{name} = {{ path = {path}, editable = true }}

With pip: {pip}"""


def report_drift(outcome: Outcome) -> None:
    if not outcome.as_changes():
        return
    for package in outcome.packages:
        changes = package.changes
        if not changes:
            print_status(f"{package.folder} is up to date.")
        elif set(changes.missing) >= {n for n in package.files if not is_outside(n)}:
            print_result(
                f"missing: {package.folder} ({counted(len(changes.missing), 'file')})"
            )
        else:
            print_result(changes.diff.rstrip("\n"))
    for changes in filter(None, outcome.bundles.values()):
        print_result(changes.diff.rstrip("\n"))
    behind = [each.folder for each in outcome.packages if each.changes]
    behind += [path for path, changes in outcome.bundles.items() if changes]
    for path in behind:
        print_status(f"{path} is out of date. Run this command without --check.")


def report_writing(outcome: Outcome, config: Path | None) -> None:
    for package in outcome.packages:
        _report_files(package)
    for path, changes in outcome.bundles.items():
        if changes:
            print_status(f"Wrote the contract to {path}.")
    for package in outcome.packages:
        written = {*package.changes.changed, *package.changes.missing}
        # These are the files that list the requirements.
        if "__init__.py" in written or any(map(is_outside, written)):
            for line in _how_to_install(package, config).splitlines():
                print_status(line)


def _report_files(package: Package) -> None:
    changes, folder = package.changes, package.folder
    written = [*changes.changed, *changes.missing]
    for verb, names, word in ("Wrote", written, "to"), (
        "Removed",
        changes.stale,
        "from",
    ):
        if inside := [name for name in names if not is_outside(name)]:
            print_status(f"{verb} {counted(len(inside), 'file')} {word} {folder}.")
        for name in filter(is_outside, names):
            print_status(f"{verb} {path_of(folder, name)}.")


def _how_to_install(package: Package, config: Path | None) -> str:
    options = package.options
    if options.project is None:
        needed = shlex.join(requirements(options))
        return f"The package needs: pip install {needed}" if needed else ""
    folder = project_folder(package.folder)
    # Without the dot, pip and uv would take a bare name for a project on PyPI.
    path = shlex.quote(os.path.join(os.curdir, folder))
    if not options.drop_in:
        return f"Install it with: uv add {path}, or pip install {path}"
    host = _host_project(config)
    return _FOR_A_DROP_IN.format(
        host=host,
        name=SDK_PROJECT,
        path=quote(Path(os.path.relpath(folder, host.parent)).as_posix()),
        pip=f"pip install -e {path}",
    )


def warn_if_uv_has_the_sdk(outcome: Outcome, config: Path | None) -> None:
    """A drop-in's version has a label, and the official SDK's has none."""
    lock = _host_project(config).with_name("uv.lock")
    for package in (each for each in outcome.packages if each.options.drop_in):
        with suppress(OSError, ValueError, KeyError):  # uv may not be in use.
            locked = tomllib.loads(lock.read_text("utf-8"))["package"]
            if any(
                p["name"] == SDK_PROJECT and "+" not in p["version"] for p in locked
            ):
                path = shlex.quote(
                    os.path.join(os.curdir, project_folder(package.folder))
                )
                message = "it has the official SDK, not your drop-in"
                print_message(
                    f"warning: {Problem(str(lock), message, f'run `uv add {path}`')}"
                )


def _host_project(config: Path | None) -> Path:
    return config or find_config() or Path("pyproject.toml")

"""Says what `generate` found or wrote, and how to install it."""

import os
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._config import SDK_PROJECT, find_config, requirements
from .._generate import BuiltPackage
from .._output.folder import Changes
from .._output.writing import is_outside, path_of, project_folder
from .._problems import Problem, quote
from .._terminal import counted, print_message, print_result, print_status

_FOR_A_DROP_IN = """
uv installs the official SDK unless yours is a direct dependency.
Run `uv add {argument}`, or add these lines to {host}:

[project]
dependencies = ["{name}"]

[tool.uv.sources]
{name} = {{ path = {path}, editable = true }}

With pip: pip install -e {argument}"""
_OUT_OF_DATE = "{} is out of date. Run this command without --check."


def report_drift(
    packages: Sequence[BuiltPackage], bundles: Mapping[Path, Changes]
) -> None:
    for package in packages:
        changes, folder = package.changes, package.folder
        if not changes:
            print_status(f"{folder} is up to date.")
            continue
        if all(name in changes.missing or is_outside(name) for name in package.files):
            print_result(f"missing: {folder} ({counted(len(changes.missing), 'file')})")
        else:
            _print_changes(changes)
        print_status(_OUT_OF_DATE.format(folder))
    for path, changes in bundles.items():
        if changes.missing:
            print_result(f"missing: {path}")
        else:
            _print_changes(changes)
        print_status(_OUT_OF_DATE.format(path))


def _print_changes(changes: Changes) -> None:
    kinds = {
        "changed": changes.changed,
        "missing": changes.missing,
        "stale": changes.stale,
    }
    lines = [f"{kind}: {name}" for kind, names in kinds.items() for name in names]
    print_result(changes.diff + "\n".join(lines))


def report_writing(packages: Sequence[BuiltPackage], config: Path | None) -> None:
    for package in packages:
        written = [*package.changes.changed, *package.changes.missing]
        _report_files("Wrote {} to {}.", "Wrote {}.", written, package.folder)
        stale = package.changes.stale
        _report_files("Removed {} from {}.", "Removed {}.", stale, package.folder)
        # These are the files that list the requirements.
        if "__init__.py" in written or any(map(is_outside, written)):
            for line in _how_to_install(package, config).splitlines():
                print_status(line)


def _report_files(several: str, one: str, names: Sequence[str], folder: Path) -> None:
    if inside := [name for name in names if not is_outside(name)]:
        print_status(several.format(counted(len(inside), "file"), folder))
    for name in filter(is_outside, names):
        print_status(one.format(path_of(folder, name)))


def _how_to_install(package: BuiltPackage, config: Path | None) -> str:
    if package.options.project is None:
        needed = shlex.join(requirements(package.options))
        return f"The package needs: pip install {needed}" if needed else ""
    argument = _as_argument(package)
    if not package.options.drop_in:
        return f"Install it with `uv add {argument}` or `pip install {argument}`."
    host = _host_project(config)
    path = Path(os.path.relpath(project_folder(package.folder), host.parent))
    return _FOR_A_DROP_IN.format(
        argument=argument, host=host, name=SDK_PROJECT, path=quote(path.as_posix())
    )


def warn_if_uv_has_the_sdk(
    packages: Sequence[BuiltPackage], config: Path | None
) -> None:
    for package in (each for each in packages if each.options.drop_in):
        lock = _host_project(config).with_name("uv.lock")
        if _has_the_sdk(lock):
            remedy = f"run `uv add {_as_argument(package)}`"
            problem = Problem(str(lock), "it has the official SDK, not yours", remedy)
            print_message(f"warning: {problem}")


def _has_the_sdk(lock: Path) -> bool:
    """A drop-in's version has a label, and the official SDK's has none."""
    try:
        locked = tomllib.loads(lock.read_text("utf-8"))["package"]
        return any(p["name"] == SDK_PROJECT and "+" not in p["version"] for p in locked)
    except (OSError, ValueError, KeyError):  # uv may not be in use.
        return False


def _as_argument(package: BuiltPackage) -> str:
    """Without the dot, pip and uv would look for a project of that name on PyPI."""
    return shlex.quote(os.path.join(os.curdir, project_folder(package.folder)))


def _host_project(config: Path | None) -> Path:
    return config or find_config() or Path("pyproject.toml")

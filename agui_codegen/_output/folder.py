"""Compares a generated package with a folder, and brings the folder up to date."""

import difflib
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from .._problems import CodegenError, Problem, failure
from .._resources import VERSION
from .header import Parts, newer_release, project_title, split
from .normal_form import normal_form
from .writing import (
    folders_of,
    is_outside,
    path_in_project,
    path_of,
    project_file_name,
    replace,
)

_FORMER_CACHE = ".codegen-fingerprint"
"""0.2.0 kept this file in the package."""

_PROJECT_MARKS = ("pyproject.toml", "setup.py", ".git")


@dataclass(frozen=True)
class Changes:
    """How a folder differed from the generated package. False if it did not."""

    changed: tuple[str, ...]
    """The files that differed in more than layout."""

    missing: tuple[str, ...]
    """The files that were not there."""

    stale: tuple[str, ...]
    """The generated files that the package no longer has."""

    diff: str
    """All of it, as a unified diff."""

    def __bool__(self) -> bool:
        return bool(self.changed or self.missing or self.stale)


def compare(
    files: Mapping[str, str], folder: Path, lay_out: Callable[[str], str] = str
) -> Changes:
    """Only a module that has changed goes through `lay_out`, to make its diff readable."""
    found = generated_files(folder, folders_of(files))
    present = {name: parts.generated for name, parts in found.items()}
    if release := newer_release(present.get("__init__.py", "")):
        raise failure(
            folder,
            f"agui-codegen {release} wrote it, and this is the older {VERSION}",
            f"use {release} or later; to go back, delete the folder first",
        )
    if all(map(is_outside, present)):
        _check_new_folder(folder)
    _check_nothing_is_in_the_way(files, present, folder)
    missing = [name for name in files if name not in present]
    stale = [name for name in present if name not in files]
    new = {name: files[name] for name in missing}
    for name, text in files.items():
        if name in present and _differ(present[name], text):
            laid_out = lay_out(text) if name.endswith(".py") else text
            # Asked again, so that a check agrees with `generate` whatever black does.
            if laid_out == text or _differ(present[name], laid_out):
                new[name] = laid_out
    changed = [name for name in new if name in present]
    diffs = (
        unified_diff(path_of(folder, name), present.get(name, ""), new.get(name, ""))
        for name in sorted([*new, *stale])
    )
    return Changes(tuple(changed), tuple(missing), tuple(stale), "".join(diffs))


def _check_new_folder(folder: Path) -> None:
    """Refuse to scatter a first package over a folder that is plainly not its own."""
    inner = sorted({path.parent for path in folder.glob("[!.]*/*.py")})
    if (folder / "__init__.py").exists():
        message = "it is a package of yours"
    elif inner:
        message = f"it holds other code, such as {inner[0]}"
    elif any((folder / name).exists() for name in _PROJECT_MARKS):
        message = "it is the root of a project"
    elif folder.resolve().name == "src" or folder.resolve() == Path.cwd():
        message = "it is a place for packages"
    else:
        return
    raise failure(
        folder,
        f"{message}, and the generated files would be scattered in it",
        f"name the package's own folder, as in --out {_folder_meant(folder)}",
    )


def _folder_meant(folder: Path) -> Path:
    roots = [*folder.glob("*/__init__.py"), *folder.glob("src/*/__init__.py")]
    packages = sorted(root.parent for root in roots if root.parent.name != "tests")
    if ours := [each for each in packages if _if_generated(each, "__init__.py")]:
        return ours[0]
    is_above_one = len(packages) == 1 and not (folder / "__init__.py").exists()
    return (packages[0] if is_above_one else folder) / "agui"


def _check_nothing_is_in_the_way(
    files: Collection[str], present: Collection[str], folder: Path
) -> None:
    missing = [name for name in files if name not in present]
    for name in filter(is_outside, missing):
        if os.path.lexists(path := path_of(folder, name)):
            example = f"libs/protocol/{path_in_project(folder)}"
            raise failure(
                path,
                "it is in the way, and agui-codegen did not write it for this package",
                f"give the project a folder of its own, as in --out {example}",
            )
    obstacles = [name for name in missing if os.path.lexists(folder / name)]
    obstacles += [
        name
        for name in folders_of(files)
        if (folder / name).is_symlink() or (folder / name).is_file()
    ]
    # A folder of ours would hide the user's module of the same name.
    modules = (f"{name}.py" for name in folders_of(files))
    obstacles += [m for m in modules if m not in present and (folder / m).exists()]
    problems = [
        Problem(
            str(folder / name),
            "it is in the way, and agui-codegen did not write it",
            "move it, or generate into a folder of its own",
        )
        for name in obstacles
    ]
    if problems:
        raise CodegenError(*problems)


def _differ(old: str, new: str) -> bool:
    return old != new and normal_form(old) != normal_form(new)


def generated_files(root: Path, folders: Collection[str] = ()) -> dict[str, Parts]:
    """Read the generator's files, in the folders that the package has or once had."""
    files = {}
    try:
        for name in _project_titles(root):
            if parts := _if_generated(root, name):
                files[name] = parts
        pending = [root] if root.exists() else []
        for folder in pending:
            for path in sorted(p for p in folder.iterdir() if not p.is_symlink()):
                name = path.relative_to(root).as_posix()
                if parts := _if_generated(root, name):
                    files[name] = parts
                elif path.is_dir() and (
                    name in folders or _if_generated(root, f"{name}/__init__.py")
                ):
                    pending.append(path)
    except OSError as error:
        raise _unusable(root, error) from None
    return files


def _project_titles(root: Path) -> dict[str, str]:
    """By name, what the package's pyproject.toml calls itself. 0.2.0 put it in `src`."""
    packages = root.resolve().name, path_in_project(root)
    return {project_file_name(package): project_title(package) for package in packages}


def _if_generated(root: Path, name: str) -> Parts | None:
    path, title = path_of(root, name), name
    if is_outside(name):
        title = _project_titles(root)[name]
    elif path.suffix not in (".py", ".typed"):
        return None
    if not os.path.isfile(path):
        return None
    # Text mode reads a CRLF checkout as the LF that was written.
    return split(title, path.read_text("utf-8-sig", "surrogateescape"))


def unified_diff(path: Path, old: str, new: str) -> str:
    name = path.as_posix()
    lines = difflib.unified_diff(
        old.split("\n") if old else [],
        new.split("\n") if new else [],
        name if old else "/dev/null",
        name if new else "/dev/null",
        lineterm="",
    )
    return "".join(f"{line}\n" for line in lines)


def write(files: Mapping[str, str], changes: Changes, folder: Path) -> None:
    """Make all the changes or, if anything fails, none."""
    try:
        fresh = {}
        for name in (*changes.changed, *changes.missing):
            old = _if_generated(folder, name)
            text = (old.preamble if old else "") + files[name]
            fresh[name] = text.encode(errors="surrogateescape")
        cache = [_FORMER_CACHE] if (folder / _FORMER_CACHE).is_file() else []
        replace(folder, fresh, [*changes.stale, *cache])
    except OSError as error:
        raise _unusable(folder, error) from None


def _unusable(folder: Path, error: OSError) -> CodegenError:
    message = f"cannot use it as the package's folder: {error.strerror}"
    return failure(
        folder, message, "check the path, its permissions and the free space"
    )

"""Compares a generated package with a folder, and brings the folder up to date."""

import difflib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from ._header import Parts, newer_release, project_title, split
from ._normal_form import normal_form
from ._problems import CodegenError, Problem, failure
from ._resources import VERSION
from ._writing import PROJECT_FILE, folders_of, path_of, replace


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


def compare(files: Mapping[str, str], folder: Path) -> Changes:
    found = generated_files(folder, folders_of(files))
    present = {name: parts.generated for name, parts in found.items()}
    if release := newer_release(present.get("__init__.py", "")):
        raise failure(
            folder,
            f"agui-codegen {release} wrote it, and this is the older {VERSION}",
            f"use {release} or later; to go back, delete the folder first",
        )
    changed = [n for n in files if n in present and _differ(present[n], files[n])]
    missing = [name for name in files if name not in present]
    stale = [name for name in present if name not in files]
    if PROJECT_FILE in missing and os.path.lexists(
        path := path_of(folder, PROJECT_FILE)
    ):
        raise failure(
            path,
            "it is in the way, and agui-codegen did not write it for this package",
            "give the project a folder of its own, as in --out libs/protocol/agui",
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
    diffs = (
        _diff(path_of(folder, name), present.get(name, ""), files.get(name, ""))
        for name in sorted([*changed, *missing, *stale])
    )
    return Changes(tuple(changed), tuple(missing), tuple(stale), "".join(diffs))


def _differ(old: str, new: str) -> bool:
    return old != new and normal_form(old) != normal_form(new)


def generated_files(root: Path, folders: Collection[str] = ()) -> dict[str, Parts]:
    """Read the generator's files, in the folders that the package has or once had."""
    files = {}
    try:
        if parts := _if_generated(root, PROJECT_FILE):
            files[PROJECT_FILE] = parts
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


def _if_generated(root: Path, name: str) -> Parts | None:
    path, title = path_of(root, name), name
    if name == PROJECT_FILE:
        title = project_title(root.resolve().name)
    elif path.suffix not in (".py", ".typed"):
        return None
    if not os.path.isfile(path):
        return None
    # Text mode reads a CRLF checkout as the LF that was written.
    return split(title, path.read_text("utf-8-sig", "surrogateescape"))


def _diff(path: Path, old: str, new: str) -> str:
    name = path.as_posix()
    lines = difflib.unified_diff(
        old.split("\n") if old else [],
        new.split("\n") if new else [],
        name if old else "/dev/null",
        name if new else "/dev/null",
        lineterm="",
    )
    return "".join(f"{line}\n" for line in lines)


def write(
    files: Mapping[str, str],
    changes: Changes,
    folder: Path,
    records: Mapping[str, bytes],
) -> None:
    """Make all the changes or, if anything fails, none. Records are files about them."""
    try:
        fresh = {
            name: content
            for name, content in records.items()
            if not (folder / name).exists() or (folder / name).read_bytes() != content
        }
        for name in (*changes.changed, *changes.missing):
            old = _if_generated(folder, name)
            text = (old.preamble if old else "") + files[name]
            fresh[name] = text.encode(errors="surrogateescape")
        replace(folder, fresh, changes.stale)
    except OSError as error:
        raise _unusable(folder, error) from None


def _unusable(folder: Path, error: OSError) -> CodegenError:
    message = f"cannot use it as the package's folder: {error.strerror}"
    return failure(
        folder, message, "check the path, its permissions and the free space"
    )

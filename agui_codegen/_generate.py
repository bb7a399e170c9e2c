"""The main job, for build scripts and the command line."""

import posixpath
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple

from ._files import noting_reads
from ._fingerprint import fingerprint, is_unchanged
from ._options import Options, load_options
from ._output import Changes, compare, write
from ._problems import failure
from ._writing import uninterrupted


class Outcome(NamedTuple):
    """One package, and how its folder differed."""

    options: Options
    folder: Path
    changes: Changes
    files: Mapping[str, str]
    records: Mapping[str, bytes]


def generate(
    schema: str | PathLike[str] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    backend: str | None = None,
    only: Iterable[str] | None = None,
    extras: Iterable[str] | None = None,
    project: str | None = None,
    drop_in: bool | None = None,
    require_handlers: bool | None = None,
    check: bool = False,
    config: str | PathLike[str] | None = None,
    license_header: str | None = None,
    field_numbers: str | PathLike[str] | None = None,
) -> Changes:
    """Write the package, as `agui-codegen generate` does, and say what differed.

    An option that is not given comes from `[tool.agui-codegen]`. If that describes
    several packages, each name in the result starts with its package's folder.

    Args:
        schema: A path, or a bundled version such as "1.0" or its official URL.
        out: The package's own folder.
        backend: "pydantic", "msgspec" or "dataclasses".
        only: The parts to write, as for `--only`; by default, all.
        extras: The features to add, as for `--with`.
        project: Also write a pyproject.toml beside `out`, to install it by this name.
        drop_in: Write a package that stands in for the official SDK.
        require_handlers: Make the dispatchers' handlers abstract.
        check: Only compare, and write nothing.
        config: The pyproject.toml to read; by default, the nearest one.
        license_header: Text for the top of each file, as comments.
        field_numbers: A file of a fork's own field numbers, for protobuf.

    Raises:
        CodegenError: The job cannot be done. The folder is as it was.
    """
    packages = load_options(None if config is None else Path(config)).selected(
        schema=None if schema is None else fspath(schema),
        out=out,
        backend=backend,
        only=_names(only),
        extras=_names(extras),
        project=project,
        drop_in=drop_in,
        require_handlers=require_handlers,
        license_header=license_header,
        field_numbers=None if field_numbers is None else Path(field_numbers),
    )
    outcomes = run(packages, check=check)
    return outcomes[0].changes if len(outcomes) == 1 else _combined(outcomes)


def _names(given: Iterable[str] | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    return (given,) if isinstance(given, str) else tuple(given)


def run(packages: Iterable[Options], *, check: bool) -> list[Outcome]:
    """Build every package before writing any, so that a bad schema changes nothing."""
    outcomes = [_outcome(options, check) for options in packages]
    if not check:
        with uninterrupted():
            for each in outcomes:
                write(each.files, each.changes, each.folder, each.records)
    return outcomes


def _outcome(options: Options, check: bool) -> Outcome:
    folder = options.out
    if folder is None:
        remedy = "pass --out DIR, or set out in [tool.agui-codegen] of pyproject.toml"
        raise failure("generate", "no output folder is given", remedy)
    if check and is_unchanged(options, folder):
        return Outcome(options, folder, Changes((), (), (), ""), {}, {})

    # Slow to import, and neither `--help` nor the answer above needs it.
    from ._emit.package import build_package, read_protocol

    with noting_reads() as read:
        files = build_package(read_protocol(options.schema, options.sources), options)
    records = {} if check else fingerprint(options, read, files)
    return Outcome(options, folder, compare(files, folder), files, records)


def _combined(outcomes: list[Outcome]) -> Changes:
    def paths(kind: str) -> tuple[str, ...]:
        return tuple(
            posixpath.normpath((each.folder / name).as_posix())
            for each in outcomes
            for name in getattr(each.changes, kind)
        )

    diff = "".join(each.changes.diff for each in outcomes)
    return Changes(paths("changed"), paths("missing"), paths("stale"), diff)

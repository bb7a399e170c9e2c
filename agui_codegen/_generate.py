"""The main job, for build scripts and the command line."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple

from ._config import Options, load_options
from ._output.folder import Changes, compare, write
from ._output.writing import uninterrupted
from ._problems import CodegenError, failure


class BuiltPackage(NamedTuple):
    """One package, and how its folder differed."""

    options: Options
    folder: Path
    changes: Changes
    files: dict[str, str]


def generate(
    schema: str | PathLike[str] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    backend: str | None = None,
    only: Iterable[str] | None = None,
    extras: Iterable[str] | None = None,
    project: str | None = None,
    project_version: str | None = None,
    project_dependencies: Iterable[str] | None = None,
    drop_in: bool | None = None,
    bundle: str | PathLike[str] | None = None,
    python: str | PathLike[str] | None = None,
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
        project: Also write a pyproject.toml above `out`, to install it by this name.
        project_version: That project's version.
        project_dependencies: What it requires besides the package's own libraries.
        drop_in: Write a package that stands in for the official SDK.
        bundle: A file to keep the contract in. The result names it by this path.
        python: The interpreter that imports your own types, for the bundle.
        require_handlers: Make the dispatchers' handlers abstract.
        check: Only compare, and write nothing.
        config: The pyproject.toml to read; by default, the nearest one.
        license_header: Text for the top of each file, as comments.
        field_numbers: A file of a fork's own field numbers, for protobuf.

    Raises:
        CodegenError: The job cannot be done. The folder is as it was, unless it is
            the bundle that failed, which is made once the package is in place.
    """
    config = None if config is None else Path(config)
    wanted = load_options(config).selected(
        schema=None if schema is None else fspath(schema),
        out=out,
        backend=backend,
        only=_names(only),
        extras=_names(extras),
        project=project,
        project_version=project_version,
        project_dependencies=_names(project_dependencies),
        drop_in=drop_in,
        bundle=bundle,
        require_handlers=require_handlers,
        license_header=license_header,
        field_numbers=field_numbers,
    )
    packages = generate_packages(wanted, check=check)
    interpreter = None if python is None else fspath(python)
    bundles = generate_bundles(packages, config, interpreter, check=check)
    is_alone = len(packages) == 1
    parts = [each.changes if is_alone else _from_here(each) for each in packages]
    return _combined([*parts, *bundles.values()])


def _names(given: Iterable[str] | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    return (given,) if isinstance(given, str) else tuple(given)


def generate_packages(wanted: Sequence[Options], *, check: bool) -> list[BuiltPackage]:
    """Build every package before writing any, so that a bad schema changes nothing."""
    # Here and below, what `--help` does not need is imported late.
    from ._config.project import check_projects

    folders = [_folder_of(options) for options in wanted]
    check_projects(wanted)
    if bundled := [options for options in wanted if options.bundle]:
        from ._bundle.file import check_destinations

        check_destinations(bundled)
    packages = [_package(*pair, check) for pair in zip(wanted, folders, strict=True)]
    if not check:
        with uninterrupted():
            for each in packages:
                write(each.files, each.changes, each.folder)
    return packages


def generate_bundles(
    packages: Sequence[BuiltPackage],
    config: Path | None,
    python: str | None,
    *,
    check: bool,
) -> dict[Path, Changes]:
    """This comes after the packages, since the application's types may import them."""
    by_path = {p.options.bundle: p.options for p in packages if p.options.bundle}
    bundles = {}
    for path, options in by_path.items():
        try:
            bundles[path] = _bundle(path, options, config, python, check)
        except CodegenError:  # A package that is out of date may be the cause.
            if not (check and any(each.changes for each in packages)):
                raise
    return bundles


def _folder_of(options: Options) -> Path:
    if options.out is None:
        remedy = "pass --out DIR, or set out in [tool.agui-codegen] of pyproject.toml"
        raise failure("generate", "no output folder is given", remedy)
    return options.out


def _package(options: Options, folder: Path, check: bool) -> BuiltPackage:
    """Files are compared by what they say, so a check formats only those that differ."""
    from ._emit.package import build_package, read_protocol
    from ._emit.project import warn_of_gaps
    from ._emit.rendering import format_source

    protocol = read_protocol(options.schema, options.sources)
    files = build_package(protocol, options, formatted=not check)
    changes = compare(files, folder, format_source if check else str)
    warn_of_gaps(protocol, options)
    return BuiltPackage(options, folder, changes, files)


def _bundle(
    path: Path, options: Options, config: Path | None, python: str | None, check: bool
) -> Changes:
    from ._bundle.build import project_bundle
    from ._bundle.file import compare_bundle, write_bundle

    bundle, _ = project_bundle([options], config, python)  # The package has warned.
    changes = compare_bundle(bundle, path)
    if changes and not check:
        write_bundle(bundle, path)
    return changes


def _from_here(package: BuiltPackage) -> Changes:
    """Return a package's changes, with its folder in front of each name."""
    folder, changes = package.folder, package.changes

    def paths(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(posixpath.normpath((folder / name).as_posix()) for name in names)

    return replace(
        changes,
        changed=paths(changes.changed),
        missing=paths(changes.missing),
        stale=paths(changes.stale),
    )


def _combined(parts: Sequence[Changes]) -> Changes:
    return Changes(
        tuple(name for part in parts for name in part.changed),
        tuple(name for part in parts for name in part.missing),
        tuple(name for part in parts for name in part.stale),
        "".join(part.diff for part in parts),
    )

"""The main job, for build scripts and the command line."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from ._options import Options, load_options
from ._output import Changes, compare, write
from ._problems import failure


def generate(
    schema: str | PathLike[str] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    backend: str | None = None,
    extras: Iterable[str] | None = None,
    check: bool = False,
    config: str | PathLike[str] | None = None,
) -> Changes:
    """Write the package, as `agui-codegen generate` does, and say what differed.

    An option that is not given comes from `[tool.agui-codegen]`.

    Args:
        schema: A path, or a bundled version such as "1.0".
        out: The package's own folder.
        backend: "pydantic", "msgspec" or "dataclasses".
        extras: The features to add, as for `--with`.
        check: Only compare, and write nothing.
        config: The pyproject.toml to read; by default, the nearest one.

    Raises:
        CodegenError: The job cannot be done. The folder is as it was.
    """
    if isinstance(extras, str):
        extras = [extras]
    options = load_options(None if config is None else Path(config)).overridden(
        schema=None if schema is None else Path(schema),
        out=out,
        backend=backend,
        extras=None if extras is None else tuple(extras),
    )
    return run(options, check=check)


def run(options: Options, *, check: bool) -> Changes:
    # Slow to import, and `--help` does not need it.
    from ._emit.package import build_package, read_protocol

    if options.out is None:
        remedy = "pass --out DIR, or set out in [tool.agui-codegen] of pyproject.toml"
        raise failure("generate", "no output folder is given", remedy)
    files = build_package(read_protocol(options.schema, options.sources), options)
    changes = compare(files, options.out)
    if changes and not check:
        write(files, changes, options.out)
    return changes

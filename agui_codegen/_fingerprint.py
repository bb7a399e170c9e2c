"""Tells, without generating, that a folder is what its inputs would give.

The fingerprint is only a short cut. If it is absent or does not match, the package is
generated and compared.
"""

import dataclasses
import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from ._digests import digest, generator_digest
from ._files import STDIN, read_text
from ._normal_form import normal_form
from ._options import Options
from ._output import compare, generated_files
from ._problems import CodegenError
from ._resources import BUNDLED_SCHEMAS
from ._schema.parsing import MAX_BYTES, parse_file

FILE = ".codegen-fingerprint"


def fingerprint(
    options: Options, read: Collection[Path], files: Mapping[str, str]
) -> dict[str, bytes]:
    """Return the fingerprint's file. There is none if an input was a pipe."""
    named = _named_files(options)
    if not _can_be_read_again(named):
        return {}
    others = set(map(os.path.abspath, read)) - set(map(os.path.abspath, named))
    referred = sorted(_relative(path, options) for path in others)
    record = {
        "about": "Makes `agui-codegen generate --check` quick. Commit it.",
        "referred": referred,
        "inputs": _inputs_digest(options, referred),
        "text": _files_digest(files, str),
        "normal_form": _files_digest(files, normal_form),
    }
    return {FILE: f"{json.dumps(record, indent=2)}\n".encode()}


def is_unchanged(options: Options, folder: Path) -> bool:
    if not _can_be_read_again(_named_files(options)):
        return False
    try:
        record = parse_file(folder / FILE)
        if record["inputs"] != _inputs_digest(options, record["referred"]):
            return False
        files = {name: p.generated for name, p in generated_files(folder).items()}
        return (
            record["text"] == _files_digest(files, str)
            or record["normal_form"] == _files_digest(files, normal_form)
        ) and not compare(files, folder)
    except (CodegenError, KeyError, TypeError, ValueError):
        return False


def _named_files(options: Options) -> list[Path]:
    schema = BUNDLED_SCHEMAS.get(str(options.schema), Path(options.schema))
    return [schema, *(source.file for source in options.payloads.files)]


def _can_be_read_again(paths: Iterable[Path]) -> bool:
    return all(path != STDIN and os.path.isfile(path) for path in paths)


def _base(options: Options) -> Path:
    """Return the folder that paths are counted from, so that a clone has the same."""
    own = (p for p in _named_files(options) if p not in BUNDLED_SCHEMAS.values())
    return next(own, Path()).parent


def _relative(path: str | Path, options: Options) -> str:
    for version, bundled in BUNDLED_SCHEMAS.items():
        if Path(path) == bundled:
            return version
    return Path(os.path.relpath(path, _base(options))).as_posix()


def _inputs_digest(options: Options, referred: list[str]) -> str:
    paths = _named_files(options)
    paths += (BUNDLED_SCHEMAS.get(name, _base(options) / name) for name in referred)
    # A new file can take over a `$ref`, by its name or by its `$id`.
    neighbours = [
        sorted(other.name for other in folder.glob("*.json"))
        for folder in dict.fromkeys(path.parent for path in paths if referred)
    ]
    settings = dataclasses.replace(
        options,
        schema="",
        out=None,
        only=(),
        extras=tuple(feature.name for feature in options.features),
    )
    contents = [_content(path) for path in paths]
    if options.field_numbers:
        contents.append(read_text(options.field_numbers, MAX_BYTES).split())
    return digest([generator_digest(), _plain(settings, options), neighbours, contents])


def _content(path: Path) -> Any:
    try:
        return [parse_file(path)] if os.path.isfile(path) else None
    except CodegenError:  # A search for an `$id` passes over such a file.
        return None


def _plain(value: Any, options: Options) -> Any:
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [_plain(item, options) for item in value]
    return _relative(value, options) if isinstance(value, Path) else value


def _files_digest(files: Mapping[str, str], view: Callable[[str], str]) -> str:
    return digest([(name, view(files[name])) for name in sorted(files)])

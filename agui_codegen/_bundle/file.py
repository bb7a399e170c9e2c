"""Compares a bundle with the file that keeps it, and brings that file up to date."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._config import Options
from .._files import STDIN, display_name, read_text
from .._output.folder import Changes, unified_diff
from .._output.writing import replace_file
from .._problems import failure
from .._schema.bundles import ID_PREFIX
from .._schema.parsing import MAX_BYTES


def check_destinations(packages: Iterable[Options]) -> None:
    """Check each package's `bundle`. Packages with one contract may share it."""
    firsts: dict[Path, Options] = {}
    for options in packages:
        assert options.bundle is not None
        _check_destination(options.bundle, options)
        first = firsts.setdefault(options.bundle.resolve(), options)
        if first.contract != options.contract:
            message = f"{first.out} and {options.out} have different contracts"
            raise failure(options.bundle, message, "give each package its own bundle")


def _check_destination(path: Path, options: Options) -> None:
    """Only a bundle is replaced, and never one that the contract is made from."""
    if _is_pipe(path) or path.is_dir():
        raise failure(path, "a bundle is kept in a file", "name one, as contract.json")
    if pipe := next(filter(_is_pipe, options.inputs), None):
        message = "it must be a file, since the bundle reads it again"
        raise failure(display_name(pipe), message, "save it as one")
    if path.resolve() in map(Path.resolve, options.inputs):
        message = "the contract is made from this file"
        raise failure(path, message, "keep the bundle in another")
    # The text is searched, as a bundle with a merge conflict in it is not JSON.
    if (text := _text_at(path)) and text.strip() and ID_PREFIX not in text:
        message = "it is in the way, and is not a bundle"
        raise failure(path, message, "move it, or keep the bundle in another file")
    if path.suffix != ".json":  # So it is none of the files that are yet to be written.
        raise failure(path, "a bundle is JSON", "end its name in .json")


def compare_bundle(bundle: dict[str, Any], path: Path) -> Changes:
    """Layout and the order of keys do not count, so a formatter may have the file."""
    name, text, new = path.as_posix(), _text_at(path), _laid_out(bundle)
    if text is None:
        return Changes((), (name,), (), unified_diff(path, "", new))
    with suppress(ValueError, RecursionError):  # As after a merge conflict.
        kept = json.loads(text)
        # As text, since Python takes `true` for `1`.
        if json.dumps(kept, sort_keys=True) == json.dumps(bundle, sort_keys=True):
            return Changes((), (), (), "")
        text = _laid_out(kept)
    return Changes((name,), (), (), unified_diff(path, text, new))


def write_bundle(bundle: dict[str, Any], path: Path) -> None:
    try:
        replace_file(path, _laid_out(bundle).encode())
    except OSError as error:
        remedy = "check the path, its permissions and the free space"
        raise failure(path, f"cannot write it: {error.strerror}", remedy) from None


def _is_pipe(path: Path) -> bool:
    """Stdin and devices count too."""
    return path == STDIN or (path.exists() and not (path.is_file() or path.is_dir()))


def _text_at(path: Path) -> str | None:
    return read_text(path, MAX_BYTES) if path.exists() else None


def _laid_out(bundle: Any) -> str:
    return f"{json.dumps(bundle, indent=2)}\n"

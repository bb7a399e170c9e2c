"""Follows relative imports, so that a package holds only what it can reach."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache


def reached(
    entries: Iterable[str], writers: Mapping[str, Callable[[], str]]
) -> dict[str, str]:
    """Write these files, and all that they import. Return the text of each."""
    texts: dict[str, str] = {}
    pending = list(entries)
    while pending:
        if (name := pending.pop()) in texts:
            continue
        texts[name] = writers[name]()
        for steps in _imported_by(name, texts[name]):
            path = "/".join(steps)
            files = (f"{path}.py", f"{path}/__init__.py")
            pending += [file for file in files if file in writers][:1]
    return texts


def _imported_by(name: str, text: str) -> Iterator[list[str]]:
    """Yield the path of all that may be a module. The packages above one count too."""
    folders = name.split("/")[:-1]
    yield folders
    for level, dotted in _relative_imports(text):
        steps = [*folders[: len(folders) + 1 - level], *dotted.split(".")]
        yield from (steps[:end] for end in range(1, len(steps) + 1))


@lru_cache(maxsize=512)  # The packages of a monorepo have most files in common.
def _relative_imports(text: str) -> list[tuple[int, str]]:
    return [
        (node.level, f"{node.module}.{alias.name}" if node.module else alias.name)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.ImportFrom) and node.level
        for alias in node.names
    ]

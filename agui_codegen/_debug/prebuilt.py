"""The committed packages of the bundled schemas, which need no generating."""

from contextlib import suppress
from pathlib import Path

from .._resources import BUNDLED_SCHEMAS, TEMPLATES
from .digests import digest, generator_digest

GENERATED = TEMPLATES.parent / "generated"
STAMP = GENERATED / "stamp"
"""Says which generator wrote them."""


def layer_of(version: str) -> str:
    return f"versions/v{version.replace('.', '_')}"


def modules(version: str) -> dict[str, Path]:
    """Return a package's files by name. A layer has what differs from those before."""
    layers = ("agui", "backends/dataclasses", layer_of(version))
    return {
        path.relative_to(GENERATED / layer).as_posix(): path
        for layer in layers
        for path in (GENERATED / layer).rglob("*.py")
    }


def stamp() -> str:
    paths = {path for version in BUNDLED_SCHEMAS for path in modules(version).values()}
    names = sorted(path.relative_to(GENERATED).as_posix() for path in paths)
    texts = [(name, (GENERATED / name).read_text("utf-8")) for name in names]
    return f"{digest([generator_digest(), texts])}\n"


def is_fresh() -> bool:
    with suppress(OSError):
        return STAMP.read_text("utf-8") == stamp()
    return False

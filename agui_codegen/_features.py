"""What a package can be made of: the parts of `--only`, and the features of `--with`.

The parts are declared in parts.toml. A feature is a folder with a feature.toml. Neither
lists its files: those are its public modules, and whatever they import. Where shared code
differs with a feature, the template `X_FEATURE.py` takes the place of `X.py`.
"""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._resources import TEMPLATES

DECLARATION = "feature.toml"

BACKEND_REQUIREMENTS = {
    # Before 2.11, a class cannot choose to be dumped by its wire names.
    "pydantic": ("pydantic>=2.11,<3",),
    # Before 0.20, a struct cannot have a metaclass.
    "msgspec": ("msgspec>=0.20,<1",),
    "dataclasses": (),
}


@dataclass(frozen=True)
class Feature:
    """What a feature or a part can declare."""

    name: str
    requires: Sequence[str] = ()
    """What it needs installed, each as `name>=oldest,<limit`. CI tests both ends."""

    optional: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What only some of its uses need installed, by the name of a project's extra."""

    brings: Sequence[str] = ()
    """The parts and features that it imports."""

    only_with: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Its public modules that are left out, unless one of these is there too."""

    exports: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names that it adds to the package's root, by module."""

    overridable_exports: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """More of those, which give way if a fork defines the same name."""

    is_configured: bool = False
    """Whether a table of the configuration asks for it, rather than `--with`."""

    uses: Sequence[str] = ()
    """Which definitions of `_schema.needed_fields.FIELDS` its code uses. "*" is any text."""

    adapts: bool = False
    """Whether it works without those of `_schema.needed_fields.DISPENSABLE` that are gone."""

    relies_on: Mapping[str, str] = field(default_factory=dict)
    """Further fields that its code uses, by definition, written as those are."""

    makes: Sequence[str] = ()
    """The classes that its code constructs, and so must know every required field of."""


def _read(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text("utf-8"))


PARTS = {
    name: Feature(name, **table)
    for name, table in _read(TEMPLATES / "parts.toml").items()
}
FEATURES = {
    path.parent.name: Feature(path.parent.name, **_read(path))
    for path in sorted(TEMPLATES.rglob(DECLARATION))
}
PART_NAMES = tuple(PARTS)
EXTRA_NAMES = tuple(name for name, f in FEATURES.items() if not f.is_configured)


def with_those_brought(names: Iterable[str]) -> list[Feature]:
    known = PARTS | FEATURES
    wanted = list(dict.fromkeys(names))
    for name in wanted:
        wanted += [other for other in known[name].brings if other not in wanted]
    return [feature for name, feature in known.items() if name in wanted]

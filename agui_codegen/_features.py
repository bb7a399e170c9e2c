"""The optional parts of the package. Each is a folder of templates with a feature.toml."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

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
    """What a feature.toml can say. The feature's files are those of its folder."""

    name: str
    requires: Sequence[str] = ()
    """What it needs installed, each as `name>=oldest,<limit`. CI tests both ends."""

    brings: Sequence[str] = ()
    """The features that it imports."""

    root_files: Sequence[str] = ()
    """Its templates outside its folder."""

    is_configured: bool = False
    """Whether a table of the configuration asks for it, rather than `--with`."""

    relies_on: Mapping[str, str] = field(default_factory=dict)
    """The fields that its code uses, by definition, written as in `_schema.reliance`."""

    makes: Sequence[str] = ()
    """The classes that its code constructs, and so must know every required field of."""


FEATURES = {
    path.parent.name: Feature(
        path.parent.name, **tomllib.loads(path.read_text("utf-8"))
    )
    for path in sorted(TEMPLATES.glob(f"*/{DECLARATION}"))
}
EXTRA_NAMES = tuple(name for name, f in FEATURES.items() if not f.is_configured)


def with_those_brought(names: Iterable[str]) -> list[Feature]:
    wanted = list(dict.fromkeys(names))
    for name in wanted:
        wanted += [other for other in FEATURES[name].brings if other not in wanted]
    return [feature for name, feature in FEATURES.items() if name in wanted]

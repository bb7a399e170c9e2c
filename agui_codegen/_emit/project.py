"""Writes the pyproject.toml with which a package installs."""

from collections.abc import Iterable, Mapping, Sequence

from .._features import Feature
from .._resources import VERSION
from .rendering import render


def project_file(
    name: str,
    package: str,
    dependencies: Sequence[str],
    extras: Mapping[str, Sequence[str]],
) -> str:
    return render(
        "pyproject.toml",
        project=name,
        version=VERSION,
        package=package,
        dependencies=dependencies,
        extras=extras,
    )


def optional_libraries(features: Iterable[Feature]) -> dict[str, Sequence[str]]:
    return {extra: needs for f in features for extra, needs in f.optional.items()}

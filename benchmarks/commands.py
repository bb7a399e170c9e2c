"""The commands that do not generate, each beside the same job when it does."""

import sys
from collections.abc import Iterator

from .report import ROOT, Packages, Row, folder_of
from .timing import best_times, command

_CLI = (sys.executable, "-m", "agui_codegen")


def checking(packages: Packages) -> Iterator[Row]:
    folder = folder_of(packages)
    shares = []
    for backend in packages:
        generate = [*_CLI, "generate", "--out", "checked", "--backend", backend]
        jobs = {"full": generate, "check": [*generate, "--check"]}
        times = best_times({name: command(j, folder) for name, j in jobs.items()}, 3)
        shares.append(f"{times['check'] / times['full']:.0%}")
    yield ["`--check`, as a share of `generate`", "", *shares]


def debugging(packages: Packages) -> Iterator[Row]:
    folder = folder_of(packages)
    schemas = {"bundled": "1.0", "path": str(ROOT / "schema/1.0.json")}
    for name in "validate", "replay":
        job = [*_CLI, name, str(ROOT / "examples/weather.sse"), "--schema"]
        jobs = {kind: command([*job, s], folder) for kind, s in schemas.items()}
        times = best_times(jobs, 5)
        share = f"{times['bundled'] / times['path']:.0%}"
        yield [f"`{name}`, as a share of it with a schema's path", "", "", share, ""]

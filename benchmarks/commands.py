"""The commands other than `generate`: their time, and their memory."""

import json
import subprocess
import sys
from collections.abc import Iterator

from . import traffic
from .report import ROOT, Packages, Row, folder_of
from .timing import best_times, command

_CLI = (sys.executable, "-m", "agui_codegen")
_LONG_FILE_BYTES = 50_000_000
# Linux counts a parent's memory in its child's peak, so a small process goes between.
_PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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
        yield [f"`{name}`, as a share of it with a schema's path", "", share, "", ""]


def long_files(packages: Packages) -> Iterator[Row]:
    """Peak memory, on a long run whose conversation stays short."""
    ids = {"threadId": "t", "runId": "r"}
    patch = [{"op": "add", "path": "/latest", "value": traffic.state(2)}]
    change = json.dumps({"type": "STATE_DELTA", "delta": patch})
    events = [
        json.dumps({"type": "RUN_STARTED", "protocolVersion": "1.0", **ids}),
        *[change] * (_LONG_FILE_BYTES // len(change)),
        json.dumps({"type": "RUN_FINISHED", **ids}),
    ]
    path = folder_of(packages) / "long"
    for kind, layout in ("SSE", "data: {}\n\n"), ("JSON Lines", "{}\n"):
        path.write_text("".join(map(layout.format, events)), "utf-8")
        for name in "validate", "replay":
            job = [sys.executable, "-c", _PEAK_OF_CHILD, *_CLI, name, str(path)]
            peak = int(subprocess.check_output(job, cwd=path.parent)) * 1024 / 1e6
            label = f"`{name}`, peak memory on 50 MB of {kind}"
            yield [label, "", f"{peak:.0f} MB", "", ""]

"""Measures CPU time so that a busy machine favours neither side."""

import resource
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

Job = Callable[[], object]


def best_times(jobs: Mapping[str, Job], rounds: int) -> dict[str, float]:
    """Run the jobs in turn, round after round, and return each one's least seconds."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, job in jobs.items():
            start = _cpu_seconds()
            job()
            best[name] = min(best[name], _cpu_seconds() - start)
    return best


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def command(arguments: Sequence[str | Path], folder: Path) -> Job:
    return lambda: subprocess.run(
        arguments, cwd=folder, check=True, capture_output=True
    )

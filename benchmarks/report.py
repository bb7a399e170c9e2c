"""Rows of figures: a label, the peer's figure, and one for each backend."""

import importlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

ROOT = Path(__file__).parent.parent
BACKENDS = ("pydantic", "dataclasses", "msgspec")

Packages = Mapping[str, Any]
Row = list[str]


def compared(label: str, times: Mapping[str, float], events: int) -> Row:
    """Give the peer's time for an event, and how many times as fast each backend is."""
    ratios = (_ratio(times["peer"] / times[b]) if b in times else "" for b in BACKENDS)
    return [label, f"{times['peer'] / events * 1e6:,.1f} µs", *ratios]


def means(runs: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return each side's geometric mean over several workloads."""
    return {side: geometric_mean(run[side] for run in runs) for side in runs[0]}


def _ratio(ratio: float) -> str:
    return f"{ratio:,.2f}x" if ratio >= 0.1 else f"{ratio:.3f}x"


def line(row: Row) -> str:
    return f"| {' | '.join(row)} |"


def update_docs(row: Row) -> None:
    """Put a row in place of each one with its label."""
    stale = re.compile(rf"^\| {re.escape(row[0])} \|.*", re.MULTILINE)
    for name in "README.md", "docs/performance.md", "benchmarks/README.md":
        page = ROOT / name
        text = stale.sub(lambda _: line(row), page.read_text("utf-8"))
        page.write_text(text, "utf-8")


def folder_of(packages: Packages) -> Path:
    return Path(next(iter(packages.values())).__file__).parent.parent


def feature(package: Any, name: str) -> Any:
    return importlib.import_module(f"{package.__name__}.{name}")

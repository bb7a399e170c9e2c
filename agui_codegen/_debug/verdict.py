"""Gathers what `validate` finds. A source that cannot be read does not hide the others."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._files import display_name
from .._problems import CodegenError, Problem
from .._terminal import one_line
from .captures.reading import read_capture, say_what_was_read
from .findings import Finding, as_json, as_text
from .live.endpoint import Endpoint
from .package import Package
from .validation import validate_recording

if TYPE_CHECKING:
    from .package import agui


@dataclass
class Verdict:
    package: Package
    request: agui.RunAgentInput | None
    findings: list[Finding] = field(default_factory=list)
    has_read_any: bool = False
    _events: int = 0
    _runs: list[dict[str, str]] = field(default_factory=list)
    _unread: list[tuple[str, Problem]] = field(default_factory=list)

    @property
    def problems(self) -> list[Problem]:
        return [problem for _, problem in self._unread]

    def add_file(self, path: Path) -> None:
        with self._reading(display_name(path)):
            recordings = read_capture(path, self.package)
            say_what_was_read(recordings, has_input=self.request is not None)
            for recording in recordings:
                self.findings += validate_recording(
                    self.package, recording, self.request
                )
                self._events += len(recording.frames)

    def add_endpoint(self, endpoint: Endpoint, seconds: float) -> None:
        from .live.probe import validate_endpoint  # Slow to import.

        with self._reading(endpoint.name):
            stream, found, outcome = validate_endpoint(
                self.package, endpoint, seconds, self.request
            )
            self.findings += found
            self._events += len(stream.frames)
            self._runs.append({"file": endpoint.name, "outcome": outcome})

    def as_text(self) -> str:
        runs = [one_line(f"{r['file']}: outcome: {r['outcome']}") for r in self._runs]
        return "\n".join([*runs, as_text(self.findings, self._events)])

    def as_json(self) -> dict[str, Any]:
        result = as_json(self.findings) | ({"runs": self._runs} if self._runs else {})
        errors = [
            {"file": file, "message": problem.message, "remedy": problem.remedy}
            for file, problem in self._unread
        ]
        return result | ({"valid": False, "errors": errors} if errors else {})

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except CodegenError as error:
            self._unread += [(name, problem) for problem in error.problems]
        else:
            self.has_read_any = True

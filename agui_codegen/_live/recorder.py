"""Copies each answer's body to a file, as it arrives."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import httpx

from .._files import STDIN
from .._problems import failure
from .connection import new_client


def check_destination(path: Path, request: Path | None) -> None:
    if path == STDIN:
        raise failure("--record", "the run is shown on stdout", "name a file")
    with suppress(OSError):  # A file that is not there yet is no other.
        if request and path.samefile(request):
            raise failure(path, "it is also the --input", "record to another file")


@contextmanager
def recording_client(path: Path, silence: float) -> Iterator[httpx.Client]:
    tape = _Tape(path)
    try:
        with new_client(partial(_Recorder, tape), silence) as client:
            yield client
    finally:
        tape.close()


class _Tape:
    """The file. What it held is kept until there is something to put in its place."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._has_begun = False
        self._tail = b"\n\n"
        with self._writing():
            self._file: BinaryIO = path.open("ab")

    def start_body(self) -> None:
        if not self._has_begun and self._path.is_file():
            with self._writing():
                self._file.truncate(0)
        self._has_begun = True
        if self._tail != b"\n\n":  # A cut body must not run into the next.
            self.write(b"\n\n")

    def write(self, chunk: bytes) -> None:
        self._tail = (self._tail + chunk)[-2:]
        with self._writing():
            self._file.write(chunk)
            self._file.flush()

    def close(self) -> None:
        with suppress(OSError):  # Only a write that was already reported is left.
            self._file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"cannot write it: {error.strerror}"
            raise failure(self._path, problem, "record to another file") from None


@dataclass
class _CopiedBody(httpx.SyncByteStream):
    response: httpx.Response
    tape: _Tape

    def __iter__(self) -> Iterator[bytes]:
        self.tape.start_body()
        for chunk in self.response.iter_bytes():
            self.tape.write(chunk)
            yield chunk

    def close(self) -> None:
        self.response.close()


class _Recorder(httpx.Client):
    def __init__(self, tape: _Tape, timeout: httpx.Timeout) -> None:
        super().__init__(timeout=timeout)
        self._tape = tape

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        response = super().send(request, **options)
        if not response.is_success:
            return response
        headers = response.headers.copy()
        headers.pop("content-encoding", None)  # The copy is already decompressed.
        return httpx.Response(
            response.status_code,
            headers=headers,
            stream=_CopiedBody(response, self._tape),
            request=request,
            extensions=response.extensions,
        )

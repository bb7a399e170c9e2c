"""Copies each request and its answer's body to a file, as that arrives."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import httpx

from ..._files import STDIN
from ..._problems import failure
from ..captures.recording import REQUEST_COMMENT
from ..captures.wrappers import is_request
from .connection import new_client


def check_destination(path: Path, request: Path | None) -> None:
    if path == STDIN:
        raise failure("--record", "the run is shown on stdout", "name a file")
    with suppress(OSError):  # A file that is not there cannot be the input.
        if request and path.samefile(request):
            raise failure(path, "it is also the --input", "record to another file")


@asynccontextmanager
async def recording_client(
    path: Path, silence: float
) -> AsyncIterator[httpx.AsyncClient]:
    file = _RecordingFile(path)
    try:
        async with new_client(partial(_Recorder, file), silence) as client:
            yield client
    finally:
        file.close()


class _RecordingFile:
    """The file. What it held is kept until there is something to put in its place."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._has_begun = False
        self._tail = b"\n\n"
        with self._writing():
            self._file: BinaryIO = path.open("ab")

    def start_body(self, request: httpx.Request) -> None:
        if not self._has_begun and self._path.is_file():
            with self._writing():
                self._file.truncate(0)
        self._has_begun = True
        if self._tail != b"\n\n":  # A cut body must not run into the next.
            self.write(b"\n\n")
        # A request that resumes or catches up begins no turn.
        data = json.loads(request.content or "null")
        if is_request(data) and "last-event-id" not in request.headers:
            data["forwardedProps"] = {}  # Credentials travel in it.
            self.write(f"{REQUEST_COMMENT}{json.dumps(data)}\n\n".encode())

    def write(self, chunk: bytes) -> None:
        self._tail = (self._tail + chunk)[-2:]
        with self._writing():
            self._file.write(chunk)
            self._file.flush()

    def close(self) -> None:
        with suppress(OSError):  # Only a failed write is left, and it was reported.
            self._file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"cannot write it: {error.strerror}"
            raise failure(self._path, problem, "record to another file") from None


@dataclass
class _CopiedBody(httpx.AsyncByteStream):
    response: httpx.Response
    file: _RecordingFile

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self.file.start_body(self.response.request)
        async for chunk in self.response.aiter_bytes():
            self.file.write(chunk)
            yield chunk

    async def aclose(self) -> None:
        await self.response.aclose()


class _Recorder(httpx.AsyncClient):
    def __init__(self, file: _RecordingFile, timeout: httpx.Timeout) -> None:
        super().__init__(timeout=timeout)
        self._file = file

    async def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        response = await super().send(request, **options)
        if not response.is_success:
            return response
        headers = response.headers.copy()
        headers.pop("content-encoding", None)  # The copy is already decompressed.
        return httpx.Response(
            response.status_code,
            headers=headers,
            stream=_CopiedBody(response, self._file),
            request=request,
            extensions=response.extensions,
        )

"""Shows what hostile or unlucky input costs, each case in a process with capped memory."""

import importlib
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from .report import BACKENDS, Packages, Row, folder_of, line
from .timing import Job, best_times

MIB = 1024 * 1024
MEMORY_CAP = 1024 * MIB

Case = Callable[[Any], str]
Spoiler = Callable[[list[object]], list[object]]

_IDS = {"threadId": "t", "runId": "r"}
_START = {"type": "RUN_STARTED", **_IDS}
_MESSAGE = {"id": "00000", "role": "user", "content": "Hello"}


def _json(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode()


def _push(agui: Any, *frames: object) -> None:
    consumer = agui.Consumer()
    for frame in _START, *frames:
        consumer.push(frame)


def _refuse(error: type[Exception], job: Job) -> None:
    with suppress(error):
        job()
        sys.exit(f"expected {error.__name__}, but the input was accepted")


def _refusal(agui: Any, *jobs: Job) -> str:
    start = time.process_time()
    for job in jobs:
        _refuse(agui.LimitError, job)
    return f"refused in {time.process_time() - start:.2f} s"


def malformed(spoil: Spoiler, size: int, way: str, agui: Any) -> str:
    """Compare a list of messages with a spoilt one of about as many bytes."""
    head = _IDS if way == "decode_input" else {"type": "MESSAGES_SNAPSHOT"}
    read = partial(_push, agui) if way == "Consumer" else getattr(agui, way)
    count = size // len(_json(_MESSAGE))
    messages: list[object] = [{**_MESSAGE, "id": str(n)} for n in range(count)]
    valid = partial(read, _json({**head, "messages": messages}))
    spoilt = partial(read, _json({**head, "messages": spoil(messages)}))
    faulty = partial(_refuse, agui.DecodeError, spoilt)
    times = best_times({"valid": valid, "faulty": faulty}, rounds=3)
    return f"{times['faulty'] / times['valid']:.1f}x"


def _all_numbers(messages: list[object]) -> list[object]:
    return [1] * (len(_json(messages)) // len("1,"))


def _last_faulty(messages: list[object]) -> list[object]:
    return [*messages, {**_MESSAGE, "content": 1}]


def copies(seed: object, doublings: int, repeats: int, agui: Any) -> str:
    """Double a value, and then copy the result, with one patch for each copy."""
    paths = ["/a/-"] * doublings + [f"/{n}" for n in range(repeats)]
    patches = [
        {"type": "STATE_DELTA", "delta": [{"op": "copy", "from": "/a", "path": path}]}
        for path in paths
    ]
    snapshot = {"type": "STATE_SNAPSHOT", "snapshot": {"a": [seed]}}
    return _refusal(agui, partial(_push, agui, *map(_json, [snapshot, *patches])))


def reading(read: Callable[[Any], object], agui: Any) -> str:
    """Compare a call with one of ten times the text, reading after each event."""
    api = importlib.import_module(f"{agui.__name__}.client")

    def run(deltas: int) -> None:
        def answer(request: httpx.Request) -> httpx.Response:
            ids = {key: json.loads(request.content)[key] for key in _IDS}
            call = {"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "f"}
            texts = ['{"text":"', *["a few more words of text. "] * deltas, '"}']
            events = [
                {"type": "RUN_STARTED", **ids},
                *({**call, "delta": text} for text in texts),
                {"type": "RUN_FINISHED", **ids},
            ]
            body = b"".join(b"data: %b\n\n" % _json(event) for event in events)
            headers = {"content-type": "text/event-stream"}
            return httpx.Response(200, headers=headers, content=body)

        with httpx.Client(transport=httpx.MockTransport(answer)) as http:
            client = api.Client("http://agent.invalid", http_client=http)
            deque((read(client) for _ in client.run("Write")), maxlen=0)

    times = best_times({"short": partial(run, 1000), "long": partial(run, 10_000)}, 2)
    return f"{times['long'] / times['short']:.1f}x"


def oversize(agui: Any) -> str:
    """Give each way in and out a little more than a frame may hold."""
    text = "x" * agui.Limits().max_frame_bytes
    data = _json({**_IDS, "messages": [], "state": text})
    return _refusal(
        agui,
        partial(agui.decode, agui.RunAgentInput, data),
        partial(agui.decode_input, data),
        partial(agui.encode, agui.StateSnapshotEvent(snapshot=text)),
        partial(_push, agui, memoryview(data)),
    )


CASES: dict[str, Case] = {
    **{
        f"Malformed {where}, {size // 1024:,} KiB, `{way}`": partial(
            malformed, spoil, size, way
        )
        for where, spoil in (("throughout", _all_numbers), ("at the end", _last_faulty))
        for way in ("decode_input", "decode_event", "Consumer")
        for size in (MIB // 8, 2 * MIB)
    },
    "3.5 KB of `copy` patches": partial(copies, {}, 17, 30),
    "18 doublings of a 10 KB string": partial(copies, "x" * 10_000, 18, 0),
    "`partial_arguments`, 10x the text": partial(
        reading, lambda client: client.partial_arguments("c")
    ),
    "`pending_tool_calls`, 10x the text": partial(
        reading, lambda client: client.pending_tool_calls
    ),
    "Past the frame limit, four ways": oversize,
}


def _measure(label: str, folder: str, backend: str) -> str:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    sys.path.insert(0, folder)
    figure = CASES[label](importlib.import_module(f"agui_{backend}"))
    return f"{figure}, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MiB"


def _in_own_process(label: str, folder: str, backend: str) -> str:
    # A child of the fork server does not inherit this process's peak of memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        try:
            return pool.submit(_measure, label, folder, backend).result()
        except (MemoryError, BrokenProcessPool):
            return "**out of memory**"
        except SystemExit as failure:
            return f"**{failure}**"


def costs(packages: Packages) -> Iterator[Row]:
    return _rows(str(folder_of(packages)))


def _rows(folder: str, words: Sequence[str] = ()) -> Iterator[Row]:
    for label in CASES:
        if not words or any(word in label for word in words):
            yield [label, *(_in_own_process(label, folder, b) for b in BACKENDS)]


def main(words: list[str]) -> None:
    """Print the table. With words, only the rows whose label has one of them."""
    import agui_codegen  # Here, so that it takes none of a child's memory.

    with tempfile.TemporaryDirectory() as folder:
        for backend in BACKENDS:
            out = Path(folder, f"agui_{backend}")
            agui_codegen.generate(out=out, backend=backend, extras=["client"])
        print(line(["Input", *BACKENDS]), line(["---"] * 4), sep="\n")
        for row in _rows(folder, words):
            print(line(row), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

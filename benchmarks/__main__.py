"""Prints the figures of docs/performance.md and benchmarks/README.md."""

import argparse
import importlib
import platform
import sys
import tempfile
from pathlib import Path

import agui_codegen

from . import (
    chat,
    codec,
    commands,
    consumer,
    costs,
    drop_in,
    protobuf,
    runs,
    server,
    sizes,
    startup,
    states,
    turns,
    workers,
)
from .report import BACKENDS, line, update_docs

MEASURES = {
    measure.__name__: measure
    for measure in (
        codec.decoding,
        codec.encoding,
        codec.requests,
        codec.converting,
        protobuf.protobuf,
        server.serving,
        server.serving_recorded,
        server.redacting,
        drop_in.drop_in,
        states.states,
        chat.chatting,
        runs.storing,
        workers.writing,
        workers.waiting,
        turns.turns,
        consumer.consuming,
        consumer.receiving,
        consumer.scaling,
        consumer.memory,
        startup.starting,
        startup.generating,
        commands.checking,
        commands.debugging,
        commands.long_files,
        costs.costs,
        sizes.sizes,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"any of: {', '.join(MEASURES)}")
    parser.add_argument("--update", action="store_true", help="write them to the docs")
    options = parser.parse_args()
    if unknown := set(options.measures) - MEASURES.keys():
        parser.error(f"no such measure: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        for backend in BACKENDS:
            out = Path(folder, f"agui_{backend}")
            agui_codegen.generate(
                out=out,
                backend=backend,
                extras=["client", "openai", "protobuf", "runs"],
            )
        sys.path.insert(0, folder)
        packages = {name: importlib.import_module(f"agui_{name}") for name in BACKENDS}
        print(f"Python {platform.python_version()} on {platform.machine()}\n")
        print(line(["Work", "Peer", *BACKENDS]), line(["---"] * 5), sep="\n")
        for name in options.measures or MEASURES:
            for row in MEASURES[name](packages):
                print(line(row), flush=True)
                if options.update:
                    update_docs(row)


main()

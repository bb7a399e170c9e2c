"""Packages for the tests. Each is generated once for all workers, and is not formatted."""

import fcntl
import hashlib
import importlib
import json
import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from uuid import uuid4

BACKENDS = ("pydantic", "dataclasses", "msgspec")
EXTRAS = ("client", "openai", "protobuf", "runs", "server")


def package_files(schema=None, config=None, **options):
    """Return `{path: text}`, as `generate` would write it but for the layout."""
    if python := os.environ.get("AGUI_GENERATOR_PYTHON"):
        return _in_another_environment(python, schema, config, options)
    from agui_codegen._config import load_options
    from agui_codegen._emit.package import build_package, read_protocol

    (chosen,) = load_options(config and Path(config)).selected(
        schema=schema and Path(schema),
        **{k: tuple(v) if isinstance(v, list) else v for k, v in options.items()},
    )
    protocol = read_protocol(chosen.schema, chosen.sources)
    return build_package(protocol, chosen, formatted=False)


def _in_another_environment(python, *job):
    """Under `.ci/versions`, this environment has only the package's libraries."""
    environment = {k: v for k, v in os.environ.items() if k != "AGUI_GENERATOR_PYTHON"}
    command = [python, __file__]
    answer = subprocess.check_output(command, input=pickle.dumps(job), env=environment)
    outcome = pickle.loads(answer)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def build(folder, schema=None, **options):
    """Generate a package, and import it nested under a name of its own."""
    parent = f"app_{uuid4().hex}"
    if isinstance(schema, dict):
        (folder / f"{parent}.json").write_text(json.dumps(schema), "utf-8")
        schema = folder / f"{parent}.json"
    write_files(folder / parent / "vendor/protocol", package_files(schema, **options))
    return _imported(folder, parent)


def once(folder, name, make):
    """Return `folder/name`, which `make` has filled, in this worker or in another."""
    target, done = folder / name, folder / f"{name}.done"
    with open(folder / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            target.mkdir(exist_ok=True)
            make(target)
            done.touch()
    return target


def build_once(folder, schema=None, **options):
    """As `build`, but all who ask for the same package share it, so none may change it."""
    key = json.dumps([schema, options], default=str, sort_keys=True)
    parent = f"app_{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    def make(target):
        source = schema
        if isinstance(schema, dict):
            source = target / "schema.json"
            source.write_text(json.dumps(schema), "utf-8")
        write_files(target / "vendor/protocol", package_files(source, **options))

    once(folder, parent, make)
    return _imported(folder, parent)


def _imported(folder, parent):
    sys.path.insert(0, str(folder))
    try:
        importlib.invalidate_caches()
        return importlib.import_module(f"{parent}.vendor.protocol")
    finally:
        sys.path.remove(str(folder))


class Packages(Mapping):
    """The package with every feature, by backend. Each is built when first used."""

    def __init__(self, folder):
        self._folder, self._built = folder, {}

    def __getitem__(self, backend):
        if backend not in self._built:
            self._built[backend] = build_once(
                self._folder, backend=backend, extras=EXTRAS
            )
        return self._built[backend]

    def __iter__(self):
        return iter(BACKENDS)

    def __len__(self):
        return len(BACKENDS)


if __name__ == "__main__":
    from agui_codegen import CodegenError

    schema, config, options = pickle.load(sys.stdin.buffer)
    try:
        outcome = package_files(schema, config, **options)
    except CodegenError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)

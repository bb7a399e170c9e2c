"""Asks a project's interpreter for the JSON Schemas of its own types."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._config import Options, Payloads, Source, find_config
from .._emit.package import build_package, read_protocol
from .._output.temporary import temporary_package
from .._problems import CodegenError, Problem, failure
from .._resources import DEFAULT_SCHEMA

_SCRIPT = Path(__file__).with_name("own_types_script.py")
_TIMEOUT_SECONDS = 120
_CHOOSE = "pass --python with the interpreter of the project's environment"
_REMEDIES = {
    "environment": f"install what is missing, or {_CHOOSE}",
    "name": "correct the name in [tool.agui-codegen.payloads]",
    "import": "make the module import without an error",
    "type": "change the type, or give a schema in its place",
}


@contextmanager
def payloads_as_schemas(
    options: Options,
    config: Path | None = None,
    python: str | None = None,
    *,
    keeps_names: bool = False,
) -> Iterator[Payloads]:
    """Give the payloads with a file in place of each own type, until the block ends.

    `config` and `python` are the flags of those names. Without own types, nothing is run.
    Two modules may each have an `Item`, so types are numbered unless `keeps_names`.
    """
    payloads = options.payloads
    if not payloads.own:
        yield payloads
        return
    project = (config or find_config() or Path("pyproject.toml")).absolute().parent
    interpreter = _interpreter(python, project)
    with temporary_package(_describing_package(options)) as package:
        folder = package.parent
        answers = _ask(interpreter, project, package, payloads)
        files = payloads.by_kind
        for number, ((kind, name), reference) in enumerate(payloads.own.items()):
            answer, is_tool = answers[number], kind == "tool"
            if not keeps_names:
                answer["parameters"] = _numbered(answer["parameters"], number)
            file = folder / f"{reference.replace(':', '-')}{'-tool' * is_tool}.json"
            content = {"name": reference, **answer} if is_tool else answer["parameters"]
            file.write_text(json.dumps(content))
            files[kind][name] = Source(file, "")
        yield replace(payloads.with_schemas(files), own={})


def _numbered(schema: dict[str, Any], number: int) -> Any:
    """Put a number in front of the name of a schema, and of each that it defines."""
    prefix = f"Own{number}"
    definitions = {prefix + name: it for name, it in schema.get("$defs", {}).items()}
    text = json.dumps(schema | {"title": prefix, "$defs": definitions})
    return json.loads(text.replace('"$ref": "#/$defs/', f'"$ref": "#/$defs/{prefix}'))


def _interpreter(python: str | None, project: Path) -> str:
    """Take `--python`, the active virtual environment, the project's `.venv`, or our own."""
    active, local = os.environ.get("VIRTUAL_ENV"), project / ".venv"
    if active == sys.prefix and "PRE_COMMIT" in os.environ:
        active = None  # pre-commit activates the hook's, which lacks the project's libraries.
    chosen = str(python or active or (local if local.is_dir() else sys.executable))
    scripts = Path(chosen, "Scripts" if os.name == "nt" else "bin")
    found = shutil.which(chosen) or shutil.which("python", path=scripts)
    if found is None:
        raise failure(chosen, "no Python is there to import your own types", _CHOOSE)
    return os.path.abspath(found)


def _describing_package(options: Options) -> dict[str, str]:
    """The types are described by the very code that reads them in the project."""
    wanted = Options(
        backend=options.backend,
        only=("codec",),
        payloads=Payloads(own=options.payloads.own),
    )
    return build_package(read_protocol(DEFAULT_SCHEMA), wanted, formatted=False)


def _ask(interpreter: str, project: Path, package: Path, payloads: Payloads) -> Any:
    """The answer comes in a file, since the project's modules may print."""
    folder = package.parent
    exchange, log = folder / "exchange.json", folder / "log.txt"
    question = {
        "path": [str(project / "src"), str(project), str(folder)],
        "package": package.name,
        "types": [[*key, it] for key, it in payloads.own.items()],
    }
    exchange.write_text(json.dumps(question))
    try:
        with log.open("wb") as output:
            subprocess.run(
                [interpreter, "-B", "-c", _SCRIPT.read_text("utf-8"), exchange],
                cwd=project,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=output,
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
    except subprocess.TimeoutExpired:
        message = f"importing your own types took over {_TIMEOUT_SECONDS} seconds"
        remedy = "keep them in a module that starts nothing when it is imported"
        raise failure(interpreter, message, remedy) from None
    except OSError as error:
        message = f"cannot run it: {error.strerror}"
        raise failure(interpreter, message, _CHOOSE) from None
    answers = json.loads(exchange.read_text())
    if answers == question:
        last_words = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
        message = f"it did not describe your own types: {last_words or 'it just ended'}"
        raise failure(interpreter, message, _REMEDIES["environment"])
    if problems := [
        Problem(reference, f"{it['error']} (in {interpreter})", _REMEDIES[it["cause"]])
        for reference, it in zip(payloads.own.values(), answers, strict=True)
        if "error" in it
    ]:
        raise CodegenError(*problems)
    return answers

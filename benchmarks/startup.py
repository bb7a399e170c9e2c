"""The time to import a package, and to generate one."""

import sys
from collections.abc import Iterator

from .report import ROOT, Packages, Row, folder_of
from .timing import best_times, command


def starting(packages: Packages) -> Iterator[Row]:
    folder = folder_of(packages)
    modules = ["ag_ui.core", *(package.__name__ for package in packages.values())]
    command([sys.executable, "-m", "compileall", "-q", "."], folder)()
    jobs = {m: command([sys.executable, "-c", f"import {m}"], folder) for m in modules}
    times = best_times(
        {**jobs, "bare": command([sys.executable, "-c", ""], folder)}, 10
    )
    yield ["Import", *(f"{(times[m] - times['bare']) * 1000:.0f} ms" for m in modules)]


def generating(packages: Packages) -> Iterator[Row]:
    folder = folder_of(packages)
    schema = folder / "schema.json"  # A copy, so that it is checked as any user's is.
    schema.write_bytes((ROOT / "schema/1.0.json").read_bytes())
    plain = "--input-file-type jsonschema --formatters black --output plain.py"
    ours = [
        sys.executable,
        "-m",
        "agui_codegen",
        "generate",
        str(schema),
        "--out",
        "out",
    ]
    jobs = {
        "peer": command(
            [
                sys.executable,
                "-m",
                "datamodel_code_generator",
                "--input",
                schema,
                *plain.split(),
                "--output-model-type",
                "pydantic_v2.BaseModel",
            ],
            folder,
        ),
        **{name: command([*ours, "--backend", name], folder) for name in packages},
    }
    yield [
        "`generate`",
        *(f"{seconds:.1f} s" for seconds in best_times(jobs, 3).values()),
    ]

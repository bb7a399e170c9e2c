import os
import pickle
import subprocess

import pytest
from hypothesis import HealthCheck, settings

import agui_codegen
from tests.helpers import BACKENDS, build, submodule
from tests.released import generate_both

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

GENERATE = """
import pickle, sys, agui_codegen
arguments, options = pickle.load(sys.stdin.buffer)
try:
    outcome = agui_codegen.generate(*arguments, **options)
except agui_codegen.CodegenError as error:
    outcome = error
pickle.dump(outcome, sys.stdout.buffer)
"""


def generate_elsewhere(*arguments, **options):
    """Generate in another environment, as this one has only the package's libraries."""
    command = [os.environ["AGUI_GENERATOR_PYTHON"], "-c", GENERATE]
    job = pickle.dumps((arguments, options))
    outcome = pickle.loads(subprocess.check_output(command, input=job))
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


if "AGUI_GENERATOR_PYTHON" in os.environ:
    agui_codegen.generate = generate_elsewhere


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """Fresh output for each backend."""
    folder = tmp_path_factory.mktemp("packages")
    return {
        b: build(
            folder, backend=b, extras=["client", "openai", "protobuf", "runs", "server"]
        )
        for b in BACKENDS
    }


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    """A folder with the first release's output and today's, for each backend."""
    return generate_both(tmp_path_factory.mktemp("releases").resolve())


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def agui(packages, backend):
    return packages[backend]


@pytest.fixture
def api(agui):
    return submodule(agui, "client")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("AGUI_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr[-1]}"
    return report

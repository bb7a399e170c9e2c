import os

import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """Fresh output for each backend."""
    folder = tmp_path_factory.mktemp("packages")
    return {
        b: build(folder, backend=b, extras=["client", "openai", "server"])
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

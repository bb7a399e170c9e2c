import gc
import os
import sys
import zlib
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

from tests.building import BACKENDS, Packages, build_once, once
from tests.helpers import submodule
from tests.released import generate_both
from tests.remembering import remember_slow_steps

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Hundreds of child processes import the same modules, so compile them once.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Every package that a test imports stays, and each full collection walks them all.
gc.set_threshold(100_000)


def pytest_addoption(parser):
    parser.addoption(
        "--every-backend", action="store_true", help="run each test on every backend"
    )


def pytest_generate_tests(metafunc):
    """Logic is the same on every backend, so a test gets one, unless it is marked."""
    marks = list(metafunc.definition.iter_markers())
    is_chosen = any(m.name == "parametrize" and "backend" in m.args[0] for m in marks)
    if "backend" not in metafunc.fixturenames or is_chosen:
        return
    if metafunc.config.option.every_backend or any(
        mark.name == "every_backend" for mark in marks
    ):
        metafunc.parametrize("backend", BACKENDS)
    else:
        turn = zlib.crc32(metafunc.function.__name__.encode()) % len(BACKENDS)
        metafunc.parametrize("backend", [BACKENDS[turn]])


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """A temporary folder that all workers share."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "common"
    folder.mkdir(exist_ok=True)
    return folder.resolve()


@pytest.fixture(scope="session", autouse=True)
def remembered(common_folder):
    """The folder that has the results of the generator's slow steps."""
    if "AGUI_GENERATOR_PYTHON" not in os.environ:
        remember_slow_steps(common_folder / "remembered")
    return common_folder / "remembered"


@pytest.fixture(scope="session")
def built(common_folder):
    """`built(schema, backend=..., ...)` gives a package that is generated only once."""
    return partial(build_once, common_folder)


@pytest.fixture(scope="session")
def packages(common_folder):
    return Packages(common_folder)


@pytest.fixture(scope="session")
def releases(common_folder):
    """A folder with each release's output and today's, for each backend."""
    return once(common_folder, "releases", generate_both)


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

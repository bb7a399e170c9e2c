import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from uuid import uuid4

import pytest

from benchmarks.postgres import INITDB, postgres_server
from tests.helpers import submodule
from tests.package.runs.tabs import Obedient, Tab
from tests.package.runs.test_routes import host

REDIS = shutil.which("valkey-server") or shutil.which("redis-server")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def redis_process(folder, *options):
    """Start a real server on loopback, and yield it with its URL."""
    if not REDIS:
        pytest.skip("neither valkey-server nor redis-server is installed")
    port = free_port()
    command = [REDIS, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    command += options
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            assert any(b"Ready to accept" in line for line in process.stdout)
            yield process, f"redis://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with redis_process(tmp_path_factory.mktemp("redis")) as (_, url):
        yield url


@pytest.fixture(scope="session")
def postgres():
    """The tests of one process share it, so one that disturbs it puts it right."""
    if not INITDB:
        pytest.skip("PostgreSQL's initdb is not installed")
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_url(postgres):
    return postgres.url


@pytest.fixture
def runs(agui):
    return submodule(agui, "runs")


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def open_store(request, runs, tmp_path):
    """Each call gives another worker's view of the same, empty store."""
    if request.param == "sqlite":
        return lambda: runs.SQLiteStore(tmp_path / "runs.sqlite")
    url, name = request.getfixturevalue(f"{request.param}_url"), uuid4().hex
    if request.param == "postgres":
        return lambda: runs.PostgresStore(url, schema=name)
    return lambda: runs.RedisStore(url, prefix=name)


@pytest.fixture
def agent(agui):
    return Obedient(agui)


@pytest.fixture
def serve(agui, runs, agent, tmp_path):
    """Each call starts a worker, and gives a tab on it."""
    with ExitStack() as stack:

        def serve(store=None, agent=agent, **options):
            store = store or runs.SQLiteStore(tmp_path / "runs.sqlite")
            return Tab(agui, stack.enter_context(host(runs, agent, store, **options)))

        yield serve


@pytest.fixture
def tab(serve):
    return serve()


@pytest.fixture
def anyio_backend():
    return "asyncio"

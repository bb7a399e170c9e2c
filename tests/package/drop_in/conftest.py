import pytest

from tests.building import EXTRAS


@pytest.fixture(scope="session")
def agui(built):
    """A drop-in under another name, so that the real SDK can be imported beside it."""
    return built(drop_in=True, extras=EXTRAS)

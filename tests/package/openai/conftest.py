import pytest

from tests.helpers import submodule


@pytest.fixture
def chat(agui):
    return submodule(agui, "openai")

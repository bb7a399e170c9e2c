from contextlib import ExitStack

import pytest

from tests.browser.host import Assistant, host
from tests.browser.tabs import bundle, chromium
from tests.building import once
from tests.servers import serving


@pytest.fixture(scope="module")
def pages(common_folder):
    return once(common_folder, "pages", bundle)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def assistant(agui):
    return Assistant(agui)


@pytest.fixture
def open_tab(agui, assistant, browser, pages, library, tmp_path):
    """`open_tab(**query)` gives a tab on the library's page. Each test has its own store."""
    app = host(agui, assistant, pages, tmp_path / "runs.sqlite")
    with serving(app) as address, ExitStack() as tabs:

        def open_tab(thread="t", **options):
            tab = library(browser, address, thread=thread, **options)
            tabs.callback(tab.do, "close")
            return tab

        yield open_tab

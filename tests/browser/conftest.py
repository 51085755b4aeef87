from urllib.parse import urlsplit

import pytest

from tests.support.app import serving
from tests.support.browser import VIEWPORT, Screen, chromium


@pytest.fixture(scope="package")
def browser():
    with chromium("--disable-gpu") as running:  # an emulated GPU only slows the tests
        yield running


@pytest.fixture(scope="package")
def app_home(tmp_path_factory):
    return tmp_path_factory.mktemp("app-home")


@pytest.fixture(scope="package")
def app(app_home):
    with serving(app_home, env={"OPENAI_API_KEY": "key-from-the-environment"}) as running:
        yield running


@pytest.fixture(autouse=True)
def home(home, app_home, monkeypatch):
    """Runs that a test records appear in the app."""
    monkeypatch.setenv("STATEREEL_HOME", str(app_home))
    return app_home


@pytest.fixture
def visit(browser):
    """Opens a new browser profile. No test may leave a script error, an exception or a request to another host."""
    contexts, troubles = [], []

    def visit(url="", ignored=None, **options):
        contexts.append(browser.new_context(**{"viewport": VIEWPORT, "permissions": ["clipboard-read"]} | options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: (ignored and ignored in error.stack) or troubles.append(error.stack))
        contexts[-1].route(
            lambda address: urlsplit(address).hostname not in (None, "127.0.0.1"),
            lambda route: (troubles.append(route.request.url), route.abort()),
        )
        return Screen(page, url)

    yield visit
    for context in contexts:
        troubles += [text for page in context.pages for text in page.get_by_test_id("stException").all_inner_texts()]
        context.close()
    assert troubles == []


@pytest.fixture
def screen(visit, app):
    return visit(app.url)

"""Fixtures that share one Chromium, and one server for each dataset, among the browser tests."""

import os

import pytest

from tests.browser.driver import Tab, find_chromium, launch_chromium, start_server


@pytest.fixture(autouse=True)
def require_chromium(browser):
    """Skip every test in this package if Chromium is not installed."""


@pytest.fixture(scope="package")
def browser():
    if find_chromium() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="package")
def example_server(isolated_cache):
    with start_server() as server:
        yield server


@pytest.fixture(scope="package")
def rice_server(isolated_cache, real_data):
    directory = real_data / "panels" / "rice44k"
    options = "--phenotypes", directory / "phenotypes.csv", "--group-column", "Sub-population"
    with start_server(directory / "rice.bed", *options) as server:
        yield server


def assert_no_errors(tab, log_offset):
    """Assert that `tab` recorded no error, and that the server's log has no traceback after `log_offset`."""
    assert not tab.errors, "\n".join(dict.fromkeys(tab.errors))
    assert "Traceback" not in tab.server.log[log_offset:], tab.server.log[log_offset:]


@pytest.fixture
def open_tab(browser):
    """A factory of tabs in new browser contexts, for tests that need another server, viewport or network route."""
    log_offsets = {}

    def create_tab(server, **viewport):
        tab = Tab(browser, server, **viewport)
        log_offsets[tab] = len(server.log)
        return tab

    yield create_tab
    for tab in log_offsets:
        tab.context.close()
    for tab, log_offset in log_offsets.items():
        assert_no_errors(tab, log_offset)


@pytest.fixture(scope="package")
def shared_tab(browser):
    """One tab for most tests, so that Chromium compiles the scripts only once. Each page load is a new session."""
    return Tab(browser, None)


def use_shared_tab(tab, server):
    """Yield `tab` connected to `server`, then restore its state and check it for errors."""
    tab.server, log_offset = server, len(server.log)
    tab.errors.clear()
    viewport_size = tab.page.viewport_size
    yield tab
    if tab.page.url.startswith(server.url):
        tab.page.evaluate("sessionStorage.clear()")  # The next test must not continue this session.
    tab.page.goto("about:blank")
    tab.page.set_viewport_size(viewport_size)
    assert_no_errors(tab, log_offset)


@pytest.fixture
def tab(shared_tab, example_server):
    yield from use_shared_tab(shared_tab, example_server)


@pytest.fixture
def rice_tab(shared_tab, rice_server):
    yield from use_shared_tab(shared_tab, rice_server)

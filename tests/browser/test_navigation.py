"""Navigation: the loading bar, browser history, a narrow window, and a lost connection."""

import psutil
import pytest
from playwright.sync_api import expect

from tests.browser.driver import start_server


@pytest.mark.slow
def test_the_loading_bar_the_history_and_the_lost_connection_dialog(open_tab):
    with start_server() as server:
        tab = open_tab(server, width=420).open(page="structure")
        loading_bar, server_process = tab.page.locator("#loading-bar.active"), psutil.Process(server.process.pid)
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 420
        expect(tab.page.locator(".MuiTabs-scrollButtons:visible")).to_have_count(2)

        tab.select_option("y", "PC3")
        server_process.suspend()
        tab.page.get_by_role("tab", name="Data").click()
        expect(loading_bar).to_have_count(1)
        server_process.resume()
        expect(tab.get_card("receipt")).to_be_visible()
        expect(loading_bar).to_have_count(0)

        tab.page.go_back()
        expect(tab.get_card("pca")).to_contain_text("PC3")
        assert tab.page.url.endswith("page=structure&y=3")
        tab.page.go_forward()
        expect(tab.get_card("receipt")).to_be_visible()

        # `open_page` waits for the loading bar, which stays active until the URL has changed.
        assert "page=linkage" in tab.open_page("Linkage").page.evaluate("location.search")
        server_process.suspend()  # The second Back then precedes the response to the first.
        tab.page.go_back()
        tab.page.go_back()
        server_process.resume()
        expect(tab.get_card("pca")).to_be_visible()
        tab.wait_until_idle().page.go_forward()
        expect(tab.get_card("receipt")).to_be_visible()
        tab.page.go_forward()
        assert "page=linkage" in tab.page.url
    expect(tab.page.get_by_role("dialog")).to_contain_text("connection to gpviz is lost")
    tab.page.goto("about:blank")
    tab.errors[:] = [error for error in tab.errors if "ERR_CONNECTION" not in error]  # The attempts to reconnect.

"""The application shell under plain `panel serve`."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.driver import PANEL_SERVE_COMMAND, start_server


@pytest.mark.slow
def test_panel_serve_applies_a_link_and_serves_the_lessons(open_tab):
    with start_server(Path(__file__).parents[2] / "dashboard" / "app.py", command=PANEL_SERVE_COMMAND) as server:
        tab = open_tab(server).open("/app", example="wheat", page="structure", x="3", y="<b>99</b>")
        expect(tab.page.get_by_text("The link sets y to '<b>99</b>'")).to_be_visible()
        assert "PC3" in tab.get_card_text("pca")

        # The first click on a widget that arrived in a patch must reach the server.
        tab.open_page("Data").click_button("Load your own files")
        expect(tab.page.get_by_text("Drop them here").last).to_be_visible()
        assert "example=wheat" in tab.page.url

        tab.open("/app", data="own", page="accuracy", trait="of an upload")
        expect(tab.page.get_by_text("does not have the data")).to_be_visible()

        tab.page.goto(f"{server.url}/app{tab.page.get_by_role('link', name='Lessons').get_attribute('href')}")
        expect(tab.page.get_by_role("heading", name="Try this")).to_be_visible()
        tab.page.goto("about:blank")

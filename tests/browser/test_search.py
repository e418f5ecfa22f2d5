"""The search box, the highlight of a selection, and enlarged cards."""

import io

import numpy as np
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import expect

from gpviz.plots.highlight import SELECTION_COLOR
from tests.browser.driver import find_source


def count_highlight_pixels(tab, figure):
    image = Image.open(io.BytesIO(tab.get_card(figure).locator(".bk-events").first.screenshot())).convert("RGB")
    return (np.abs(np.asarray(image, dtype=int) - ImageColor.getrgb(SELECTION_COLOR)).max(axis=2) < 30).sum()


@pytest.mark.slow
def test_a_selection_and_a_found_line_are_visible_on_other_pages(tab):
    tab.open(page="structure")
    assert count_highlight_pixels(tab, "pca") == 0
    tab.draw_lasso("pca", [(0.1, 0.2), (0.8, 0.2), (0.8, 0.6), (0.1, 0.6)])
    for title, figure in (("Accuracy", "observed"), ("Selection", "index-ranking")):
        tab.open_page(title).get_card(figure).locator("canvas").first.wait_for()
        assert count_highlight_pixels(tab.wait_until_idle(), figure) > 100, figure

    line_id = find_source(tab.get_plot_data("index-ranking"), "line")["line"][-1]
    tab.find_name(line_id)
    expect(tab.get_card("shortlist").locator(".found")).to_have_attribute("data-line", line_id)
    tab.open_page("Structure").wait_for_plot_data("pca", lambda sources: len(sources) == 2)
    assert find_source(tab.get_plot_data("pca"), "ring_label")["ring_label"] == [line_id]
    tab.click_button(f"Remove {line_id}").wait_for_plot_data("pca", lambda sources: len(sources) == 1)

    card = tab.get_card("scree")
    card.get_by_role("button", name="Enlarge").click()
    plot = card.locator(".bk-events").first
    tab.page.wait_for_function("plot => plot.offsetWidth > 1200 && plot.offsetHeight > 550", arg=plot.element_handle())
    tab.page.keyboard.press("Escape")
    tab.page.wait_for_function("plot => plot.offsetWidth < 700 && plot.offsetHeight < 400", arg=plot.element_handle())

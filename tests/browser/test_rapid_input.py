"""Rapid input, cancellation and reloading, none of which may leave a stale figure."""

import pytest
from playwright.sync_api import expect

import gpviz
from gpviz.examples import EXAMPLES
from tests.browser.driver import find_source
from tests.browser.test_training import get_training_ids


@pytest.mark.slow
def test_no_figure_is_stale_after_cancellation_new_data_rapid_input_or_a_reload(tab):
    page = tab.open(page="accuracy", models='["bayesb"]', transforms='["base"]', repeats=100).page
    run_button, cancel_button = (page.get_by_role("button", name=name) for name in ("Run (", "Cancel"))
    run_button.click()
    cancel_button.click()
    expect(tab.get_card("abilities")).to_contain_text("Cancelled")
    run_button.click()
    expect(tab.get_card("abilities").locator("progress")).to_be_visible()

    page.get_by_role("tab", name="Data").click()
    expect(tab.get_menu("example")).to_be_visible()
    tab.select_option("example", EXAMPLES["wheat"].label)
    expect(page.get_by_text(gpviz.example("wheat").summary()).first).to_be_visible()
    page.get_by_role("tab", name="Accuracy").click()
    expect(tab.get_card("abilities")).to_contain_text("Press Run")
    expect(tab.get_card("abilities").locator("canvas:visible")).to_have_count(0)

    for title in ("Structure", "Selection", "Training sets"):
        page.get_by_role("tab", name=title).click()
    expect(tab.get_card("chosen-lines")).to_be_visible()  # The Selection page has a `size` control too.
    size_input = tab.get_control("size")
    for size in (60, 0, 45, 31):
        size_input.fill(str(size))
        size_input.press("Enter")
    rows = tab.get_card("chosen-lines").locator("[data-line]")
    expect(rows).to_have_count(31)
    table_text = tab.wait_until_idle().get_card("chosen-lines").inner_text()
    size_input.fill("")
    size_input.press("Enter")
    expect(size_input).to_have_value("31")
    plotted_ids = get_training_ids(find_source(tab.get_plot_data("training-set"), "line"))
    assert plotted_ids == set(rows.evaluate_all("rows => rows.map(row => row.dataset.line)"))

    page.reload()
    expect(rows).to_have_count(31)
    assert tab.wait_until_idle().get_card("chosen-lines").inner_text() == table_text


@pytest.mark.slow
def test_a_page_fits_a_narrow_window_and_is_operable_by_keyboard(tab):
    tab.page.set_viewport_size({"width": 420, "height": 768})
    tab.open(page="structure")
    keyboard, plot_data = tab.page.keyboard, tab.get_plot_data("pca")
    for card in tab.page.locator(".figure-card:visible").all():
        box = card.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 420

    def move_focus_to(locator):
        for _ in range(80):
            keyboard.press("Tab")
            if locator.evaluate("element => element.matches(':focus')"):
                return
        raise AssertionError(f"The Tab key does not focus {locator}.")

    move_focus_to(tab.get_menu("y"))
    keyboard.press("Enter")
    expect(tab.page.locator(".MuiMenuItem-root:visible").first).to_be_focused()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        keyboard.press(key)
    expect(tab.get_card("pca").locator(".sentence")).to_contain_text("PC3")
    tab.wait_for_plot_change("pca", plot_data)

    table = tab.get_card("line-groups")
    move_focus_to(table.locator(".tabulator-tableholder"))
    keyboard.press("ArrowDown")
    keyboard.press("ArrowDown")
    keyboard.press("Space")
    expect(table.locator("[data-line]").nth(1)).to_have_attribute("aria-selected", "true")
    keyboard.press("Tab")  # The table has a single tab stop, so the focus leaves it.
    expect(table.get_by_text("How this is computed")).to_be_focused()

"""Downloads, which must always equal the screen."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import gpviz
from gpviz.io.write import encode_csv
from gpviz.plots.registry import find_figure
from gpviz_dashboard.pages import PAGES
from tests.browser.sections import iter_sections, list_visible_figures
from tests.dashboard.expected_outcomes import FAST_SETTINGS
from tests.dashboard.support import run_figure_code

_MAX_MENU_COUNT = 2


def assert_download_equals_screen(tab, figure, path):
    """Assert that the CSV at `path` holds the table of the card's Show Python code, and the lines on screen."""
    card = tab.wait_until_idle().get_card(figure)
    result, options = run_figure_code(card.locator("pre").last.text_content())
    expected_path = path.with_suffix(".expected")
    expected_path.write_bytes(encode_csv(gpviz.write_csv(find_figure(result, figure).get_table(result, **options))))
    actual = pd.read_csv(path)
    pd.testing.assert_frame_equal(actual, pd.read_csv(expected_path), rtol=1e-4, atol=1e-6, obj=figure)
    if row_ids := card.locator("[data-line]").evaluate_all("rows => rows.map(row => row.dataset.line)"):
        assert set(row_ids) <= set(actual["line"]), figure
        assert card.locator(".search-bar .hint").text_content() == f"{len(actual):,} rows", figure


def change_menu(tab, step):
    """Choose another option in one of the section's first menus, without waiting for the result."""
    menus = tab.page.locator(".MuiSelect-select:visible:not(.MuiSelect-multiple)")
    if not (menu_count := min(menus.count(), _MAX_MENU_COUNT)):
        return
    menus.nth(step % menu_count).click()
    items = tab.page.locator(".MuiMenuItem-root:visible")
    items.first.wait_for()
    if (other_items := items.and_(tab.page.locator("[aria-selected=false]"))).count():
        other_items.first.click()
    else:
        tab.page.keyboard.press("Escape")
    expect(items).to_have_count(0)


def check_cards(tab, *, has_rapid_input=True):
    """Download each card's CSV at once after a change of a control. Return the figures that gave a file."""
    checked_figures, downloads = [], []
    tab.page.on("download", save_download := lambda download: downloads.append(download))
    for step, figure in enumerate(dict.fromkeys(list_visible_figures(tab))):
        button = tab.get_card(figure).get_by_role("button", name="CSV")
        if not button.is_visible():
            continue
        button_handle = button.element_handle()
        if has_rapid_input:
            change_menu(tab, step)
        button_handle.dispatch_event("click")  # This works even if the card has begun to hide its stale figure.
        tab.page.wait_for_function("button => button.parentNode.ariaBusy === 'false'", arg=button_handle)
        tab.wait_until_idle()
        assert button.is_visible() or not downloads, figure  # Settings that wait for Run give no file.
        if button.is_visible():
            assert_download_equals_screen(tab, figure, (downloads or [tab.page.wait_for_event("download")])[0].path())
            checked_figures.append(figure)
        downloads.clear()
    tab.page.remove_listener("download", save_download)
    return checked_figures


def test_each_download_of_one_section_equals_its_screen_after_rapid_input(tab):
    assert {"kinship", "relatives"} <= set(check_cards(tab.open(page="structure", section="Relatives")))


@pytest.mark.slow
@pytest.mark.parametrize("page_name", PAGES.names)
def test_each_download_of_each_section_equals_its_screen_after_rapid_input(tab, page_name):
    tab.open(page=page_name, **FAST_SETTINGS)
    checked_figures = []
    for _section in iter_sections(tab):
        for figure in list_visible_figures(tab):
            if tab.get_card(figure).get_by_role("button", name="Figure", exact=True).is_visible():
                assert tab.download_figure(figure).read_bytes().startswith(b"%PDF"), figure
        checked_figures += check_cards(tab, has_rapid_input=page_name != "data")  # Its menus replace the dataset.
    assert checked_figures


def test_a_click_commits_typed_input_and_a_second_click_downloads_again(tab):
    tab.open(page="training", draws=2, exclude="list")
    button = tab.get_card("chosen-lines").get_by_role("button", name="CSV")
    tab.get_control("size").fill("17")
    first_table, second_table = (pd.read_csv(tab.download_file(button)) for _ in range(2))
    assert len(first_table) == 17
    assert first_table.equals(second_table)

    excluded_ids = list(first_table["line"][:2])
    tab.get_control("exclude_ids", "textarea").fill("\n".join(excluded_ids))
    line_ids = pd.read_csv(tab.download_file(button))["line"]
    assert len(line_ids) == 17
    assert not line_ids.isin(excluded_ids).any()


@pytest.mark.slow
def test_file_caption_and_screen_agree_on_the_chromosome(rice_tab):
    tab = rice_tab.open(page="linkage", chromosome=3)
    card = tab.get_card("ld-reach")
    expect(card.locator(".subset")).to_have_text("Chromosome: 3")
    with tab.page.expect_download() as download:
        card.get_by_role("button", name="CSV").click()
    table = pd.read_csv(download.value.path())
    assert download.value.suggested_filename == "ld-reach-chromosome-3.csv"
    assert set(table["chromosome"]) == {3}
    assert "Chromosome: 3" in tab.download_figure("ld-decay", "SVG, Column width").read_text(encoding="utf-8")

    card.get_by_role("columnheader", name="Half-decay distance").click()
    group_cells = card.locator(".tabulator-cell:first-child")
    expect(group_cells).to_have_text(list(table.sort_values("half_decay")["group"]))

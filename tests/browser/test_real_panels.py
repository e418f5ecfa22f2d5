"""Every section of every page on each real panel. A screenshot of each is saved in pytest's temporary directory."""

import json

import pytest

from gpviz.io.file_roles import assign_file_roles
from gpviz_dashboard.pages import PAGES
from tests.browser.driver import start_server
from tests.browser.sections import iter_sections, list_visible_figures
from tests.dashboard.expected_outcomes import FAST_SETTINGS, FIGURE, REAL_PANELS, get_expected_outcome
from tests.dashboard.support import contains_nan


def check_card(tab, figure, expected_outcome):
    """Assert that the card of `figure` has `expected_outcome`, and that a figure has table rows or plot data."""
    card, text = tab.get_card(figure), tab.get_card_text(figure)
    assert (tab.get_error_code(figure) or FIGURE) == expected_outcome, text
    assert not card.locator(".notice.error").count(), text
    assert not contains_nan(text)
    if expected_outcome == FIGURE and not card.locator(".tabulator-row:visible").count():
        card.locator("canvas:visible").first.wait_for()
        assert any(column for source in tab.get_plot_data(figure) for column in source.values()), figure


def build_server_arguments(directory, panel):
    """Return the arguments of `gpviz serve` for the `RealPanel` `panel` in `directory`."""
    options = assign_file_roles(sorted(directory.glob(panel.file_pattern))) | {"group-column": panel.group_column}
    genotypes = options.pop("genotypes")
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    return [genotypes[0] if isinstance(genotypes, list) else genotypes, *flags]


@pytest.mark.slow
@pytest.mark.parametrize("panel_name", REAL_PANELS)
def test_each_card_has_the_expected_outcome(panel_name, real_data, open_tab, tmp_path):
    panel, max_seconds = REAL_PANELS[panel_name], 35 if panel_name == "soynam" else 15
    with start_server(*build_server_arguments(real_data / "panels" / panel_name, panel)) as server:
        tab = open_tab(server, height=1750)
        for page_index, page_name in enumerate(PAGES.names):
            index_settings = {"traits": json.dumps([panel.index_trait])} if page_name == "selection" else {}
            tab.open(page=page_name, **FAST_SETTINGS, **index_settings)
            for section_index, (section, was_cancelled) in enumerate(iter_sections(tab, max_seconds)):
                for figure in list_visible_figures(tab):
                    if not (was_cancelled and "Cancelled" in tab.get_card_text(figure)):
                        check_card(tab, figure, get_expected_outcome(panel_name, f"{page_name}/{section}/{figure}"))
                tab.save_screenshot(tmp_path / f"{page_index}-{page_name}-{section_index}.png")
        tab.page.goto("about:blank")

"""The Structure page in a browser."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.driver import get_selected_ids


@pytest.mark.slow
def test_the_pca_of_rice_follows_its_controls_and_a_lasso_selects_lines_in_every_figure(rice_tab):
    tab = rice_tab.open(page="structure")
    [initial_points] = tab.get_plot_data("pca")
    assert len(initial_points["line"]) == 374
    assert "suggests 2 groups" in tab.get_card_text("scree")

    [updated_points] = tab.select_option("y", "PC3").wait_for_plot_change("pca", [initial_points])
    assert updated_points["x"] == initial_points["x"]
    assert updated_points["y"] != initial_points["y"]

    tab.draw_lasso("pca", [(0.17, 0.15), (0.17, 0.8), (0.42, 0.8), (0.42, 0.15)])
    expect(tab.page.get_by_role("button", name="selected lines")).to_be_visible()
    [points], [bars] = tab.wait_until_idle().get_plot_data("pca"), tab.get_plot_data("ancestry")
    selected_ids = set(get_selected_ids(points))
    assert 20 < len(selected_ids) < 374
    assert set(get_selected_ids(bars)) == selected_ids
    tab.get_card("line-groups").get_by_label("Search rows").fill(min(selected_ids))
    expect(
        tab.get_card("line-groups").locator(f'[data-line="{min(selected_ids)}"][aria-selected=true]')
    ).to_be_attached()

    tab.select_option("n_groups", "Infer 3")
    expect(tab.get_card("line-groups")).to_contain_text("3 groups were inferred")
    assert set(tab.get_plot_data("pca")[0]["group"]) == {"Group 1", "Group 2", "Group 3"}


@pytest.mark.slow
def test_diversity_is_displayed_and_the_kinship_matrix_follows_its_control(tab):
    tab.open(page="structure", section="Diversity")
    assert "Fst between" in tab.get_card_text("fst")
    tab.open_section("Relatives")
    expect(tab.get_card("ibd")).to_contain_text("across groups")
    plot_data = tab.get_plot_data("kinship")
    tab.select_option("kinship", "Identity by state").wait_for_plot_change("kinship", plot_data)
    matrix = pd.read_csv(tab.download_csv("kinship"), index_col=0)
    assert list(matrix.index) == list(matrix.columns)
    assert 0 < matrix.min(axis=None) < matrix.max(axis=None) <= 1

"""The Accuracy page in a browser."""

import pytest
from playwright.sync_api import expect


@pytest.mark.slow
def test_the_box_plots_follow_the_controls(tab):
    tab.open(page="accuracy", repeats=2)
    assert "Base – GBLUP" in tab.get_card_text("abilities")
    plot_data = tab.get_plot_data("abilities")
    plot_data = tab.select_option("trait", "Heading date").wait_for_plot_change("abilities", plot_data)
    assert "Heading date" in tab.get_card_text("abilities")
    tab.select_option("split", "Leave one group out").wait_for_plot_change("abilities", plot_data)
    assert "groups left out" in tab.get_card_text("abilities")

    tab.open_section("Learning schemes")
    expect(tab.get_card("schemes")).to_contain_text("Tested on")
    assert len(tab.wait_until_idle().get_plot_data("schemes")[0]["r"]) == 4


def test_the_grid_shows_partial_results_and_can_be_cancelled(tab):
    def count_filled_cells(plot_data):
        return sum(text.startswith("0") for text in plot_data[0]["text"])

    figure = "transform-by-model"
    tab.open(page="accuracy", section="Transform × model", seed=11)
    expect(tab.get_card(figure)).to_contain_text("Press Run for")
    tab.get_card(figure).locator("canvas").first.wait_for()
    initial_count = count_filled_cells(tab.get_plot_data(figure))
    tab.page.get_by_role("button", name="Run").click()
    tab.wait_for_plot_data(figure, lambda plot_data: plot_data and count_filled_cells(plot_data) > initial_count)
    tab.click_button("Cancel")
    assert "Cancelled" in tab.get_card_text(figure)
    assert initial_count < count_filled_cells(tab.get_plot_data(figure)) < 50


@pytest.mark.slow
def test_the_box_plots_on_rice_have_one_point_for_each_fold(rice_tab):
    rice_tab.open(page="accuracy", repeats=2)
    assert "within groups" in rice_tab.get_card_text("abilities").lower()
    plot_data = rice_tab.get_plot_data("abilities")
    points = rice_tab.fill_input("folds", 4).wait_for_plot_change("abilities", plot_data)[0]
    assert points["measure"].count("Predictive ability") == 2 * 4 * 2

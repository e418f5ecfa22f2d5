"""The Training sets page in a browser."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from gpviz.sampling.registry import get_method_label
from tests.browser.driver import find_source


def get_training_ids(points):
    """Return the IDs of the lines that the data source `points` marks as members of the training set."""
    return {line for line, role in zip(points["line"], points["role"], strict=True) if role.startswith("Selected")}


@pytest.mark.slow
def test_a_lasso_sets_the_targets_of_a_training_set_that_can_be_downloaded_and_scored(tab):
    tab.open(page="training", targets="selection", draws=3, realizations=3, methods='["r","best"]', sizes="[50]")
    plot_data = tab.get_plot_data("training-set")
    tab.draw_lasso("training-set", [(0.45, 0.18), (0.72, 0.18), (0.72, 0.5), (0.45, 0.5), (0.45, 0.2)])
    expect(tab.get_card("training-set")).to_contain_text(" target")
    points = find_source(tab.wait_for_plot_change("training-set", plot_data), "line")
    assert f" {len(points['selected'])} target" in tab.get_card_text("training-set")
    training_ids = get_training_ids(points)
    assert len(training_ids) == 50
    assert set(pd.read_csv(tab.download_csv("chosen-lines"))["line"]) == training_ids

    tab.open_section("Draw your own")
    expect(tab.get_card("method-ranking")).to_contain_text("Your set")
    sources = tab.wait_until_idle().get_plot_data("method-ranking")
    methods = {name for source in sources for name in source.get("method", [])}
    assert methods == {get_method_label("r"), get_method_label("best"), "Your set"}


@pytest.mark.slow
def test_both_scorings_are_displayed_together(tab):
    tab.open(page="training", section="Compare methods", realizations=3, methods='["u","r"]')
    plot_data = tab.get_plot_data("method-ranking")
    tab.select_option("score_on", "Both, side by side")
    assert len(find_source(tab.wait_for_plot_change("method-ranking", plot_data), "se")["r"]) == 4
    assert "on its own leftovers" in tab.get_card_text("method-ranking")


@pytest.mark.slow
def test_distances_on_rice_decrease_with_the_set_size(rice_tab):
    tab = rice_tab.open(page="training", draws=3)
    small_set_data = tab.get_plot_data("distances")
    large_set_data = tab.fill_input("size", 120).wait_for_plot_change("distances", small_set_data)
    medians = [find_source(plot_data, "median")["median"] for plot_data in (small_set_data, large_set_data)]
    assert all(small_set > large_set for small_set, large_set in zip(*medians, strict=True))
    assert "With 120 lines" in tab.get_card_text("distances")

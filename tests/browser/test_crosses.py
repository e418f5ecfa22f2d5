"""The Crosses page in a browser."""

import pandas as pd
from playwright.sync_api import expect

import gpviz
from tests.browser.driver import find_source


def get_selected_crosses(tab, figure):
    source = find_source(tab.get_plot_data(figure), "parent1")
    return [(source["parent1"][row], source["parent2"][row]) for row in source["selected"]]


def test_clicked_cross_is_linked_and_can_be_required(tab):
    tab.open(page="crosses", n_parents=8, size=4)
    plot = tab.get_card("cross-matrix").locator(".bk-events").first
    plot.click(position={"x": 0.4 * plot.bounding_box()["width"], "y": 0.6 * plot.bounding_box()["height"]})
    tab.wait_for_plot_data("mean-sd", lambda sources: find_source(sources, "parent1")["selected"])
    [cross] = get_selected_crosses(tab, "cross-matrix")
    assert get_selected_crosses(tab, "mean-sd") == [cross]
    expect(tab.get_card("progeny")).to_contain_text(" × ".join(cross))

    tab.open_section("Mating plan").click_button("Require")
    plot_data = tab.wait_until_idle().get_plot_data("frontier")
    tab.page.get_by_role("slider").locator("visible=true").first.press("Home")
    tab.wait_for_plot_change("frontier", plot_data)
    options = {"size": 4, "n_parents": 8, "diversity": 0, "required": [cross], "recombination_rate": 1}
    expected = gpviz.plan_matings(gpviz.example(), trait="Dry matter yield", **options).table
    pd.testing.assert_frame_equal(pd.read_csv(tab.download_csv("mating-plan")), expected, check_dtype=False, rtol=1e-4)
    tab.page.reload()
    expect(tab.page.get_by_text("Required: ")).to_contain_text(cross[0])

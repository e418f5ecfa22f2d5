"""The Linkage page in a browser."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from gpviz.transforms.registry import TRANSFORMS


@pytest.mark.slow
def test_decay_and_tagging_on_rice_follow_their_controls(rice_tab):
    tab = rice_tab.open(page="linkage")
    decay, tagging = tab.get_plot_data("ld-decay"), tab.get_plot_data("tagging-maf")
    assert set(decay[0]["group"]) == {"ADMIX", "AROMATIC", "AUS", "IND", "TEJ", "TRJ"}

    tab.select_option("lines", "IND")
    decay, tagging = tab.wait_for_plot_change("ld-decay", decay), tab.wait_for_plot_change("tagging-maf", tagging)
    assert set(decay[0]["group"]) == set(tagging[0]["group"]) == {"IND"}
    expect(tab.get_card("ld-decay")).to_contain_text("kb in IND.")

    tab.select_option("chromosome", "3")
    assert set(tab.wait_for_plot_change("ld-decay", decay)[0]["chromosome"]) == {"3"}
    curve = pd.read_csv(tab.download_csv("ld-decay"))
    assert set(curve["chromosome"]) == {3}
    assert curve["r2"].iloc[0] > 3 * curve["r2"].iloc[-1]

    adjusted_tagging = tab.toggle_switch("adjust").wait_for_plot_change("tagging-maf", tagging)
    assert max(adjusted_tagging[0]["tagging"]) < max(tagging[0]["tagging"])


@pytest.mark.slow
def test_concordance_and_transforms_follow_their_controls(tab):
    tab.open(page="linkage", section="Between groups")
    plot_data = tab.get_plot_data("ld-concordance")
    tab.select_option("first", "Narrow").wait_for_plot_change("ld-concordance", plot_data)

    tab.open_section("Transforms")
    expect(tab.get_card("marker-weights")).to_contain_text("LD keeps")
    plot_data = tab.get_plot_data("kinship-change")
    tab.select_option("transform", TRANSFORMS["pca"].label)
    points = tab.wait_for_plot_change("kinship-change", plot_data)[0]
    assert points["transformed"] == points["base"]

"""The Trait architecture page in a browser."""

import pytest
from playwright.sync_api import expect

from gpviz.association.scan import SCANS


@pytest.mark.slow
def test_the_scan_and_the_correlations_follow_their_controls(tab):
    tab.open(page="architecture")
    assert "false discovery rate of 5%" in tab.get_card_text("manhattan")
    plot_data = tab.get_plot_data("qq")
    tab.select_option("method", SCANS["loco"].label).wait_for_plot_change("qq", plot_data)
    assert "level of 1%" in tab.get_card_text("manhattan")

    tab.open_section("Heritability and correlations")
    expect(tab.get_card("genomic-correlations")).to_contain_text("of 3 genomic correlations")
    tab.toggle_switch("by_environment")
    expect(tab.get_card("genomic-correlations")).to_contain_text("of 15 genomic correlations")
    expect(tab.get_card("heritability-by-tagging")).to_contain_text("6 outcomes")

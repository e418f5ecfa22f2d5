"""The Allocate, GxE and Hybrids sections in a browser."""

import pandas as pd
import pytest
from playwright.sync_api import expect


def test_allocation_follows_its_limits_and_downloads_as_shown(tab):
    tab.open(page="training", section="Allocate")
    tab.fill_input("n_plots", 20)
    expect(tab.get_card("allocation")).to_contain_text("40 plots in 2 environments")
    line_id = pd.read_csv(tab.download_csv("allocation-table"))["line"][0]
    tab.fill_input("check_lines", line_id)
    expect(tab.get_card("allocation-table")).to_contain_text("yes")
    plots = pd.read_csv(tab.download_csv("allocation-table"))
    assert len(plots) == 40 and (plots["line"] == line_id).sum() == 2


@pytest.mark.slow
def test_examples_show_gxe_and_hybrids(tab):
    tab.open(example="sparse-trial", page="architecture", section="GxE")
    expect(tab.get_card("environment-correlations")).to_contain_text("2 clusters")
    tab.open(example="hybrids", page="selection", section="Hybrids")
    expect(tab.get_card("hybrid-matrix")).to_contain_text("1,275 untested combinations")
    assert len(pd.read_csv(tab.download_csv("hybrid-matrix"))) == 45 * 35

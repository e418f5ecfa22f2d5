"""From an uploaded sparse trial to a shortlist for chosen environments."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import gpviz
from tests.multi_environment import load_trial, simulate_sparse_trial


@pytest.mark.slow
def test_uploaded_sparse_trial_gives_a_shortlist_for_chosen_environments(tab):
    genotypes, plots, _ = simulate_sparse_trial()
    files = {"genotypes.csv": genotypes.to_csv().encode(), "plots.csv": plots.to_csv(index=False).encode()}
    tab.open(page="data").open_section("Your files")
    tab.upload_files("Choose your files", files)
    expect(tab.page.get_by_text("All pages now show it")).to_contain_text("100 lines")

    tab.open_page("Selection")
    expect(tab.get_card("shortlist")).to_contain_text("The environments disagree")
    tab.select_option("target_environments", "North").select_option("target_environments", "West")
    expect(tab.get_card("index-ranking")).to_contain_text("North + West")
    actual = pd.read_csv(tab.wait_until_idle().download_csv("shortlist"))
    data = load_trial(genotypes, plots)
    expected = gpviz.shortlist(data, weights={"yield": 1}, target_environments=["North", "West"]).table
    assert actual["line"].tolist() == expected["line"].tolist()
    assert actual["yield"].tolist() == pytest.approx(expected["yield"].tolist(), rel=1e-5)

    tab.open_section("Predictions").toggle_switch("by_environment")
    expect(tab.get_card("predictions")).not_to_contain_text("North + West")
    table = pd.read_csv(tab.wait_until_idle().download_csv("prediction-table"))
    assert table["environment"].value_counts().to_dict() == {"North": 100, "West": 100}

"""The Sample checks section of the Data page in a browser."""

import pytest
from playwright.sync_api import expect

import gpviz


@pytest.mark.slow
def test_a_duplicate_is_flagged_excluded_and_restored(tab):
    dosages = gpviz.simulate(n_lines=40, n_markers=300).genotypes.to_frame()
    dosages.loc["<b>Twin"] = dosages.iloc[0]
    tab.open(page="data").open_section("Your files")
    tab.upload_files("Choose your files", {"genotypes.csv": dosages.to_csv().encode()})
    expect(tab.page.get_by_text("All pages now show it")).to_be_visible()
    tab.open_section("Sample checks")
    expect(tab.get_card("sample-flags")).to_contain_text("near-duplicate (1)")
    tab.select_option("flags", "All: near-duplicate")
    tab.page.get_by_role("button", name="Exclude", exact=True).click()
    expect(tab.get_card("sample-flags")).to_contain_text("flag no line")
    tab.click_button("Undo exclusion")
    expect(tab.get_card("sample-flags")).to_contain_text("near-duplicate (1)")

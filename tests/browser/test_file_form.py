"""The Data page's file form in a browser."""

import pytest
from playwright.sync_api import expect

import gpviz
from tests.io.trials import create_ambiguous_files


@pytest.mark.slow
def test_three_questions_are_settled_in_one_form_and_show_python_reproduces_the_load(tab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in create_ambiguous_files().items():
        (tmp_path / name).write_bytes(content)
    tab.open(page="data").open_section("Your files")
    tab.upload_files("Choose your files", sorted(tmp_path.iterdir()))
    expect(tab.get_menu("answer-3")).to_be_visible()
    tab.select_option("answer-1", "Positions are in: cM")
    tab.select_option("answer-2", "It means missing (Codes for a missing value: y=0)")
    tab.select_option("answer-3", "It is a fixed factor, such as a tester (Factors: tester)")
    tab.click_button("Apply answers")
    expect(tab.page.get_by_text("All pages now show it")).to_contain_text("60 lines")
    expect(tab.get_menu("column-5")).to_have_text("Factor")

    tab.page.locator("summary:visible", has_text="Show Python").click()
    exec(tab.page.locator("pre:visible").inner_text(), namespace := {})
    expected = gpviz.load(
        "genotypes.csv", map="map.csv", phenotypes="plots.csv", map_unit="cM", missing_values="y=0", factors="tester"
    )
    assert namespace["data"].fingerprint == expected.fingerprint

"""The Selection page and its report in a browser."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import gpviz
from tests.browser.driver import get_selected_ids


def test_uploaded_barley_gives_a_shortlist_and_a_report_that_opens_offline(tab, real_data, tmp_path):
    directory = real_data / "panels" / "barley_popvar"
    paths = {role: directory / f"{role}.csv" for role in ("genotypes", "map", "phenotypes")}
    tab.open(page="data").open_section("Your files")
    tab.upload_files("Choose your files", list(paths.values()))
    expect(tab.page.get_by_text("All pages now show it")).to_contain_text("245 lines")

    tab.open_page("Selection")
    expect(tab.get_card("index-ranking")).to_contain_text("for higher Yield, by GEBV")
    plot_data = tab.get_plot_data("index-ranking")
    tab.select_option("traits", "FHB").click_button("FHB: higher is better")
    tab.fill_input(tab.page.get_by_label("Yield: weight"), 2).fill_input(tab.page.get_by_label("FHB: at most"), 24)
    tab.fill_input("size", 10)
    expect(tab.get_card("index-ranking")).to_contain_text(
        "10 of 79 lines are shortlisted for higher Yield and lower FHB"
    )
    assert tab.wait_for_plot_change("index-ranking", plot_data)
    assert "cull" in tab.get_card_text("index-ranking")

    actual = pd.read_csv(tab.download_csv("shortlist"))
    data = gpviz.load(**paths)
    expected = gpviz.shortlist(data, weights={"Yield": 2, "FHB": -1}, at_most={"FHB": 24}, size=10).table
    assert actual["line"].tolist() == expected["line"].tolist()
    assert actual["Yield"].tolist() == pytest.approx(expected["Yield"].tolist(), rel=1e-5)
    assert not data.phenotyped[data.genotypes.locate_lines(actual["line"])].any()

    tab.click_button("Make report")
    download_button = tab.page.get_by_role("button", name="Download report")
    report_path = tab.download_file(download_button).copy(tmp_path / "report.html")
    assert tab.download_file(download_button).read_bytes() == report_path.read_bytes()
    tab.fill_input("size", 9)
    expect(download_button).to_be_hidden()

    report = tab.open_report(report_path)
    assert report.locator(".plot").count() == report.locator(".plot:has(canvas)").count() > 15
    assert report.locator("[data-figure=shortlist] td:nth-child(2)").all_inner_texts() == expected["line"].tolist()
    expect(report.locator("#part-0")).to_contain_text("Yield +2, FHB -1; FHB at most 24")
    expect(report.locator("#receipt")).to_contain_text("245 read")


@pytest.mark.slow
def test_candidates_come_from_an_uploaded_list_or_from_the_selection(tab):
    tab.open(page="selection", section="Predictions")
    tab.upload_files("Lists of line IDs", {"ids.txt": b"L001\n<i>x\n"})
    expect(tab.page.locator(".notice.error:visible")).to_contain_text("'<i>x'")
    tab.upload_files("Lists of line IDs", {"ids.txt": b"L001\nL002\nL290\n"})
    expect(tab.get_card("predictions")).to_contain_text(" 3 candidates")

    tab.wait_until_idle().get_card("prediction-table").get_by_label("Search rows").fill("L290")
    tab.get_card("prediction-table").locator("[data-line=L290]").click()
    tab.click_button("Use the selected lines")
    expect(tab.get_card("predictions")).to_contain_text(" 1 candidate ")
    assert get_selected_ids(tab.wait_until_idle().get_plot_data("candidates-pca")[0]) == ["L290"]

"""The Data page in a browser."""

import pytest
from playwright.sync_api import expect

from gpviz.examples import EXAMPLES
from gpviz_data import FILES


@pytest.mark.slow
def test_the_figures_follow_the_environment_the_example_and_the_filters(tab):
    plot_data = tab.open(page="data", section="Field trial").get_plot_data("line-values")
    tab.select_option("environment", "North").wait_for_plot_change("line-values", plot_data)
    expect(tab.get_card("trial-table")).not_to_contain_text("South")

    plot_data = tab.open_section("Overview").get_plot_data("marker-density")
    tab.select_option("example", EXAMPLES["wheat"].label).wait_for_plot_change("marker-density", plot_data)
    unfiltered = tab.open_section("Filters").get_plot_data("allele-frequencies")
    filtered = tab.fill_input("min_maf", 0.2).wait_for_plot_change("allele-frequencies", unfiltered)
    assert sum(filtered[0]["top"][:10]) == 0 < sum(unfiltered[0]["top"][:10])
    expect(tab.get_card("receipt")).to_contain_text("MAF under 0.2")


@pytest.mark.slow
def test_an_upload_is_corrected_and_extended_survives_an_invalid_file_and_is_replaced_by_a_simulation(tab):
    tab.open(page="data").click_button("Load your own files")
    tab.upload_files("Choose your files", [FILES / name for name in ("plots.csv", "genotypes.vcf")])
    expect(confirmation := tab.page.get_by_text("All pages now show it")).to_contain_text("genotypes:")
    expect(tab.page.get_by_role("heading", name="Phenotypes: plots.csv")).to_be_visible()

    tab.select_option("env_column", "No column")
    expect(confirmation).to_be_visible()
    tab.upload_files("Choose new genotypes", [FILES / "candidates.vcf"])
    expect(tab.page.get_by_text("markers aligned").first).to_be_visible()

    tab.upload_files("Choose your files", {"<i>x.vcf": b"\0\1\2"})
    expect(tab.page.locator(".notice.error:visible")).to_contain_text("'<i>x.vcf'")
    tab.open_section("Overview")
    expect(tab.get_card("receipt")).to_contain_text("Second batch")

    tab.open_section("Simulator")
    tab.page.get_by_role("button", name="Simulate").click()
    expect(tab.page.get_by_text("Breeding population (simulated)")).to_be_visible()
    expect(tab.get_card("receipt")).to_contain_text("200 lines")


@pytest.mark.slow
def test_a_200_mb_vcf_uploads_with_progress(tab, tmp_path):
    header = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT".replace(" ", "\t")
    with (path := tmp_path / "large.vcf").open("w") as file:
        file.write(f"##fileformat=VCFv4.2\n{header}" + "".join(f"\tL{line}" for line in range(999)) + "\n")
        calls = "\t0/0\t0/1\t1/1" * 333
        file.writelines(f"1\t{100 * row}\tm{row}\tA\tG\t.\tPASS\t.\tGT{calls}\n" for row in range(1, 50_001))
    tab.open(page="data").open_section("Your files")
    tab.upload_files("Choose your files", [path])
    expect(tab.page.get_by_text("Uploading large.vcf")).to_contain_text("of 201 MB")
    expect(tab.page.get_by_text("All pages now show it")).to_contain_text("999 lines × 50,000 markers")

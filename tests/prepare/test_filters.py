import json

import numpy as np
import pytest
from scipy.stats import chisquare

import gpviz
from gpviz.cli.main import main
from gpviz.prepare.quality import compute_hwe_p_values
from tests.support import build_dataset, raises_code, simulate_panel

NA = np.nan


def copy_dosages(data):
    return data.genotypes.to_frame().to_numpy().copy()


def test_defaults_drop_only_monomorphic_or_mostly_missing_data():
    rows = [[0, 1, NA, NA, 0, NA], [2, 1, NA, NA, 0, NA], [1, 1, 0, NA, 0, NA], [0, 1, 2, 1, 1, NA], [NA] * 6]
    data = gpviz.apply_filters(build_dataset(np.array(rows)))
    assert list(data.markers.index) == ["m1", "m3", "m5"]
    assert data.receipt.count_dropped_markers() == {"marker_missing_rate": 2, "monomorphic": 1}
    assert data.receipt.list_dropped_lines() == {"no_calls": ("L5",)}


@pytest.mark.parametrize("preset", [None, "LD-paper", "coverage-paper"])
def test_receipt_counts_are_consistent_and_independent_of_the_counted_allele(preset):
    dosages = copy_dosages(simulate_panel(missing=0.03, inbred=preset == "coverage-paper"))
    data, swapped = (gpviz.apply_filters(build_dataset(values), preset=preset) for values in (dosages, 2 - dosages))
    assert (data.receipt.markers_kept, data.receipt.lines_kept) == (data.n_markers, data.n_lines)
    assert data.markers.index.equals(swapped.markers.index)


def test_ld_preset_applies_every_marker_filter():
    balanced = np.tile([0.0, 1, 1, 2], 25)
    group_codes = np.repeat([0, 1], 50)
    columns = {
        "in equilibrium": balanced,
        "fixed within groups": 2.0 * group_codes,  # Deviates from equilibrium only if the groups are pooled.
        "exactly 5% missing": np.r_[[NA] * 5, balanced[5:]],
        "singleton": np.r_[1.0, np.zeros(99)],
        "low variance": 1 + 0.01 * balanced,
        "no heterozygotes": np.tile([0.0, 2], 50),
    }
    unfiltered = build_dataset(np.column_stack(list(columns.values())), groups=group_codes)
    data = gpviz.apply_filters(unfiltered, preset="ld-paper")
    assert list(data.markers.index) == ["m1", "m2"]
    assert data.receipt.count_dropped_markers() == {"marker_missing_rate": 1, "singleton": 2, "hwe_deviation": 1}
    assert gpviz.apply_filters(unfiltered, preset="ld-paper", max_missing=0.05).n_markers == 3
    with raises_code("no_markers_left") as exc_info:
        gpviz.apply_filters(simulate_panel(chromosomes=0), preset="ld-paper")
    assert exc_info.value.fields["drop_counts"]["unplaced"] > 0


def test_coverage_preset_drops_sparse_heterozygous_and_duplicate_lines():
    dosages = copy_dosages(simulate_panel(30, 400, inbred=True))
    dosages[0, :41], dosages[1, :21], dosages[2, :20] = NA, 1, 1
    dosages[3] = dosages[4] = dosages[5]
    dosages[4, :30], dosages[3, -2:] = NA, 2 - dosages[3, -2:]
    y = np.r_[np.ones(3), NA, 1, NA, np.arange(24)]
    data = gpviz.apply_filters(build_dataset(dosages, traits={"y": y}), preset="coverage-paper")
    assert data.receipt.list_dropped_lines() == {
        "line_missing_rate": ("L1",),
        "line_heterozygosity": ("L2",),
        "near_duplicate": ("L4", "L6"),  # L5 has more missing calls, but it is phenotyped.
    }
    assert data.genotypes.maf.min() >= 0.05


@pytest.mark.parametrize(("counts", "ratios"), [([30, 40, 30], [1, 2, 1]), ([10, 20, 40, 20, 10], [1, 4, 6, 4, 1])])
def test_hardy_weinberg_matches_scipy(counts, ratios):
    calls = np.repeat(np.arange(len(counts)), counts)[:, None]
    p_values = compute_hwe_p_values(build_dataset(calls, ploidy=len(counts) - 1).genotypes)
    assert p_values[0] == pytest.approx(chisquare(counts, 100 * np.array(ratios) / sum(ratios), ddof=1).pvalue)


@pytest.mark.parametrize(
    ("options", "code", "fields"),
    [
        ({"min_maf": 5}, "invalid_fraction", {"parameter": "min_maf", "maximum": 0.5}),
        ({"max_missing": NA}, "invalid_fraction", {"parameter": "max_missing", "maximum": 1}),
        ({"preset": "ld"}, "unknown_name", {"choices": ["default", "ld-paper", "coverage-paper"]}),
        ({"max_missing": 0}, "no_markers_left", {"drop_counts": {"marker_missing_rate": 200}}),
    ],
)
def test_invalid_filters_are_rejected(options, code, fields):
    with raises_code(code, **fields):
        gpviz.apply_filters(simulate_panel(missing=0.3 if options.get("max_missing") == 0 else 0), **options)


def test_a_filter_that_drops_every_line_is_identified():
    with raises_code("too_few_lines_left") as exc_info:
        gpviz.apply_filters(simulate_panel(), preset="coverage-paper")
    assert exc_info.value.fields["reason"].code == "line_heterozygosity"


def test_inspect_prints_the_counts_as_json(capsys):
    assert main(["inspect", "--example", "two-populations", "--min-maf", "0.1"]) == 0
    report, data = json.loads(capsys.readouterr().out), gpviz.example()
    assert (report["lines"], report["ploidy"], report["phenotyped"]) == (data.n_lines, 2, data.phenotyped.sum())
    assert report["markers"] == (data.genotypes.maf >= 0.1).sum()
    assert report["markers"] + sum(report["dropped"].values()) == report["markers_read"]


@pytest.mark.parametrize("missing_rate", [0, 0.2])
def test_overview_histograms_count_every_marker(missing_rate):
    overview = gpviz.inspect(simulate_panel(missing=missing_rate))
    for table in (
        overview.compute_maf_histogram(),
        overview.compute_missing_histogram(),
        overview.compute_marker_density(),
    ):
        assert table["markers"].sum() == 200


def test_rice_keeps_the_expected_markers(real_data):
    directory = real_data / "panels" / "rice44k"
    data = gpviz.load(directory / "rice.bed", phenotypes=directory / "phenotypes.csv", filtered=False)
    traits = ["Flowering time at Arkansas", "Plant height", "Seed number per panicle"]
    is_complete = np.all([gpviz.line_values(data, trait).notna() for trait in traits], axis=0)
    data = gpviz.apply_filters(gpviz.subset(data, data.line_ids[is_complete]), min_maf=0.05, max_missing=0.05)
    assert (data.n_lines, data.n_markers) == (349, 25_011)

"""Tests of the degree of tagging and allele frequencies."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpviz
from gpviz.core.genotypes import Genotypes
from gpviz.linkage.frequencies import allele_frequencies
from gpviz.linkage.gram import compute_r2_sums
from gpviz.linkage.tagging import compute_tagging_degree
from tests.support import build_dataset, raises_code, simulate_panel


def compute_dense_r2(genotypes, marker_indices):
    dosages = genotypes.to_frame().to_numpy(float)[:, marker_indices]
    return np.corrcoef(np.nan_to_num(dosages - np.nanmean(dosages, axis=0)), rowvar=False) ** 2


@pytest.mark.parametrize(("n_lines", "n_markers"), [(110, 1800), (600, 1100)], ids=["wide", "tall"])
def test_tagging_matches_dense_formula(n_lines, n_markers):
    genotypes = simulate_panel(n_lines, n_markers, missing=0.1).genotypes
    for marker_indices in genotypes.chromosomes.values():
        r2, weights = compute_dense_r2(genotypes, marker_indices), np.arange(len(marker_indices)) % 3 / 2
        np.testing.assert_allclose(compute_tagging_degree(genotypes)[marker_indices], r2.sum(axis=1), rtol=1e-6)
        np.testing.assert_allclose(compute_r2_sums(genotypes, marker_indices, weights), r2 @ weights, rtol=1e-6)


def test_tagging_sums_only_polymorphic_markers_on_same_chromosome():
    a, b = np.array([0, 0, 2, 2]), np.array([0, 2, 0, 2])
    markers = pd.DataFrame({"chromosome": ["1", "1", "1", "1", "2", "3", None], "position": range(7)})
    dosages = np.column_stack([a, 2 - a, b, 0 * a, a, 0 * a, a])
    actual = compute_tagging_degree(Genotypes.from_array(dosages, list("ABCD"), markers))
    np.testing.assert_allclose(actual, [2, 2, 1, np.nan, 1, np.nan, np.nan])


def test_adjusted_tagging_is_one_without_ld():
    data = build_dataset(np.random.default_rng(0).binomial(2, 0.3, (50, 2000)), chromosomes=2)
    unadjusted, adjusted = (gpviz.tagging(data, by_group=False, adjust=adjust).statistics for adjust in (False, True))
    assert unadjusted["mean"].item() == pytest.approx(1 + 999 / 49, abs=0.1)  # the standard error is 0.03
    assert adjusted["mean"].item() == pytest.approx(1, abs=0.1)


def test_group_tagging_matches_tagging_of_subset():
    data = simulate_panel(80, 300, groups=2)
    result = gpviz.tagging(data)
    group_genotypes = gpviz.subset(data, data.line_ids[data.groups == "G2"]).genotypes
    rows, statistics = result.table[result.table["group"] == "G2"], result.statistics.set_index("group").loc["G2"]
    np.testing.assert_allclose(rows["tagging"], compute_tagging_degree(group_genotypes), rtol=1e-6)
    np.testing.assert_allclose(rows["maf"], group_genotypes.maf)
    assert statistics["cv"] == pytest.approx(stats.variation(rows["tagging"], ddof=1))
    assert statistics["skewness"] == pytest.approx(stats.skew(rows["tagging"]))


def test_frequencies_need_no_map_and_are_nan_without_calls():
    dosages = np.tile([[0.0, 2, 1], [2, 2, np.nan]], (10, 1))
    data = build_dataset(dosages, groups="AB" * 10, chromosomes=0)
    np.testing.assert_allclose(allele_frequencies(data).table["maf"], [0, 0, 0.5, 0, 0, np.nan])
    np.testing.assert_allclose(allele_frequencies(data, by_group=False).table["maf"], [0.5, 0, 0.5])


def test_tagging_without_marker_map_raises():
    with raises_code("no_marker_map", gpviz.Unavailable):
        gpviz.tagging(simulate_panel(chromosomes=0))

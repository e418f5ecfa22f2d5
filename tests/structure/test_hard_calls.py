"""Tests of the integer products and distances of hard calls, against dense float64 formulas."""

import numpy as np
import pandas as pd
import pytest

from gpviz.core.genotypes import Genotypes
from gpviz.kernels import additive, hard_calls, table_lookup
from gpviz.linkage.gram import compute_r2_sums
from gpviz.structure import ibs

pytestmark = pytest.mark.skipif(not table_lookup.has_byte_shuffle(), reason="the CPU lacks AVX2")


def simulate_genotypes(line_count, marker_count, missing_rate, ploidy=2):
    rng = np.random.default_rng(line_count)
    dosages = rng.binomial(ploidy, rng.uniform(0, 1, marker_count), (line_count, marker_count)).astype(float)
    dosages[:2] = [[0], [ploidy]]  # these lines reach the limits of the 8-bit sums
    dosages[2:][rng.random((line_count - 2, marker_count)) < missing_rate] = np.nan
    return Genotypes.from_array(dosages, pd.RangeIndex(line_count), pd.RangeIndex(marker_count), ploidy=ploidy)


CASES = [(3, 1, 0, 2), (67, 1001, 0, 2), (130, 777, 0.02, 2), (64, 500, 0.4, 2), (41, 300, 0.1, 1)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("weight_count", [1, 40])
@pytest.mark.parametrize("is_subset", [False, True])
def test_integer_product_matches_dense_product(monkeypatch, case, weight_count, is_subset):
    monkeypatch.setattr(hard_calls, "_CHUNK_MARKERS", 301)
    genotypes, rng = simulate_genotypes(*case), np.random.default_rng(0)
    weights = rng.choice(rng.uniform(0.1, 3, weight_count), genotypes.n_markers)
    marker_indices = np.arange(0, genotypes.n_markers, 1 + is_subset)
    line_indices = np.arange(0, genotypes.n_lines, 2) if is_subset else None
    X = genotypes.block(marker_indices)[:: 1 + is_subset]
    expected = (X * weights[marker_indices]) @ X.T
    actual = hard_calls.compute_integer_cross_product(genotypes, weights, marker_indices, line_indices)
    np.testing.assert_allclose(actual, expected, atol=3e-7 * expected.max())
    np.testing.assert_array_equal(actual, actual.T)


@pytest.mark.parametrize("case", CASES)
def test_distances_match_dense_formula_and_bit_planes(monkeypatch, case):
    monkeypatch.setattr(hard_calls, "_CHUNK_MARKERS", 301)
    genotypes = simulate_genotypes(*case)
    dosages = genotypes.to_frame().to_numpy(float) / genotypes.ploidy
    expected = [np.nanmean(np.abs(dosages - row), axis=1) for row in dosages]
    np.testing.assert_allclose(ibs.compute_distance_matrix.__wrapped__(genotypes), expected, atol=1e-12)
    monkeypatch.setattr(table_lookup, "has_byte_shuffle", lambda: False)
    np.testing.assert_allclose(ibs.compute_distance_matrix.__wrapped__(genotypes), expected, atol=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_r2_sums_match_dense_correlations(case):
    genotypes = simulate_genotypes(*case)
    marker_indices = np.arange(0, genotypes.n_markers, 2)
    weights = np.random.default_rng(0).uniform(0, 2, len(marker_indices))
    Z = genotypes.block(marker_indices, scale="unit")
    actual = hard_calls.compute_integer_r2_sums(genotypes, marker_indices, weights)
    np.testing.assert_allclose(actual, np.square(Z.T @ Z) @ weights, rtol=1e-5)


@pytest.mark.parametrize("case", [*CASES, (290, 1000, 0.02, 2)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_r2_sums_of_long_chromosome_match_dense_correlations(monkeypatch, case, is_weighted):
    monkeypatch.setattr(additive, "_FLOAT32_MIN_OPERATIONS", 0)
    genotypes = simulate_genotypes(*case)
    weights = np.random.default_rng(0).uniform(0, 2, genotypes.n_markers) if is_weighted else None
    Z = genotypes.block(scale="unit")
    expected = (np.square(Z.T @ Z) * (weights if is_weighted else 1)).sum(axis=1)
    np.testing.assert_allclose(compute_r2_sums(genotypes, np.arange(genotypes.n_markers), weights), expected, rtol=1e-5)


def test_rounded_weights_change_kinship_within_stated_error(monkeypatch):
    genotypes = simulate_genotypes(100, 20_000, 0.01)
    weights = additive.compute_marker_weights(genotypes, "astle-balding")
    assert additive.round_marker_weights(genotypes, weights) is weights
    expected = additive.compute_cross_product(genotypes, weights)
    monkeypatch.setattr(additive, "_INTEGER_MIN_OPERATIONS", 0)
    rounded = additive.round_marker_weights(genotypes, weights)
    assert 0 < np.abs(rounded / weights - 1).max() < 0.002
    actual = additive.compute_cross_product(genotypes, rounded)
    np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.max())

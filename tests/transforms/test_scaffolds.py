"""Tests of LD weights, tagging and pair sampling on many short scaffolds."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from gpviz.core.genotypes import Genotypes
from gpviz.linkage.pairs import sample_marker_pairs
from gpviz.linkage.tagging import compute_tagging_degree
from gpviz.transforms.weights import compute_ld_weights


@pytest.fixture(scope="module")
def genotypes():
    rng = np.random.default_rng(0)
    sizes = np.concatenate([rng.integers(1, 12, 35), [80, 50, 50], rng.integers(1, 12, 35)])
    alleles = rng.integers(2, size=(30, sizes.sum()))
    for marker in range(1, sizes.sum()):  # neighbours are in LD, and some are duplicates
        is_copied = rng.random(30) < rng.choice([0.5, 0.9, 1])
        alleles[is_copied, marker] = alleles[is_copied, marker - 1]
    markers = pd.DataFrame({"chromosome": np.repeat(np.arange(len(sizes)), sizes), "position": np.arange(sizes.sum())})
    return Genotypes.from_array(2 * alleles, pd.RangeIndex(30), markers)


def compute_r2(genotypes, marker_indices):
    return np.atleast_2d(np.corrcoef(genotypes.read_calls(marker_indices))) ** 2


def test_scaffold_weights_reach_the_linear_programs_optimum(genotypes):
    result = compute_ld_weights(genotypes)
    assert result.chromosomes["chromosome"].tolist() == list(genotypes.chromosomes)
    assert (result.weights >= 0).all()
    for marker_indices, reported_error in zip(genotypes.chromosomes.values(), result.chromosomes["error"], strict=True):
        r2, q = compute_r2(genotypes, marker_indices), len(marker_indices)
        optimum = linprog(np.repeat([0, 1, 1], q), A_eq=np.hstack([r2, np.eye(q), -np.eye(q)]), b_eq=np.ones(q)).fun
        error = np.abs(r2 @ result.weights[marker_indices] - 1).sum()
        assert error == pytest.approx(reported_error, abs=1e-4)
        assert error <= (optimum + 1e-4 if q <= 50 else 1.01 * optimum + 1e-4 * q)


def test_scaffold_tagging_matches_dense_sums(genotypes):
    expected = np.concatenate(
        [compute_r2(genotypes, indices).sum(axis=1) for indices in genotypes.chromosomes.values()]
    )
    np.testing.assert_allclose(compute_tagging_degree(genotypes), expected, rtol=1e-6)


@pytest.mark.parametrize("pair_count", [1000, 100_000])
def test_scaffold_pairs_are_distinct_and_ordered_by_scaffold(genotypes, pair_count):
    first, second = sample_marker_pairs(genotypes, np.ones(genotypes.n_markers, dtype=bool), pair_count, 0)
    codes = genotypes.markers["chromosome"].array.codes
    sizes = np.bincount(codes)
    assert len(set(zip(first, second, strict=True))) == len(first)
    assert len(first) == pytest.approx(min(pair_count, (sizes * (sizes - 1) // 2).sum()), rel=0.05)
    assert (first < second).all()
    assert (codes[first] == codes[second]).all()
    assert (np.diff(codes[first]) >= 0).all()

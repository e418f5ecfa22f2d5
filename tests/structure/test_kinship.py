"""Tests of the kinship, IBS and distance matrices."""

from functools import partial

import numpy as np
import pytest

import gpviz
from gpviz.kernels import additive
from gpviz.kernels.additive import compute_cross_product, compute_kinship_matrix
from gpviz.structure import ibs
from gpviz.structure.ibs import compute_distance_matrix, compute_ibs_matrix
from tests.support import build_dataset, raises_code, simulate_panel


def simulate_dosages(dosage_type, seed=0):
    """Return 300 x 70 dosages of `dosage_type` with 10% missing, and their ploidy."""
    rng = np.random.default_rng(seed)
    ploidy, shape = 4 if dosage_type == "tetraploid" else 2, (300, 70)
    dosages = rng.uniform(0, 2, shape) if dosage_type == "fractional" else rng.integers(0, ploidy + 1, shape)
    return np.where(rng.random(shape) < 0.1, np.nan, dosages), ploidy


def compute_dense_distances(dosages, ploidy):
    return np.nanmean(np.abs(dosages[:, None] - dosages), axis=2) / ploidy


@pytest.mark.parametrize("dosage_type", ["diploid", "tetraploid", "fractional"])
def test_matrices_match_dense_formulas(dosage_type):
    dosages, ploidy = simulate_dosages(dosage_type)
    genotypes = build_dataset(dosages, ploidy=ploidy).genotypes
    frame = genotypes.to_frame().astype(float)
    imputed = frame.fillna(frame.mean()).to_numpy()
    X, p, G = imputed - imputed.mean(axis=0), imputed.mean(axis=0) / ploidy, imputed / ploidy
    np.testing.assert_allclose(compute_kinship_matrix(genotypes), X @ X.T / X.var(axis=0).sum(), atol=1e-12)
    astle_balding = X / (ploidy * p * (1 - p)) @ X.T / 70
    np.testing.assert_allclose(compute_kinship_matrix(genotypes, "Astle-Balding"), astle_balding, atol=1e-12)
    np.testing.assert_allclose(compute_ibs_matrix(genotypes), (G @ G.T + (1 - G) @ (1 - G).T) / 70, atol=1e-12)
    np.testing.assert_allclose(compute_distance_matrix(genotypes), compute_dense_distances(dosages, ploidy), atol=1e-6)


def test_tiled_and_float32_cross_products_match_dense_product(monkeypatch):
    genotypes, weights = simulate_panel(50, 2500, missing=0.02).genotypes, np.linspace(0, 1, 2500)
    X, line_indices = genotypes.block(), np.arange(3, 50, 2)
    monkeypatch.setattr(additive, "_TILE_ROWS", 16)
    np.testing.assert_allclose(compute_cross_product(genotypes, weights), X * weights @ X.T, atol=1e-9)
    actual = compute_cross_product(genotypes, weights, np.arange(900), line_indices=line_indices, dtype=np.float32)
    expected = (X[:, :900] * weights[:900] @ X[:, :900].T)[np.ix_(line_indices, line_indices)]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    "compute_matrix",
    [compute_kinship_matrix, partial(compute_kinship_matrix, kind="astle-balding"), compute_distance_matrix],
    ids=["vanraden", "astle-balding", "distance"],
)
def test_matrices_are_invariant_to_counted_allele(compute_matrix):
    dosages, _ = simulate_dosages("diploid")
    recoded_dosages = np.where(np.arange(70) % 3 == 0, 2 - dosages, dosages)
    actual, expected = (compute_matrix(build_dataset(values).genotypes) for values in (recoded_dosages, dosages))
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["vanraden", "astle-balding"])
def test_kinship_ignores_monomorphic_markers(kind):
    dosages, _ = simulate_dosages("diploid")
    padded_genotypes = build_dataset(np.hstack([dosages, np.tile([0, 1, 2], (300, 1))])).genotypes
    expected = compute_kinship_matrix(build_dataset(dosages).genotypes, kind)
    np.testing.assert_allclose(compute_kinship_matrix(padded_genotypes, kind), expected)


def test_distance_is_zero_for_clones_and_mean_for_line_without_calls():
    dosages = np.array([[1, 1, 0, 2], [1, np.nan, 0, 2], [0, 1, 2, 2], [np.nan] * 4])
    distances = compute_distance_matrix(build_dataset(dosages).genotypes)
    np.testing.assert_allclose(distances[0], [0, 0, 3 / 8, (0 + 3 / 8 + 1 / 2) / 3])


def test_duplicates_are_closest_relatives_and_adjacent_in_order():
    dosages = simulate_panel(30, 400, groups=2).genotypes.to_frame().to_numpy(copy=True)
    dosages[21] = dosages[3]
    result = gpviz.kinship(build_dataset(dosages, groups="ab" * 15), kinship="IBS")
    assert result.table.set_index("line").loc["L4", "closest"] == "L22"
    assert sorted(result.order) == list(range(30))
    assert "".join(result.table["group"].iloc[result.order]) == "a" * 15 + "b" * 15
    assert abs(list(result.order).index(3) - list(result.order).index(21)) == 1


def test_kinship_of_identical_lines_raises():
    with raises_code("no_polymorphic_markers", gpviz.Unavailable):
        gpviz.kinship(build_dataset(np.ones((4, 5))))


@pytest.mark.parametrize("ploidy", [2, 3])
def test_distances_accumulate_over_tiles_chunks_and_threads(monkeypatch, ploidy):
    rng = np.random.default_rng(0)
    dosages = np.where(rng.random((20, 2500)) < 0.1, np.nan, rng.integers(0, ploidy + 1, (20, 2500)))
    monkeypatch.setattr(ibs, "_TILE_LINES", 6)
    monkeypatch.setattr(ibs, "_PACKED_CHUNK_MARKERS", 1100)
    monkeypatch.setattr(ibs, "_PARALLEL_MIN_OPERATIONS", 0)
    actual = compute_distance_matrix(build_dataset(dosages, ploidy=ploidy).genotypes)
    np.testing.assert_allclose(actual, compute_dense_distances(dosages, ploidy))

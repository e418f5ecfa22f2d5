"""Tests of identity-by-descent estimation."""

import numpy as np
import pytest

import gpviz
from tests.support import build_dataset, raises_code


def simulate_families(n_families=40, n_markers=4000, seed=0):
    """Return unlinked dosages with four rows for each family: a mother, two full sibs and their half sib."""
    rng = np.random.default_rng(seed)
    mother, father, second_father = rng.binomial(2, rng.uniform(0.05, 0.95, n_markers), (3, n_families, n_markers))
    children = [rng.binomial(1, mother / 2) + rng.binomial(1, sire / 2) for sire in (father, father, second_father)]
    return np.stack([mother, *children], axis=1).reshape(-1, n_markers).astype(float)


def fit_ibd_by_em(dosages_a, dosages_b, p, n_iterations=3000):
    """Return (k1, k2) by the EM algorithm on Milligan's likelihood, without pooling the allele frequencies `p`."""
    is_informative = ~np.isnan(dosages_a + dosages_b) & (p > 0) & (p < 1)
    a, b, p = dosages_a[is_informative].astype(int), dosages_b[is_informative].astype(int), p[is_informative]
    genotype_frequencies, markers = np.array([(1 - p) ** 2, 2 * p * (1 - p), p**2]), np.arange(len(p))
    unshared_probabilities = np.array([0 * p, 1 - p, p, 0 * p])  # for an unshared allele of dosage -1, 0, 1 and 2
    k1_likelihood = a / 2 * unshared_probabilities[b, markers] + (1 - a / 2) * unshared_probabilities[b + 1, markers]
    likelihoods, k = np.array([genotype_frequencies[b, markers], k1_likelihood, a == b]), np.full(3, 1 / 3)
    for _ in range(n_iterations):
        k = k * (likelihoods / (k @ likelihoods)).mean(axis=1)
    return k[1:]


def test_ibd_probabilities_match_pedigree_expectations():
    result = gpviz.ibd(build_dataset(simulate_families(), groups=np.repeat(range(40), 4)))
    table = result.table
    pair_types = (table["line"].cat.codes % 4).astype(str) + (table["other"].cat.codes % 4).astype(str)
    means = table.groupby(pair_types.where(table["group"].notna(), "unrelated"))[["k1", "k2", "relationship"]].mean()
    expected = [[1, 0, 0.5], [0.5, 0.25, 0.5], [0.5, 0, 0.25], [0, 0, 0]]
    np.testing.assert_allclose(means.loc[["01", "12", "13", "unrelated"]], expected, atol=0.04)
    assert not result.is_inbred


def test_ibd_matches_em_reference():
    dosages = simulate_families(30, 800)
    dosages[5] = dosages[4]
    dosages[np.random.default_rng(1).random(dosages.shape) < 0.05] = np.nan
    table = gpviz.ibd(build_dataset(dosages)).table.iloc[:21]
    pairs = zip(table["line"].cat.codes, table["other"].cat.codes, strict=True)
    expected = [fit_ibd_by_em(dosages[i], dosages[j], np.nanmean(dosages, axis=0) / 2) for i, j in pairs]
    np.testing.assert_allclose(table[["k1", "k2"]], expected, atol=0.005)


def test_inbred_relationship_equals_shared_genome_fraction():
    rng = np.random.default_rng(0)
    dosages = 2 * rng.binomial(1, rng.uniform(0.1, 0.9, 4000), (80, 4000))
    dosages[1, :1200] = dosages[0, :1200]
    result = gpviz.ibd(build_dataset(dosages))
    assert result.is_inbred
    assert result.table["relationship"][0] == pytest.approx(0.3, abs=0.04)
    assert result.table["relationship"][1:].mean() < 0.01
    assert result.table["k1"].max() < 1e-6


def test_sampled_pairs_with_swapped_alleles_match_full_table():
    dosages = simulate_families(6, 300)
    full_table = gpviz.ibd(build_dataset(dosages), max_pairs=None).table
    sample = gpviz.ibd(build_dataset(2 - dosages), max_pairs=50)
    merged = sample.table.merge(full_table, on=["line", "other"])
    assert len(full_table.drop_duplicates(["line", "other"])) == 24 * 23 / 2
    assert len(merged) == 50
    np.testing.assert_allclose(merged["relationship_x"], merged["relationship_y"], atol=1e-5)
    assert "50 of 276 pairs" in sample.summary()


def test_relationship_is_nan_for_line_without_calls():
    dosages = simulate_families(3, 100)
    dosages[0] = np.nan
    table = gpviz.ibd(build_dataset(dosages)).table
    np.testing.assert_array_equal(table["relationship"].isna(), table["line"] == "L1")


def test_polyploid_panel_raises():
    with raises_code("requires_diploid", gpviz.Unavailable, ploidy=4):
        gpviz.ibd(build_dataset(simulate_families(3, 100), ploidy=4))

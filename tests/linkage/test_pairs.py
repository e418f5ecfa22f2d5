"""Tests of marker-pair sampling and pairwise r."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpviz.linkage.pairs import compute_pairwise_r, format_distance, sample_marker_pairs
from tests.support import build_dataset, simulate_panel

PEER_DIRECTORY = Path(__file__).parent / "peers"


def test_r_matches_plink():
    genotypes = build_dataset(pd.read_csv(PEER_DIRECTORY / "dosages.csv").to_numpy(float)).genotypes
    expected = pd.read_csv(PEER_DIRECTORY / "plink.csv")
    pair_indices = (genotypes.markers.index.get_indexer(expected[column]) for column in ("SNP_A", "SNP_B"))
    assert len(expected) == 30 * 29 / 2
    np.testing.assert_allclose(compute_pairwise_r(genotypes, *pair_indices), expected["R"], atol=1e-6)


def compute_log_likelihood(dosages_a, dosages_b, r):
    """Return the log likelihood of two markers' dosages for each value of `r`, at the sample allele frequencies."""
    p, q = dosages_a.mean() / 2, dosages_b.mean() / 2
    p_ab = p * q + r * np.sqrt(p * (1 - p) * q * (1 - q))
    haplotype_frequencies = {(1, 1): p_ab, (1, 0): p - p_ab, (0, 1): q - p_ab, (0, 0): 1 - p - q + p_ab}
    probabilities = np.zeros((3, 3, len(r)))
    for maternal, maternal_frequency in haplotype_frequencies.items():
        for paternal, paternal_frequency in haplotype_frequencies.items():
            probabilities[maternal[0] + paternal[0], maternal[1] + paternal[1]] += (
                maternal_frequency * paternal_frequency
            )
    is_feasible = np.min(list(haplotype_frequencies.values()), axis=0) > -1e-9
    return np.where(is_feasible, np.log(np.maximum(probabilities[dosages_a, dosages_b], 1e-300)).sum(axis=0), -np.inf)


def test_r_is_global_maximum_of_bimodal_likelihood():
    dosages = np.random.default_rng(0).choice(3, (8, 400), p=[0.15, 0.7, 0.15])
    first_indices = np.arange(0, 400, 2)
    estimates = compute_pairwise_r(build_dataset(dosages).genotypes, first_indices, first_indices + 1)
    assert np.isfinite(estimates).all()
    for j, r in zip(first_indices, estimates, strict=True):
        log_likelihood = compute_log_likelihood(dosages[:, j], dosages[:, j + 1], np.r_[r, np.linspace(-1, 1, 401)])
        assert log_likelihood[0] >= log_likelihood.max() - 1e-7


@pytest.mark.parametrize("dosage_type", ["inbred", "tetraploid", "fractional"])
def test_r_equals_pairwise_complete_pearson_without_double_heterozygotes(dosage_type):
    rng = np.random.default_rng(0)
    dosages = {
        "inbred": 2.0 * rng.integers(2, size=(40, 12)),
        "tetraploid": 1.0 * rng.integers(5, size=(40, 12)),
        "fractional": 2 * rng.random((40, 12)),
    }[dosage_type]
    dosages[:, 5] = 2
    dosages[rng.random(dosages.shape) < 0.15] = np.nan
    genotypes = build_dataset(dosages, ploidy=4 if dosage_type == "tetraploid" else 2).genotypes
    i, j = np.triu_indices(12, 1)
    expected = pd.DataFrame(dosages).corr().to_numpy()[i, j]
    np.testing.assert_allclose(compute_pairwise_r(genotypes, i, j), expected, atol=1e-6)


def test_sampled_pairs_are_distinct_masked_same_chromosome_and_log_uniform():
    genotypes = simulate_panel(12, 4000).genotypes
    marker_mask = np.arange(4000) % 2 == 0
    i, j = sample_marker_pairs(genotypes, marker_mask, 6000, seed=0)
    assert len(set(zip(i, j, strict=True))) == len(i) == pytest.approx(6000, abs=2)
    assert (i < j).all() and (i // 2000 == j // 2000).all()
    assert marker_mask[i].all() and marker_mask[j].all()
    np.testing.assert_allclose(np.histogram((j - i) / 2, [1, 10, 100, 1000])[0], 2000, rtol=0.1)


def test_all_pairs_are_returned_when_fewer_than_requested():
    i, j = sample_marker_pairs(simulate_panel(12, 30, chromosomes=1).genotypes, np.ones(30, dtype=bool), 1000, seed=0)
    assert sorted(zip(i, j, strict=True)) == list(zip(*np.triu_indices(30, 1), strict=True))


@pytest.mark.parametrize(
    ("distance", "unit", "expected"),
    [(183_400, "bp", "180 kb"), (999_000, "bp", "1 Mb"), (42, "bp", "42 bp"), (4.24, "cM", "4.2 cM")],
)
def test_format_distance(distance, unit, expected):
    assert format_distance(distance, unit) == expected

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import binom

from gpviz.prepare.read_counts import expected_dosages, fit_read_model
from tests.support import raises_code


def simulate_reads(frequency, *, n_lines=400, depth=4, error_rate=0.02, ploidy=2, seed=0):
    rng = np.random.default_rng(seed)
    true_dosages = rng.binomial(ploidy, frequency, (n_lines, len(frequency)))
    read_depth = rng.poisson(depth, true_dosages.shape)
    alt = rng.binomial(read_depth, true_dosages / ploidy * (1 - 2 * error_rate) + error_rate)
    return true_dosages, read_depth - alt, alt


@pytest.mark.parametrize("ploidy", [1, 2, 4, 6])
def test_estimates_are_accurate_and_dosages_beat_hard_calls(ploidy):
    frequency = np.linspace(0.05, 0.3, 60)
    true_dosages, ref, alt = simulate_reads(frequency, ploidy=ploidy, depth=2 * ploidy + 1)
    fit = fit_read_model(ref, alt, ploidy)
    assert np.abs(fit.allele_frequency - frequency).mean() < 0.02
    assert fit.error_rate.mean() == pytest.approx(0.02, abs=0.004)
    has_reads = ref + alt > 0
    np.testing.assert_array_equal(np.isnan(fit.dosages), ~has_reads)
    hard_calls = np.rint(ploidy * alt[has_reads] / (ref + alt)[has_reads])
    assert np.mean((fit.dosages[has_reads] - true_dosages[has_reads]) ** 2) < (0.8 if ploidy > 1 else 1) * np.mean(
        (hard_calls - true_dosages[has_reads]) ** 2
    )


@pytest.mark.parametrize("ploidy", [2, 4])
def test_em_maximizes_the_likelihood(ploidy):
    _, ref, alt = simulate_reads([0.25], ploidy=ploidy, depth=10, error_rate=0.04)
    dosage = np.arange(ploidy + 1)

    def compute_joint_probability(p, e):
        return binom.pmf(dosage, ploidy, p) * binom.pmf(alt, ref + alt, dosage / ploidy * (1 - 2 * e) + e)

    optimum = minimize(
        lambda x: -np.log(compute_joint_probability(*x).sum(axis=1)).sum(),
        [0.4, 0.05],
        bounds=[(0.01, 0.9), (1e-3, 0.2)],
    ).x
    fit = fit_read_model(ref, alt, ploidy)
    np.testing.assert_allclose([fit.allele_frequency[0], fit.error_rate[0]], optimum, atol=2e-4)
    np.testing.assert_allclose(
        fit.dosages[:, 0],
        compute_joint_probability(*optimum) @ dosage / compute_joint_probability(*optimum).sum(axis=1),
        atol=3e-3,
    )


def test_swapping_alleles_complements_the_dosages():
    _, ref, alt = simulate_reads(np.linspace(0, 1, 30), ploidy=4, n_lines=50)
    np.testing.assert_allclose(
        expected_dosages(alt, ref, ploidy=4), 4 - expected_dosages(ref, alt, ploidy=4), atol=1e-4
    )


def test_populations_are_fitted_separately():
    population_counts = [simulate_reads([p] * 5, n_lines=50)[1:] for p in (0.1, 0.8)]
    actual = expected_dosages(
        *map(np.vstack, zip(*population_counts, strict=True)), populations=["a"] * 50 + ["b"] * 50
    )
    np.testing.assert_array_equal(actual, np.vstack([expected_dosages(*counts) for counts in population_counts]))


def test_zero_depth_monomorphic_and_high_depth_markers():
    ref = np.array([[0, 3, 90_000], [np.nan, 1, 0], [-1, 7, 40_000]])
    alt = np.array([[0, 0, 10], [np.nan, 0, 80_000], [-1, 0, 41_000]])
    np.testing.assert_array_equal(expected_dosages(ref, alt), [[np.nan, 0, 0], [np.nan, 0, 2], [np.nan, 0, 1]])
    with raises_code("read_count_shape_mismatch"):
        expected_dosages(ref, alt[:2])


def test_allele_bias_is_estimated_instead_of_being_taken_for_errors():
    rng, log_bias = np.random.default_rng(0), np.linspace(-0.6, 0.6, 20)
    true_dosages = rng.binomial(4, 0.4, (150, 20))
    unbiased = true_dosages / 4 * 0.99 + 0.005
    alt = rng.binomial(200, unbiased / (unbiased + (1 - unbiased) * np.exp(-log_bias)))
    fit = fit_read_model(200 - alt, alt, 4, estimates_bias=True)
    np.testing.assert_allclose(fit.log_bias, log_bias, atol=0.06)
    assert np.abs(fit.dosages - true_dosages).mean() < 0.01

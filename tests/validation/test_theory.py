"""On simulated traits, each method outperforms Base GBLUP where its assumptions hold."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.studies.false_positives import CASES, compare_procedures
from benchmarks.studies.theory import CLAIMS, compute_accuracies
from gpviz.validation.comparison import SIGNIFICANCE_LEVEL


def compute_gains(claim, population_count):
    return np.diff([compute_accuracies(CLAIMS[claim], seed, n_markers=400) for seed in range(population_count)]).ravel()


@pytest.mark.parametrize(("claim", "population_count"), [("bayesb", 2), ("rkhs", 4), ("ld", 4)])
def test_method_beats_base_gblup_under_its_assumptions(claim, population_count):
    assert compute_gains(claim, population_count).mean() > 0.02


def test_pca_equals_base_under_gblup():
    np.testing.assert_allclose(compute_gains("pca", 1), 0, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_false_positive_rate_is_controlled(case):
    results = pd.DataFrame([compare_procedures(*case, seed) for seed in range(1000, 1200)])
    assert np.mean(results["default"] < SIGNIFICANCE_LEVEL) < 0.05 + 2 * np.sqrt(0.05 * 0.95 / 200)
    assert np.mean(results["uncorrected"] < SIGNIFICANCE_LEVEL) > 0.5

"""The dominance kernel against its textbook form, and GBLUP-D against the simulated truth."""

import numpy as np

import gpviz
from gpviz.kernels.dominance import compute_dominance_deviations
from gpviz.models.dominance import DominanceGBLUP


def test_deviations_equal_the_classical_coding_under_hardy_weinberg_proportions():
    p, q, dosages = 0.25, 0.75, np.repeat([0.0, 1, 2, np.nan], [9, 6, 1, 2])
    expected = np.repeat([-2 * p**2, 2 * p * q, -2 * q**2, 0], [9, 6, 1, 2])
    np.testing.assert_allclose(compute_dominance_deviations(dosages[:, None])[:, 0], expected)


def test_inbred_lines_with_missing_calls_have_no_deviations():
    assert not compute_dominance_deviations(np.array([[0, 2, 2, np.nan, 0, 2.0]]).T).any()


def test_dominance_model_is_more_accurate_than_gblup_for_a_dominant_trait():
    data = gpviz.simulate(n_lines=250, n_markers=150, population_size=15, generations=10, dominance=0.5, h2=0.8)
    result = gpviz.cv(data, models=["gblup", "gblup-d"], repeats=1)
    accuracy = result.table.groupby("model")["accuracy"].mean()
    assert accuracy["gblup-d"] > accuracy["gblup"] + 0.1
    assert 0.3 < result.table["dominance_share"].mean() < 0.7


def test_solved_predictor_equals_the_kernel_fit():
    data = gpviz.simulate(n_lines=80, n_markers=100, population_size=15, generations=10, dominance=0.5, h2=0.8)
    X, y = data.genotypes.to_frame().to_numpy(dtype=float), data.phenotypes.values["trait1"].to_numpy()
    expected = gpviz.predict(data, model="gblup-d").table["prediction"]
    np.testing.assert_allclose(DominanceGBLUP().fit(X, y).predict(X), expected, atol=0.01)

"""The shared, Cholesky and tridiagonal solvers against the spectral solver."""

import numpy as np
import pytest

from gpviz.core.records import Records
from gpviz.mixed.errors import UnsupportedModelError
from gpviz.mixed.fit import fit_reml, fit_reml_batch
from gpviz.mixed.model import MixedModel
from gpviz.mixed.optimization import maximize_on_grid
from gpviz.mixed.solvers.lapack import factorize_in_place
from gpviz.mixed.spectrum import decompose_kernel
from tests.mixed.simulation import fit_gblup, simulate_kernel
from tests.support import raises_code


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_features", [20, 400])
@pytest.mark.parametrize("h2", [0, 0.3, 0.8, 0.999])
def test_shared_fits_match_separate_fits(h2, n_features, is_weighted):
    kernel, y = simulate_kernel(90, n_features, h2)
    rng = np.random.default_rng(1)
    row_sets = [rng.permutation(90)[:size] for size in (90, 89, 72, 72, 72, 72, 71, 71, 60, 45)]
    options = {"weights": rng.uniform(0.5, 2, 90), "fixed_design": rng.normal(size=(90, 1))} if is_weighted else {}
    records = Records(np.arange(90), y, **options)
    models = [MixedModel.from_kernel(records.select_rows(rows), kernel) for rows in row_sets]
    for model, actual in zip(models, fit_reml_batch(models, solver="shared"), strict=True):
        expected = fit_reml(model, solver="spectral")
        assert actual.solver == "shared"
        np.testing.assert_allclose(
            actual.predict_effects(), expected.predict_effects(), atol=2e-4 if is_weighted else 1e-4
        )
        assert actual.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-4)
        assert actual.heritability == pytest.approx(expected.heritability, abs=1e-4)
        assert actual.variances["genetic"] == pytest.approx(expected.variances["genetic"], rel=1e-3, abs=1e-6)
        assert actual.boundary == expected.boundary


def test_shared_fit_is_independent_of_other_responses():
    kernel, y = simulate_kernel(60, 100, 0.6)

    def fit_first_set(second_y):
        training_sets = [Records(np.arange(45), y[:45]), Records(np.arange(15, 60), second_y)]
        return next(
            fit_reml_batch([MixedModel.from_kernel(records, kernel) for records in training_sets], solver="shared")
        )

    expected, actual = fit_first_set(y[15:]), fit_first_set(np.random.default_rng(0).normal(0, 1e6, 45))
    np.testing.assert_array_equal(actual.dual_coefficients, expected.dual_coefficients)


def test_batch_shares_decomposition_only_among_equal_weights():
    kernel, y = simulate_kernel(150, 200, 0.6)
    rng = np.random.default_rng(0)
    traits = [Records(np.arange(150), y, weights=weights) for weights in (None, *rng.uniform(0.2, 5, (2, 150)))]
    models = [
        MixedModel.from_kernel(records.select_rows(rng.permutation(150)[:130]), kernel)
        for _ in range(10)
        for records in traits
    ]
    for model, fit in zip(models, fit_reml_batch(models), strict=True):
        assert fit.solver == "shared"
        np.testing.assert_allclose(fit.predict(), fit_reml(model).predict(), atol=1e-4)


def test_batch_fits_separately_if_covariate_is_constant_in_one_fold():
    kernel, y = simulate_kernel(150, 200, 0.6)
    records = Records(np.arange(150), y, fixed_design=(np.arange(150) < 3)[:, None] * 1.0)
    models = [MixedModel.from_kernel(records.select_rows(records.line // 10 != fold), kernel) for fold in range(15)]
    assert {fit.solver for fit in fit_reml_batch(models)} == {"spectral"}
    assert {fit.solver for fit in fit_reml_batch(models[1:])} == {"shared"}


@pytest.mark.parametrize("h2", [0.15, 0.5, 0.95])
def test_cholesky_fit_matches_spectral_fit(h2):
    kernel, y = simulate_kernel(300, 150, h2)
    for n_train in (300, 250):
        model = MixedModel.from_kernel(Records(np.arange(n_train), 1e3 * y[:n_train]), 50 * kernel)
        actual, expected = fit_reml(model, solver="cholesky"), fit_reml(model, solver="spectral")
        assert actual.variance_ratio == pytest.approx(expected.variance_ratio, rel=1e-3)
        assert actual.variances["genetic"] == pytest.approx(expected.variances["genetic"], rel=1e-3)
        assert actual.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-3)
        np.testing.assert_allclose(actual.predict(), expected.predict(), atol=1e-4 * 1e3 * y.std())
        np.testing.assert_allclose(actual.compute_reliability(), expected.compute_reliability(), atol=1e-4)


def test_cholesky_solver_declines_at_boundaries_and_auto_falls_back(monkeypatch):
    monkeypatch.setattr("gpviz.mixed.fit.CHOLESKY_THRESHOLD", 0)
    kernel, y = simulate_kernel(100, 20, 1)
    for boundary_kernel, values in [
        (kernel, y),
        (kernel, decompose_kernel(kernel).vectors[:, 0]),
        (np.ones((100, 100)), y),
    ]:
        records = Records.from_values(values)
        with raises_code("unsupported_model", UnsupportedModelError, solver="cholesky", reasons=["variance_near_zero"]):
            fit_gblup(boundary_kernel, records, solver="cholesky")
        assert fit_gblup(boundary_kernel, records).solver == "spectral"


@pytest.mark.parametrize(("n_lines", "solver"), [(70, "tridiagonal"), (50, "spectral")])
def test_likelihood_and_gcv_match_their_definitions(n_lines, solver):
    kernel, y = simulate_kernel(70, 100, 0.6)
    lines, environment = np.arange(70) % n_lines, (np.arange(70) >= 50).astype(int)
    y = y if n_lines == 70 else y[lines] + np.random.default_rng(0).normal(0, 0.5, 70)
    record_kernel, X = kernel[np.ix_(lines, lines)], np.eye(2)[environment]
    expected = fit_gblup(record_kernel, Records(np.arange(70), y, environment), solver="spectral")
    inverse = np.linalg.inv(record_kernel + expected.variance_ratio * np.eye(70))
    fixed_hat = X @ np.linalg.solve(X.T @ inverse @ X, X.T @ inverse)
    H = fixed_hat + record_kernel @ inverse @ (np.eye(70) - fixed_hat)
    actual = fit_gblup(kernel, Records(lines, y, environment), purpose="gcv")
    assert actual.solver == solver
    assert actual.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-6)
    assert actual.gcv == pytest.approx(np.mean((y - H @ y) ** 2) / (1 - np.trace(H) / 70) ** 2, rel=1e-5)


def test_grid_search_interpolates_and_evaluates_each_node_once():
    evaluated_nodes = []

    def evaluate_objective(node):
        evaluated_nodes.append(node)
        return -np.cosh((node - 3.3) / 4)

    assert maximize_on_grid(evaluate_objective, [-5, 0], range(-8, 9), half_width=2) == pytest.approx(3.3, abs=1e-3)
    assert len(evaluated_nodes) == len(set(evaluated_nodes))
    assert maximize_on_grid(float, [0], range(-8, 9), half_width=2) == 8


def test_lapack_rejects_wrong_dtype_and_indefinite_matrix():
    with pytest.raises(TypeError):
        factorize_in_place(np.eye(3))
    with pytest.raises(np.linalg.LinAlgError):
        factorize_in_place(-np.eye(3, dtype=np.float32, order="F"))

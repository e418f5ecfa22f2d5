"""The factor-analytic solvers and their reliabilities, against dense references."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.optimize import minimize

from gpviz.core.records import Records
from gpviz.errors import Cancelled
from gpviz.kernels.storage import LowRankKernel
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.multivariate import build_multivariate_model, fit_multivariate
from gpviz.mixed.multivariate_precision import compute_approximate_moments, compute_exact_moments
from gpviz.runtime.progress import ProgressMonitor, Stage, use_monitor


def simulate_cells(line_count, loadings, seed=0, share=0.7, marker_count=40):
    """Return a kernel, records with a shared non-marker part, and the true breeding values."""
    rng, (stratum_count, rank) = np.random.default_rng(seed), np.shape(loadings)
    features = rng.normal(size=(line_count, marker_count)) * np.linspace(1.5, 0.3, marker_count)
    features = (features - features.mean(axis=0)) / np.sqrt(features.var(axis=0).sum())
    values = features @ (rng.normal(size=(marker_count, rank)) @ np.transpose(loadings))
    values += 0.2 * features @ rng.normal(size=(marker_count, stratum_count))
    table = values + 0.6 * rng.normal(size=values.shape) + 0.4 * rng.normal(size=(line_count, 1))
    lines, strata = np.nonzero(rng.random(table.shape) < share)
    return features @ features.T, Records(lines, table[lines, strata] + 10 * strata, strata), values


def build_covariance(kernel, records, G, R, errors):
    lines, pairs = records.line, np.ix_(records.environment, records.environment)
    return G[pairs] * kernel[np.ix_(lines, lines)] + R[pairs] * (lines[:, None] == lines) + np.diag(errors)


def build_fitted_covariance(kernel, fit):
    return build_covariance(kernel, fit.records, fit.genetic_covariance, fit.nonmarker_covariance, fit.error_variances)


def build_projector(records, covariance):
    contrasts = null_space(records.build_design_matrix().T)
    return contrasts @ np.linalg.solve(contrasts.T @ covariance @ contrasts, contrasts.T)


@pytest.mark.parametrize("errors", ["unknown", "weighted", "known"])
def test_exact_solver_reaches_the_maximum_of_a_dense_likelihood(errors):
    kernel, records, _ = simulate_cells(30, [[1], [0.8], [-0.5]])
    rng = np.random.default_rng(1)
    variances = rng.uniform(0.05, 0.3, len(records))
    records = replace(records, y=records.y * (1 + records.environment), fixed_design=rng.normal(size=(len(records), 1)))
    records = replace(records, weights=0.1 / variances) if errors == "weighted" else records
    records = records.with_error_variances(variances) if errors == "known" else records
    contrasts = null_space(records.build_design_matrix().T)
    y = records.y @ contrasts

    def compute_loss(G, R, diagonal):
        covariance = contrasts.T @ build_covariance(kernel, records, G, R, diagonal) @ contrasts
        return (np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y) + len(y) * np.log(2 * np.pi)) / 2

    def compute_diagonal(specific):
        values = specific[records.environment]
        return values + variances if errors == "known" else values / records.get_weights()

    def compute_parameter_loss(vector):
        genetic, genetic_sds, line, sds = vector.reshape(4, 3)
        G = np.outer(genetic, genetic) + np.diag(genetic_sds**2)
        return compute_loss(G, np.outer(line, line), compute_diagonal(sds**2))

    fit = fit_reml(build_multivariate_model(kernel, records, 1, 1))
    G, R, residual = (component.covariance for component in fit.components.values())
    diagonal = variances if errors == "known" else compute_diagonal(residual.diagonal())
    assert fit.solver == "factor_analytic"
    assert fit.log_likelihood == pytest.approx(-compute_loss(G, R, diagonal), abs=1e-7)
    assert fit.log_likelihood > -minimize(compute_parameter_loss, np.full(12, 0.6), tol=1e-3).fun - 1e-3
    expected = build_projector(records, build_covariance(kernel, records, G, R, diagonal)) @ records.y
    np.testing.assert_allclose(fit.dual_coefficients, expected, atol=1e-6)


@pytest.mark.parametrize("solver", ["factor_analytic", "monte_carlo"])
def test_aic_finds_a_second_factor_only_if_there_is_one(solver):
    one, two = (
        simulate_cells(80, loadings)[:2] for loadings in (np.ones((6, 1)), np.repeat(1.5 * np.eye(2), 3, axis=0))
    )
    assert fit_multivariate(*one, solver=solver).loadings.shape[1] == 1
    variances = np.linalg.svdvals(fit_multivariate(*two, solver=solver).loadings) ** 2
    assert (variances > 0.1 * variances[0]).sum() == 2  # AIC may also admit a minor factor


def test_monte_carlo_solver_agrees_with_exact_reml_and_solves_its_own_equations():
    kernel, records, _ = simulate_cells(120, [[1], [0.8], [0.9], [-0.7]])
    records = records.with_error_variances(np.random.default_rng(0).uniform(0.1, 0.4, len(records)))
    exact, fit = (fit_multivariate(kernel, records, 1, solver) for solver in ("factor_analytic", "monte_carlo"))
    np.testing.assert_allclose(fit.genetic_correlations, exact.genetic_correlations, atol=0.1)
    assert np.corrcoef(fit.breeding_values.ravel(), exact.breeding_values.ravel())[0, 1] > 0.995
    duals = build_projector(records, build_fitted_covariance(kernel, fit)) @ records.y
    expected = kernel[:, records.line] @ (duals[:, None] * fit.genetic_covariance[records.environment])
    np.testing.assert_allclose(fit.breeding_values, expected, atol=0.01)
    np.testing.assert_allclose(fit.intercepts, exact.intercepts, atol=0.05)


def test_truncated_kernels_give_the_same_predictions_in_both_storages():
    kernel, records, values = simulate_cells(530, np.ones((3, 1)), marker_count=300)
    eigenvalues, vectors = np.linalg.eigh(kernel)
    low_rank = LowRankKernel.from_factor(vectors[:, -300:] * np.sqrt(eigenvalues[-300:]))
    dense, other = (fit_multivariate(storage, records, solver="monte_carlo") for storage in (kernel, low_rank))
    assert np.corrcoef(dense.breeding_values.ravel(), other.breeding_values.ravel())[0, 1] > 0.995
    assert np.corrcoef(dense.breeding_values.ravel(), values.ravel())[0, 1] > 0.85


def test_blup_moments_match_their_definitions():
    kernel, records, _ = simulate_cells(90, [[1], [0.8], [0.9], [-0.7]], share=0.5)
    records = records.select_rows(records.line >= 10)
    fit, weights = fit_multivariate(kernel, records), np.column_stack([np.eye(4)[0], [0.5, 0.5, 0, 0]])
    projector = build_projector(records, build_fitted_covariance(kernel, fit))
    exact, approximate = (
        compute(fit, kernel, weights) for compute in (compute_exact_moments, compute_approximate_moments)
    )
    for index, target in enumerate(weights.T):
        genetic = kernel[:, records.line] * (fit.genetic_covariance @ target)[records.environment]
        own = (np.arange(90)[:, None] == records.line) * (fit.nonmarker_covariance @ target)[records.environment]
        for actual, (left, right) in zip(exact[1:], [(genetic, genetic), (genetic, own), (own, own)], strict=True):
            np.testing.assert_allclose(actual[:, index], np.vecdot(left @ projector, right), atol=1e-9)
    for actual, expected in zip(approximate[1:], exact[1:], strict=True):
        assert np.abs((actual - expected) / exact.prior_variance).mean() < 0.04


def create_random_problem(seed):
    """Create a small problem, most often with one of several kinds of singularity."""
    rng = np.random.default_rng(seed)
    line_count, stratum_count = rng.integers(16, 32), rng.integers(2, 6)
    features = rng.normal(size=(line_count, rng.integers(1, 40)))
    table = features @ rng.normal(size=(features.shape[1], stratum_count)) / np.sqrt(features.shape[1])
    noise, is_observed = rng.normal(size=table.shape), rng.random(table.shape) < rng.uniform(0.3, 1.2)
    is_observed[:4] = True
    match seed % 7:
        case 0:  # collinear strata
            table, noise = table[:, :1] * rng.normal(size=stratum_count), 0
        case 1:  # no genetic variance
            table = 0
        case 2:  # no residual variance
            noise = 0
        case 3:  # no shared lines
            is_observed = np.arange(line_count)[:, None] % stratum_count == np.arange(stratum_count)
        case 4:  # identical lines and a constant stratum
            features[: line_count // 2], table[:, 0], noise[:, 0] = features[0], 1, 0
    lines, strata = np.nonzero(is_observed)
    scales = 10 ** rng.uniform(-4, 4, stratum_count)
    records = Records(lines, ((table + noise) * scales)[lines, strata], strata, has_several_traits=seed % 3 == 0)
    if seed % 4 == 0:
        records = records.with_error_variances(scales[strata] ** 2 * rng.uniform(0.01, 1, len(lines)))
    return features @ features.T, records


@pytest.mark.parametrize(
    "seeds", [range(21), pytest.param(range(21, 500), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_random_small_problems_end_with_a_valid_fit(seeds):
    for seed in seeds:
        kernel, records = create_random_problem(seed)
        for solver in ("auto", "monte_carlo")[: 1 + (seed % 5 == 0)]:
            fit = fit_multivariate(kernel, records, solver=solver)
            assert fit.converged, (seed, solver)
            assert np.isfinite([fit.breeding_values + fit.intercepts, fit.nonmarker_effects]).all(), seed
            assert np.isfinite(compute_exact_moments(fit, kernel, np.eye(len(fit.strata)))).all(), seed
            for matrix in (fit.genetic_covariance, fit.nonmarker_covariance):
                sds = np.sqrt(matrix.diagonal()) + 1e-100
                assert np.linalg.eigvalsh(matrix / np.outer(sds, sds)).min() > -1e-9, seed


def test_many_strata_use_the_iterative_solver_with_progress_and_cancellation(monkeypatch):
    kernel, records, _ = simulate_cells(30, np.ones((70, 1)), share=0.5)
    monitor, labels = ProgressMonitor(), []

    def cancel_at_first_step(stage):
        labels.append((stage.label, stage.total))
        monitor.cancel_event.set()

    monkeypatch.setattr(Stage, "advance", cancel_at_first_step)
    with use_monitor(monitor), pytest.raises(Cancelled):
        fit_multivariate(kernel, records)
    assert len(labels) == 1
    assert labels[0][1] > 1

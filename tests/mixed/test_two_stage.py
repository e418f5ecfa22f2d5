"""Stage 2 against explicit dense formulas."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from gpviz.core.environment_links import EnvironmentLinks
from gpviz.core.records import GroupTerm, Records
from gpviz.kernels.storage import LowRankKernel
from gpviz.mixed import precision
from gpviz.mixed.precision import compute_heritability_interval, compute_reliabilities
from gpviz.mixed.two_stage import fit_two_stage, fit_two_stage_batch

LINE_COUNT = 150


def simulate_problem(seed=0, *, is_repeated=False, is_genetic=True, genetic_sd=1.0):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(LINE_COUNT, 30)) / 30**0.5
    factor -= factor.mean(axis=0)
    codes = rng.integers(-1, 8, LINE_COUNT)
    values = genetic_sd * (factor @ rng.normal(size=30) + np.append(rng.normal(size=8), 0)[codes])
    values += 0.7 * rng.normal(size=LINE_COUNT)
    lines = rng.permutation(120)
    lines = np.append(lines, lines[:30]) if is_repeated else lines
    environment, covariate = rng.integers(2, size=len(lines)), rng.normal(size=(len(lines), 1))
    error_variances = 1 / rng.integers(1, 6, len(lines))
    y = 10 + values[lines] + 3 * environment + covariate[:, 0] + rng.normal(0, error_variances**0.5)
    records = Records(lines, y, environment, fixed_design=covariate, group_term=GroupTerm(codes, is_genetic))
    return factor, records.with_error_variances(error_variances)


def build_dense_model(factor, records, genetic_variance, group_variance, nonmarker_variance):
    incidence = records.group_term.build_incidence_matrix()
    parts = genetic_variance * factor @ factor.T, group_variance * incidence @ incidence.T
    total = sum(parts) + nonmarker_variance * np.eye(LINE_COUNT)
    V = total[np.ix_(records.line, records.line)] + np.diag(records.error_variances)
    X, inverse = records.build_design_matrix(), np.linalg.inv(V)
    estimator = np.linalg.solve(X.T @ inverse @ X, X.T @ inverse)
    P = inverse - inverse @ X @ estimator
    deviance = np.linalg.slogdet(V)[1] + np.linalg.slogdet(X.T @ inverse @ X)[1] + records.y @ P @ records.y
    return parts, P, estimator @ records.y, deviance


def get_variances(fit):
    return fit.genetic_variance, fit.group_variance, fit.nonmarker_variance


@pytest.mark.parametrize("is_repeated", [False, True])
def test_variances_maximize_the_dense_likelihood(is_repeated):
    factor, records = simulate_problem(is_repeated=is_repeated)
    optimum = minimize(lambda x: build_dense_model(factor, records, *np.exp(x))[3], np.zeros(3))
    joint_fit = fit_two_stage(factor @ factor.T, records)
    np.testing.assert_allclose(get_variances(joint_fit), np.exp(optimum.x), rtol=1e-3)
    [sequential_fit] = fit_two_stage_batch(factor @ factor.T, [records])
    assert build_dense_model(factor, records, *get_variances(sequential_fit))[3] < optimum.fun + 2
    assert np.corrcoef(sequential_fit.predict(), joint_fit.predict())[0, 1] > 0.999


@pytest.mark.parametrize("is_low_rank", [False, True])
@pytest.mark.parametrize(("is_repeated", "is_genetic"), [(False, True), (True, True), (False, False)])
def test_predictions_and_reliabilities_match_dense_formulas(is_low_rank, is_repeated, is_genetic):
    factor, records = simulate_problem(is_repeated=is_repeated, is_genetic=is_genetic)
    fit = fit_two_stage(LowRankKernel.from_factor(factor) if is_low_rank else factor @ factor.T, records)
    (marker_part, group_part), P, fixed_effects, _ = build_dense_model(factor, records, *get_variances(fit))
    breeding_covariance = marker_part + group_part if is_genetic else marker_part
    total = breeding_covariance + fit.nonmarker_variance * np.eye(LINE_COUNT)
    gebv_coefficients = breeding_covariance[:, records.line] @ P
    expected_squares = (gebv_coefficients * breeding_covariance[:, records.line]).sum(axis=1)
    excess = expected_squares * (np.square(gebv_coefficients @ records.y).mean() / expected_squares.mean() - 1)
    actual_values = fit.predict(), fit.predict() + fit.predict_nonmarker_effects()
    for covariance, values, reliability in zip(
        (breeding_covariance, total), actual_values, compute_reliabilities(fit), strict=True
    ):
        coefficients = covariance[:, records.line] @ P
        np.testing.assert_allclose(values, fixed_effects[0] + coefficients @ records.y, atol=1e-8)
        variances = (coefficients * covariance[:, records.line]).sum(axis=1) + excess
        covariances_with_truth = (coefficients * total[:, records.line]).sum(axis=1) + excess
        np.testing.assert_allclose(
            reliability, covariances_with_truth**2 / variances / (total.diagonal() + excess), atol=1e-8
        )


def test_environment_links_equal_records_of_lines_with_fixed_effects():
    factor, records = simulate_problem()
    check_lines, check_environments = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 1, 0, 2, 1, 2])
    check_values, check_weights = np.array([9, 13, 11, 15, 12, 14.5]), np.arange(1.0, 7)
    links = EnvironmentLinks.from_records(check_lines, check_environments, check_values, check_weights, 3)
    fit = fit_two_stage(factor @ factor.T, replace(records, environment_links=links))
    check_design = np.vstack([np.zeros((120, 3)), np.eye(3)[check_lines]])
    all_records = Records(
        np.append(records.line, np.zeros(6, dtype=int)),
        np.append(records.y, check_values),
        np.append(records.environment, check_environments),
        fixed_design=np.hstack([np.vstack([records.fixed_design, np.zeros((6, 1))]), check_design]),
        error_variances=np.append(records.error_variances, 1 / check_weights),
        group_term=records.group_term,
    )
    parts, P, fixed_effects, _ = build_dense_model(factor, all_records, *get_variances(fit))
    expected = fixed_effects[0] + sum(parts)[:, all_records.line] @ P @ all_records.y
    np.testing.assert_allclose(fit.predict(), expected, atol=1e-8)


def test_fold_does_not_depend_on_its_batch():
    factor, records = simulate_problem()
    kernel, folds = factor @ factor.T, [records.select_rows(np.arange(120) % 10 != fold) for fold in range(10)]
    for fold, fit in zip(folds[:2], fit_two_stage_batch(kernel, folds * 3), strict=False):
        np.testing.assert_allclose(fit.predict(), next(fit_two_stage_batch(kernel, [fold])).predict(), atol=1e-4)


def test_heritability_interval_includes_zero_only_without_a_signal():
    lower_limits = {0: [], 1: []}
    for genetic_sd, limits in lower_limits.items():
        for seed in range(10):
            factor, records = simulate_problem(seed, genetic_sd=genetic_sd)
            fit = fit_two_stage(LowRankKernel.from_factor(factor), records)
            lower, upper = compute_heritability_interval(fit)
            assert lower <= fit.heritability <= upper
            limits.append(lower)
    assert np.count_nonzero(lower_limits[0]) <= 1
    assert min(lower_limits[1]) > 0.1


def test_heritability_interval_respects_known_error_variances():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(120, 20)) / np.sqrt(20)
    y = factor @ rng.normal(size=20) + rng.normal(0, 0.3, 120)
    fit = fit_two_stage(factor @ factor.T, Records.from_values(y).with_error_variances(np.ones(120)))
    lower, upper = compute_heritability_interval(fit)
    assert lower + 0.05 < fit.heritability < upper - 0.05
    assert upper < 0.8


def test_wald_interval_is_close_to_the_profile_interval(monkeypatch):
    factor, records = simulate_problem()
    fit = fit_two_stage(factor @ factor.T, replace(records, group_term=None))
    expected = compute_heritability_interval(fit)
    monkeypatch.setattr(precision, "_MAX_PROFILE_LINES", 0)
    np.testing.assert_allclose(compute_heritability_interval(fit), expected, atol=0.04)


@pytest.mark.parametrize("has_groups", [False, True])
def test_batch_of_large_sets_matches_separate_fits(monkeypatch, has_groups):
    monkeypatch.setattr("gpviz.mixed.two_stage.CHOLESKY_THRESHOLD", 10)
    factor, records = simulate_problem()
    records = records if has_groups else replace(records, group_term=None)
    kernel, sets = factor @ factor.T, [records.select_rows(np.arange(120) % 12 != fold) for fold in range(12)]
    for actual, training_set in zip(fit_two_stage_batch(kernel, sets), sets, strict=True):
        [expected] = fit_two_stage_batch(kernel, [training_set])
        assert (actual.solution is None) == has_groups
        np.testing.assert_allclose(actual.predict(), expected.predict(), atol=1e-3)
        np.testing.assert_allclose(actual.predict(), replace(actual, solution=None).predict(), atol=1e-5)

"""Every solver either agrees with the dense reference on a model, or declines it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest

from gpviz.core.records import Records
from gpviz.kernels.storage import LowRankKernel
from gpviz.mixed.covariance import BivariateCovariance, DiagonalCovariance, FeatureVariances, KnownVariance
from gpviz.mixed.errors import UnsupportedModelError
from gpviz.mixed.fit import SOLVERS, fit_reml
from gpviz.mixed.model import Capability, MixedModel, RandomTerm, Residual, create_field_term
from tests.mixed.dense_reference import compute_log_likelihood, compute_projector, maximize_objective

N_LINES, N_RECORDS = 60, 48
VARIANCE, CORRELATION = (1e-4, None), (-0.99, 0.99)
GENERAL_SOLVER = {"average_information"}
SINGLE_KERNEL_SOLVERS = {"spectral", "cholesky", "shared", "tridiagonal"} | GENERAL_SOLVER

_rng = np.random.default_rng(0)
FEATURES = _rng.normal(size=(N_LINES, 20)) / 20**0.5
QTL_DOSAGES = _rng.normal(size=(N_LINES, 2))
KERNEL = FEATURES @ FEATURES.T
DISTINCT_LINES = _rng.permutation(N_LINES)[:N_RECORDS]
REPEATED_LINES = np.r_[DISTINCT_LINES[:26], DISTINCT_LINES[8:30]]
ENVIRONMENTS = np.repeat([0, 1], [26, 22])
BLOCKS = np.arange(N_RECORDS) % 7 - 1  # -1 is no block
WEIGHTS = _rng.uniform(0.3, 4, N_RECORDS)
COVARIATES = _rng.normal(size=(N_RECORDS, 2)) @ [[1, 0, 1], [0, 1, -1]]  # the third column is aliased
ROWS, COLUMNS = np.divmod(np.arange(N_RECORDS, dtype=float), 6)


@dataclass
class Case:
    """A model, and its covariance matrices written out as functions of a parameter vector."""

    model: MixedModel
    expected_solvers: set[str]
    bounds: list[tuple]
    build_effect_covariance: Callable  # of the first term's effects
    incidence: np.ndarray  # records x those effects
    build_remaining_covariance: Callable  # among records, of the other terms and the residual

    def build_covariance(self, parameters):
        effect_covariance = self.build_effect_covariance(parameters)
        return self.incidence @ effect_covariance @ self.incidence.T + self.build_remaining_covariance(parameters)


def create_records(lines, environment=None):
    return Records(lines, np.zeros(N_RECORDS), environment, weights=WEIGHTS, fixed_design=COVARIATES)


def build_equality_matrix(codes):
    return (codes[:, None] == codes) & (codes >= 0)


def build_bivariate_matrix(first_variance, second_variance, correlation):
    covariance = correlation * np.sqrt(first_variance * second_variance)
    return np.array([[first_variance, covariance], [covariance, second_variance]])


def create_single_kernel_case(kernel, lines, environment, expected_solvers):
    model = MixedModel.from_kernel(create_records(lines, environment), kernel)
    return Case(
        model,
        expected_solvers,
        [VARIANCE] * 2,
        lambda p: p[0] * KERNEL,
        np.eye(N_LINES)[lines],
        lambda p: np.diag(p[1] / WEIGHTS),
    )


def create_multi_term_case(kernel, expected_solvers):
    terms = [RandomTerm("line", kernel), RandomTerm("block", level_index=BLOCKS)]
    matrix = np.eye(REPEATED_LINES.max() + 1) if kernel is None else kernel
    return Case(
        MixedModel(create_records(REPEATED_LINES, ENVIRONMENTS), terms),
        expected_solvers,
        [VARIANCE] * 3,
        lambda p: p[0] * matrix,
        np.eye(len(matrix))[REPEATED_LINES],
        lambda p: p[1] * build_equality_matrix(BLOCKS) + np.diag(p[2] / WEIGHTS),
    )


def create_residual_case(residual, n_parameters, compute_variances):
    model = MixedModel(create_records(DISTINCT_LINES), [RandomTerm("genetic", KERNEL)], residual)
    return Case(
        model,
        GENERAL_SOLVER,
        [VARIANCE] * (1 + n_parameters),
        lambda p: p[0] * KERNEL,
        np.eye(N_LINES)[DISTINCT_LINES],
        lambda p: np.diag(compute_variances(p[1:]) / WEIGHTS),
    )


def create_feature_case(has_polygenic_term):
    terms = [RandomTerm("qtl", LowRankKernel.from_factor(QTL_DOSAGES), covariance=FeatureVariances())]
    if has_polygenic_term:
        terms.append(RandomTerm("polygenic", KERNEL))
    polygenic = KERNEL[np.ix_(REPEATED_LINES, REPEATED_LINES)]
    return Case(
        MixedModel(create_records(REPEATED_LINES, ENVIRONMENTS), terms),
        GENERAL_SOLVER,
        [VARIANCE] * (4 if has_polygenic_term else 3),
        lambda p: QTL_DOSAGES * p[:2] @ QTL_DOSAGES.T,
        np.eye(N_LINES)[REPEATED_LINES],
        lambda p: np.diag(p[2] / WEIGHTS) + (p[3] * polygenic if has_polygenic_term else 0),
    )


def create_bivariate_case(is_weighted):
    records = create_records(REPEATED_LINES, ENVIRONMENTS)
    records = records if is_weighted else replace(records, weights=None, fixed_design=None)
    sds = WEIGHTS**-0.5 if is_weighted else np.ones(N_RECORDS)
    unit_covariance = build_equality_matrix(REPEATED_LINES) * np.outer(sds, sds)
    term = RandomTerm("genetic", KERNEL, covariance=BivariateCovariance(0.99), stratum_index=ENVIRONMENTS)
    return Case(
        MixedModel(records, [term], Residual(BivariateCovariance(0.99), ENVIRONMENTS, REPEATED_LINES)),
        GENERAL_SOLVER,
        [VARIANCE, VARIANCE, CORRELATION] * 2,
        lambda p: np.kron(KERNEL, build_bivariate_matrix(*p[:3])),
        np.eye(2 * N_LINES)[2 * REPEATED_LINES + ENVIRONMENTS],
        lambda p: unit_covariance * build_bivariate_matrix(*p[3:])[np.ix_(ENVIRONMENTS, ENVIRONMENTS)],
    )


def create_field_case():
    terms = [create_field_term("field", np.zeros(N_RECORDS), ROWS, COLUMNS), RandomTerm("line")]
    row_lags, column_lags = (np.abs(positions[:, None] - positions) for positions in (ROWS, COLUMNS))
    return Case(
        MixedModel(create_records(REPEATED_LINES), terms),
        {"sparse"},
        [VARIANCE, CORRELATION, CORRELATION, VARIANCE, VARIANCE],
        lambda p: p[0] * p[1] ** row_lags * p[2] ** column_lags,
        np.eye(N_RECORDS),
        lambda p: p[3] * build_equality_matrix(REPEATED_LINES) + np.diag(p[4] / WEIGHTS),
    )


LOW_RANK_KERNEL = LowRankKernel.from_factor(FEATURES)
REPEATED_SOLVERS = {"spectral"} | GENERAL_SOLVER
CASES = {
    "dense": create_single_kernel_case(KERNEL, DISTINCT_LINES, None, SINGLE_KERNEL_SOLVERS),
    "low_rank": create_single_kernel_case(
        LOW_RANK_KERNEL, DISTINCT_LINES, None, SINGLE_KERNEL_SOLVERS - {"tridiagonal"}
    ),
    "environments": create_single_kernel_case(KERNEL, DISTINCT_LINES, ENVIRONMENTS, SINGLE_KERNEL_SOLVERS),
    "repeated_dense": create_single_kernel_case(KERNEL, REPEATED_LINES, ENVIRONMENTS, REPEATED_SOLVERS),
    "repeated_low_rank": create_single_kernel_case(LOW_RANK_KERNEL, REPEATED_LINES, ENVIRONMENTS, REPEATED_SOLVERS),
    "kernel_and_blocks": create_multi_term_case(KERNEL, GENERAL_SOLVER),
    "lines_and_blocks": create_multi_term_case(None, {"sparse"} | GENERAL_SOLVER),
    "known_residual": create_residual_case(Residual(KnownVariance()), 0, lambda p: 1),
    "residual_strata": create_residual_case(
        Residual(DiagonalCovariance(2), ENVIRONMENTS), 2, lambda p: p[ENVIRONMENTS]
    ),
    "features": create_feature_case(has_polygenic_term=False),
    "features_and_kernel": create_feature_case(has_polygenic_term=True),
    "bivariate": create_bivariate_case(is_weighted=False),
    "bivariate_weighted": create_bivariate_case(is_weighted=True),
    "field": create_field_case(),
}


@cache
def solve_reference(case_name):
    """Simulate the response of a case. Return its model, and the reference's parameters and log likelihood."""
    case = CASES[case_name]
    true_parameters = [2.0 if bounds == VARIANCE else 0.5 for bounds in case.bounds]
    design = case.model.records.build_design_matrix()
    noise = np.linalg.cholesky(case.build_covariance(np.array(true_parameters))) @ np.random.default_rng(3).normal(
        size=N_RECORDS
    )
    y = design @ np.arange(5, 5 + design.shape[1]) + noise
    parameters, log_likelihood = maximize_objective(
        lambda p: compute_log_likelihood(case.build_covariance(p), design, y), true_parameters, case.bounds
    )
    return replace(case.model, records=replace(case.model.records, y=y)), parameters, log_likelihood


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
@pytest.mark.parametrize("case_name", CASES)
def test_solver_matches_dense_reference_or_declines(case_name, solver):
    case, (model, parameters, log_likelihood) = CASES[case_name], solve_reference(case_name)
    if solver not in {"auto", *case.expected_solvers}:
        with pytest.raises(UnsupportedModelError) as exc_info:
            fit_reml(model, solver=solver)
        assert exc_info.value.code == "unsupported_model"
        assert set(exc_info.value.fields["reasons"]) == model.required_capabilities - SOLVERS[solver].capabilities
        return

    fit = fit_reml(model, solver=solver)
    design, y = model.records.build_design_matrix(), model.records.y
    weights = np.ones(N_RECORDS) if model.records.weights is None else model.records.weights
    covariance, effect_covariance = case.build_covariance(parameters), case.build_effect_covariance(parameters)
    P, cross_covariance = compute_projector(covariance, design), case.incidence @ effect_covariance
    blup_variances = np.diag(cross_covariance.T @ P @ cross_covariance)
    assert fit.converged and solver in ("auto", fit.solver)
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-4)
    assert fit.gcv == pytest.approx(
        N_RECORDS * np.sum((P @ y) ** 2 / weights) / np.sum(P.diagonal() / weights) ** 2, rel=2e-3
    )
    whitened = fit.whiten_columns(np.eye(N_RECORDS))
    for actual, expected in [
        (fit.dual_coefficients, P @ y),
        (design @ fit.fixed_effects, y - covariance @ P @ y),
        (fit.predict_effects().ravel(), cross_covariance.T @ P @ y),
        (fit.compute_pev().ravel(), effect_covariance.diagonal() - blup_variances),
        (fit.compute_reliability().ravel(), blup_variances / effect_covariance.diagonal()),
        (whitened.T @ whitened, P),
    ]:
        np.testing.assert_allclose(actual, expected, atol=2e-3 * np.abs(expected).max(), rtol=0)


@pytest.mark.parametrize("case_name", [name for name, case in CASES.items() if len(case.expected_solvers) > 1])
def test_solvers_agree_on_variances_and_heritability(case_name):
    model = solve_reference(case_name)[0]
    expected = fit_reml(model, solver="average_information")
    for solver in CASES[case_name].expected_solvers:
        fit = fit_reml(model, solver=solver)
        assert fit.variances == pytest.approx(expected.variances, rel=2e-3)
        assert fit.heritability == pytest.approx(expected.heritability, abs=1e-3)


def test_cases_cover_every_capability():
    """The factor-analytic solvers have their own dense reference, in `test_factor_analytic.py`."""
    covered = set().union(*(case.model.required_capabilities for case in CASES.values()))
    assert set(Capability) - covered == {Capability.FACTOR_ANALYTIC}

"""The validation, solver selection and failure modes of `fit_reml`."""

from dataclasses import replace

import numpy as np
import pytest

from gpviz.core.records import Records
from gpviz.mixed.covariance import DiagonalCovariance, FeatureVariances
from gpviz.mixed.errors import ConvergenceError, UnsupportedModelError
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel, RandomTerm, Residual, create_field_term
from gpviz.mixed.spectrum import decompose_kernel
from tests.mixed.simulation import fit_gblup, simulate_kernel
from tests.support import raises_code

KERNEL, Y = simulate_kernel(60, 100, 0.6)
RECORDS = Records(np.arange(60), Y)
WEIGHTED_RECORDS = replace(RECORDS, weights=np.linspace(0.5, 2, 60))
GENETIC_TERM, BLOCK_TERM = RandomTerm("genetic", KERNEL), RandomTerm("block", level_index=np.arange(60) % 6)


@pytest.mark.parametrize("records", [RECORDS, WEIGHTED_RECORDS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    ("purpose", "cholesky_threshold", "expected_solver"),
    [
        ("prediction", 60, "spectral"),
        ("prediction", 59, "cholesky"),
        ("reliability", 59, "cholesky"),
        ("likelihood", 59, "tridiagonal"),
        ("gcv", 59, "tridiagonal"),
        ("projection", 59, "spectral"),
    ],
)
def test_auto_selects_solver_by_purpose_and_size(records, purpose, cholesky_threshold, expected_solver, monkeypatch):
    monkeypatch.setattr("gpviz.mixed.fit.CHOLESKY_THRESHOLD", cholesky_threshold)
    assert fit_gblup(KERNEL, records, purpose=purpose).solver == expected_solver


@pytest.mark.parametrize(
    ("solver", "terms"), [("average_information", [GENETIC_TERM, BLOCK_TERM]), ("sparse", [BLOCK_TERM])]
)
def test_unconverged_fit_raises_unless_allowed(solver, terms, monkeypatch):
    monkeypatch.setattr(f"gpviz.mixed.solvers.{solver}._MAX_ITERATIONS", 1)
    model = MixedModel(RECORDS, terms)
    with raises_code("reml_not_converged", ConvergenceError, solver=solver):
        fit_reml(model)
    assert not fit_reml(model, allow_unconverged=True).converged


def test_model_that_no_solver_supports_is_declined():
    field_term = create_field_term("field", np.zeros(60), *np.divmod(np.arange(60.0), 6))
    with raises_code("unsupported_model", UnsupportedModelError, reasons=["ar1_covariance"]):
        fit_reml(MixedModel(RECORDS, [GENETIC_TERM, field_term]))


def test_unknown_solver_or_purpose_is_rejected():
    with raises_code("unknown_name", kind="solver"):
        fit_gblup(KERNEL, RECORDS, solver="newton")
    with raises_code("unknown_name", kind="purpose"):
        fit_gblup(KERNEL, RECORDS, purpose="pev")


@pytest.mark.parametrize("records", [WEIGHTED_RECORDS, replace(RECORDS, fixed_design=np.arange(60.0)[:, None])])
def test_spectrum_of_other_weights_or_covariates_is_rejected(records):
    with raises_code("spectrum_mismatch"):
        fit_gblup(KERNEL, records, spectrum=decompose_kernel(KERNEL))


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        ("invalid_term_names", (RECORDS, [])),
        ("invalid_term_names", (RECORDS, [GENETIC_TERM, GENETIC_TERM])),
        ("invalid_term_names", (RECORDS, [RandomTerm("residual")])),
        ("invalid_weights", (replace(RECORDS, weights=np.zeros(60)), [GENETIC_TERM])),
        ("invalid_strata", (RECORDS, [GENETIC_TERM], Residual(DiagonalCovariance(2)))),
        ("invalid_strata", (RECORDS, [replace(GENETIC_TERM, stratum_index=np.arange(60) % 2)])),
        ("invalid_kernel", (RECORDS, [replace(GENETIC_TERM, covariance=FeatureVariances())])),
    ],
)
def test_inconsistent_model_is_rejected(code, arguments):
    with raises_code(code):
        MixedModel(*arguments)


def test_row_selection_keeps_weights_and_covariates_aligned():
    records = replace(WEIGHTED_RECORDS, environment=np.arange(60) % 2, fixed_design=np.arange(60.0)[:, None])
    subset = records.select_lines(np.array([3, 8]))
    np.testing.assert_array_equal(subset.weights, records.weights[[3, 8]])
    np.testing.assert_array_equal(subset.build_design_matrix(), [[0, 1, 3], [1, 0, 8]])

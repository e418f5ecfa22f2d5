"""Single-kernel fits against rrBLUP and the dense formulas."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpviz.core.records import Records
from gpviz.kernels.storage import LowRankKernel
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel
from gpviz.mixed.spectrum import decompose_kernel
from gpviz.models.registry import create_model
from gpviz.transforms.features import build_features
from tests.mixed.dense_reference import compute_profile_likelihood, compute_projector
from tests.mixed.simulation import fit_gblup
from tests.support import build_dataset, raises_code

PEER_DIRECTORY = Path(__file__).with_name("peers")
RRBLUP_LINES = pd.read_csv(PEER_DIRECTORY / "rrblup_lines.csv")
RRBLUP_FIT = pd.read_csv(PEER_DIRECTORY / "rrblup_fit.csv").iloc[0]
RECORDS = Records.from_values(RRBLUP_LINES["y"])


@pytest.fixture(scope="module")
def features():
    return build_features(build_dataset(np.loadtxt(PEER_DIRECTORY / "rrblup_dosages.txt")).genotypes)


@pytest.fixture(scope="module")
def kernel(features):
    return features.kernel()


def test_gblup_matches_rrblup(features):
    fit = next(create_model("gblup").fit_sets(features, [RECORDS], reliability=True))
    np.testing.assert_allclose(fit.prediction, RRBLUP_LINES["gblup"], atol=1e-4)
    # rrBLUP's reliability refers to the markers' part of the genetic value, as that of `fit_reml` does.
    marker_reliability = fit_gblup(features.kernel(), RECORDS).compute_reliability()
    np.testing.assert_allclose(marker_reliability, RRBLUP_LINES["reliability"], atol=1e-4)


def test_variances_match_rrblup_with_no_lower_likelihood(kernel):
    fit = fit_gblup(kernel, RECORDS)
    assert fit.variances == pytest.approx({"genetic": RRBLUP_FIT.vg, "residual": RRBLUP_FIT.ve}, rel=1e-4)
    peer_ratio = RRBLUP_FIT.ve / RRBLUP_FIT.vg
    peer_likelihood = compute_profile_likelihood(kernel[:50, :50], np.ones((50, 1)), RECORDS.y, peer_ratio)
    assert fit.log_likelihood >= peer_likelihood - 1e-11
    assert fit.boundary is None


def test_multiple_environments_match_rrblup(kernel):
    values = RRBLUP_LINES[["y", "second"]].to_numpy().T
    environment, line = np.nonzero(~np.isnan(values))
    fit = fit_gblup(kernel, Records(line, values[environment, line], environment))
    np.testing.assert_allclose(fit.predict(), RRBLUP_LINES["stacked"], atol=1e-4)
    np.testing.assert_allclose(fit.compute_reliability(), RRBLUP_LINES["stacked_reliability"], atol=1e-4)


def test_rkhs_tuned_by_gcv_matches_rrblup(features):
    fit = next(create_model("rkhs", {"tuning": "gcv"}).fit_sets(features, [RECORDS]))
    assert fit.diagnostics["bandwidth"] == RRBLUP_FIT.bandwidth
    np.testing.assert_allclose(fit.prediction, RRBLUP_LINES["rkhs"], atol=1e-4)


@pytest.mark.parametrize("has_repeated_lines", [False, True])
def test_aliased_covariates_match_dense_likelihood(kernel, has_repeated_lines):
    rng = np.random.default_rng(0)
    lines = rng.integers(0, 60, 90) if has_repeated_lines else np.arange(60)
    record_kernel, covariates = kernel[np.ix_(lines, lines)], rng.normal(size=(len(lines), 2))
    design = np.column_stack([np.ones(len(lines)), covariates])
    y = 3 * (RRBLUP_LINES["gblup"].to_numpy()[lines] + rng.normal(0, 1, len(lines))) + covariates[:, 0]
    aliased = np.column_stack([covariates, covariates[:, 0] - covariates[:, 1]])
    fit = fit_gblup(kernel, Records(lines, y, fixed_design=aliased))
    ratio, genetic_variance = fit.variance_ratio, fit.variances["genetic"]
    assert fit.boundary is None
    assert fit.log_likelihood == pytest.approx(compute_profile_likelihood(record_kernel, design, y, ratio))
    for other_ratio in (*np.geomspace(1e-3, 1e3, 13), ratio * 0.999, ratio * 1.001):
        assert compute_profile_likelihood(record_kernel, design, y, other_ratio) < fit.log_likelihood
    P = compute_projector(record_kernel + ratio * np.eye(len(lines)), design)
    np.testing.assert_allclose(genetic_variance * fit.dual_coefficients, P @ y, atol=1e-8)
    whitened = fit.whiten_columns(record_kernel)
    np.testing.assert_allclose(genetic_variance * whitened.T @ whitened, record_kernel @ P @ record_kernel, atol=1e-8)


@pytest.mark.parametrize("is_low_rank", [False, True])
def test_disconnected_trials_match_dense_projector(is_low_rank):
    rng = np.random.default_rng(0)
    X, lines = rng.normal(size=(40, 12)), np.r_[0:20, 5:20, 20:40, 20:32]
    y, environment = X[lines] @ rng.normal(size=12) + 2 * rng.normal(size=67), np.repeat(range(4), [20, 15, 20, 12])
    kernel = LowRankKernel.from_factor(X) if is_low_rank else X @ X.T
    model = MixedModel.from_kernel(Records(lines, y, environment), kernel)
    spectrum = decompose_kernel(kernel, lines, model.design)
    fit, record_kernel, design = fit_reml(model, spectrum=spectrum), X[lines] @ X[lines].T, np.eye(4)[environment]
    assert len(spectrum.vectors) == 40
    assert fit.log_likelihood == pytest.approx(compute_profile_likelihood(record_kernel, design, y, fit.variance_ratio))
    P = compute_projector(record_kernel + fit.variance_ratio * np.eye(67), design)
    np.testing.assert_allclose(fit.variances["genetic"] * fit.dual_coefficients, P @ y, atol=1e-8)


def test_scaling_kernel_or_trait_changes_only_units(kernel):
    expected, scaled = fit_gblup(kernel, RECORDS), fit_gblup(kernel * 1e9, Records(RECORDS.line, 5 - 1e-6 * RECORDS.y))
    np.testing.assert_allclose((5 - scaled.predict()) * 1e6, expected.predict(), atol=1e-6)
    np.testing.assert_allclose(scaled.compute_reliability(), expected.compute_reliability(), atol=1e-6)
    assert scaled.heritability == pytest.approx(expected.heritability)


def test_constant_weights_change_only_residual_variance(kernel):
    expected = fit_gblup(kernel, RECORDS)
    weighted = fit_gblup(kernel, Records(RECORDS.line, RECORDS.y, weights=np.full(50, 4.0)))
    np.testing.assert_allclose(weighted.predict(), expected.predict())
    assert weighted.variances["residual"] == pytest.approx(4 * expected.variances["residual"])
    assert (weighted.log_likelihood, weighted.heritability) == pytest.approx(
        (expected.log_likelihood, expected.heritability)
    )


def test_zero_variance_is_reported_as_boundary(kernel):
    eigenvectors = decompose_kernel(kernel).vectors
    assert fit_gblup(kernel, Records.from_values(eigenvectors[:, -1])).boundary == "residual"
    assert fit_gblup(kernel, Records.from_values(eigenvectors[:, 1])).boundary == "genetic"


@pytest.mark.parametrize("uninformative_kernel", [np.ones((8, 8)), np.zeros((8, 8)), np.eye(8)])
def test_uninformative_kernel_predicts_mean(uninformative_kernel):
    fit = fit_gblup(uninformative_kernel, Records(np.arange(6), np.arange(6.0)))
    assert fit.boundary == "genetic"
    np.testing.assert_allclose(fit.predict(), 2.5, atol=1e-5)
    np.testing.assert_allclose(fit.compute_reliability(), 0, atol=1e-5)


def test_two_records_are_rejected():
    with raises_code("too_few_records", record_count=2, min_count=3):
        fit_gblup(np.eye(2), Records.from_values([1.0, 2.0]))

"""Tests of the solver that shares a few inverses among large folds, against the spectral solver."""

import numpy as np
import pytest

import gpviz
from gpviz.core.records import Records
from gpviz.mixed import fit
from gpviz.mixed.model import MixedModel
from gpviz.mixed.solvers.cholesky import ShiftedSystem
from gpviz.mixed.solvers.shared_cholesky import fit_shared_cholesky


def build_fold_models(*, is_weighted=False, has_covariate=False, noise_sd=1.0, line_count=240, fold_count=6):
    rng = np.random.default_rng(3)
    features = rng.normal(size=(line_count + 10, 12)) @ rng.normal(size=(12, 400)) / 4
    features += rng.normal(size=features.shape)
    features = (features - features.mean(axis=0)) / 20
    kernel = features @ features.T
    weights = rng.uniform(0.3, 3, line_count) if is_weighted else None
    covariate = rng.normal(size=(line_count, 1)) if has_covariate else None
    y = 50 + features[:line_count] @ rng.normal(size=400) + noise_sd * rng.normal(size=line_count)
    records = Records(np.arange(line_count), y, weights=weights, fixed_design=covariate)
    # The last set omits no line.
    row_sets = [rng.permutation(line_count)[: line_count * 4 // 5 + fold] for fold in range(fold_count - 1)]
    return [MixedModel.from_kernel(records.select_rows(rows), kernel) for rows in [*row_sets, np.arange(line_count)]]


@pytest.mark.parametrize("has_covariate", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_fits_match_spectral_solver(is_weighted, has_covariate):
    models = build_fold_models(is_weighted=is_weighted, has_covariate=has_covariate)
    fits = fit_shared_cholesky(models)
    assert list(fits) == list(range(len(models)))
    for actual, model in zip(fits.values(), models, strict=True):
        expected = fit.fit_reml(model, solver="spectral")
        assert actual.variances == pytest.approx(expected.variances, rel=1e-3)
        assert actual.heritability == pytest.approx(expected.heritability, abs=2e-4)
        assert actual.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-3)
        np.testing.assert_allclose(actual.predict(), expected.predict(), atol=5e-4)


@pytest.mark.parametrize("start_error", [-4, -1, 1, 4])
def test_fits_do_not_depend_on_start_node(monkeypatch, start_error):
    models = build_fold_models()
    start_node = ShiftedSystem(models[0]).find_start_node() + start_error
    monkeypatch.setattr(ShiftedSystem, "find_start_node", lambda _: start_node)
    for actual, model in zip(fit_shared_cholesky(models).values(), models, strict=True):
        np.testing.assert_allclose(actual.predict(), fit.fit_reml(model, solver="spectral").predict(), atol=5e-4)


def test_batch_falls_back_for_variance_near_zero(monkeypatch):
    monkeypatch.setattr(fit, "CHOLESKY_THRESHOLD", 10)
    monkeypatch.setattr(fit, "estimate_shared_cholesky_seconds", lambda *_: 0)
    assert {actual.solver for actual in fit.fit_reml_batch(build_fold_models())} == {"shared-cholesky"}
    models = build_fold_models(noise_sd=0)
    fits = list(fit.fit_reml_batch(models))
    assert {actual.solver for actual in fits} != {"shared-cholesky"}
    for actual, model in zip(fits, models, strict=True):
        np.testing.assert_allclose(actual.predict(), fit.fit_reml(model, solver="spectral").predict(), atol=1e-3)


def test_fits_do_not_depend_on_worker_count():
    models, predictions = build_fold_models(), []
    for worker_count in (1, 3):
        with gpviz.workers(worker_count):
            predictions.append([actual.predict() for actual in fit_shared_cholesky(models).values()])
    np.testing.assert_array_equal(*predictions)

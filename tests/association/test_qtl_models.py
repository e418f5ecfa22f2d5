import numpy as np
import pytest

import gpviz
from gpviz.association import loco
from gpviz.core.records import Records
from gpviz.models.base import fit_training_sets
from gpviz.models.gblup import GBLUP
from gpviz.models.qtl import QGBLUP, QTL
from gpviz.models.registry import create_model
from gpviz.transforms.features import build_features
from tests.association.simulation import simulate_qtl_dataset
from tests.mixed.dense_reference import compute_log_likelihood, maximize_objective
from tests.support import raises_code

N_TRAIN = 120


@pytest.fixture(scope="module")
def data():
    return simulate_qtl_dataset(chromosomes=2)


def select_training_records(data, trait):
    return Records.from_values(gpviz.line_values(data, trait)).select_lines(np.arange(N_TRAIN))


def fit_model(model, data, trait="y"):
    records = select_training_records(data, trait)
    return next(fit_training_sets(model, build_features(data.genotypes), [records], reliability=True))


@pytest.mark.parametrize("model", [QTL(), QGBLUP()])
def test_predictions_match_dense_model(data, model):
    fit, X, y = fit_model(model, data), data.genotypes.block(), select_training_records(data, "y").y
    assert fit.diagnostics["qtl"] == ("m51", "m451")
    background = X[:, 251:300]  # with markers 10 kb apart, only these are over 2 Mb from both QTL
    polygenic_kernel = background @ background.T / 50 if isinstance(model, QGBLUP) else np.zeros((len(X), len(X)))
    kernels, X_fixed = (
        [np.outer(X[:, 50], X[:, 50]), np.outer(X[:, 450], X[:, 450]), polygenic_kernel],
        np.ones((N_TRAIN, 1)),
    )

    def build_covariances(variances):
        cross_covariance = np.tensordot(variances[1:], kernels, 1)[:, :N_TRAIN]
        return cross_covariance, cross_covariance[:N_TRAIN] + variances[0] * np.eye(N_TRAIN)

    variances, _ = maximize_objective(
        lambda variances: compute_log_likelihood(build_covariances(variances)[1], X_fixed, y),
        np.ones(4),
        [(1e-6, None)] * 4,
    )
    cross_covariance, V = build_covariances(variances)
    mean = np.linalg.solve(V, y).sum() / np.linalg.solve(V, X_fixed).sum()
    np.testing.assert_allclose(fit.prediction, mean + cross_covariance @ np.linalg.solve(V, y - mean), atol=1e-3)
    assert 0 <= fit.reliability.min() <= fit.reliability.max() <= 1


def test_qgblup_outperforms_gblup_with_large_qtl(data):
    y = gpviz.line_values(data).to_numpy()
    gblup_ability, qgblup_ability = (
        np.corrcoef(fit_model(model, data).prediction[N_TRAIN:], y[N_TRAIN:])[0, 1] for model in (GBLUP(), QGBLUP())
    )
    assert qgblup_ability > gblup_ability + 0.1


def test_without_qtl_qgblup_equals_gblup_and_qtl_is_undefined(data):
    actual, expected = (fit_model(model, data, "noise").prediction for model in (QGBLUP(), GBLUP()))
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert fit_model(QTL(), data, "noise").undefined_reason == "no QTL found"


def test_known_genes_are_always_included(data):
    assert fit_model(QTL(genes=["m200", "m451"]), data).diagnostics["qtl"] == ("m200", "m451", "m51")
    assert fit_model(QGBLUP(genes="m200"), data, "noise").diagnostics["qtl"] == ("m200",)
    with raises_code("unknown_genes"):
        fit_model(QTL(genes=["Vrn-A1"]), data)


def test_traits_and_both_models_share_one_scan(data, empty_cache, monkeypatch):
    calls, run_scan = [], loco.run_loco_scan
    monkeypatch.setattr(loco, "run_loco_scan", lambda *arguments: calls.append(arguments) or run_scan(*arguments))
    training_sets = [select_training_records(data, trait) for trait in ("noise", "y")]
    for model in (QTL(), QGBLUP()):
        fits = list(fit_training_sets(model, build_features(data.genotypes), training_sets))
    assert len(calls) == 1
    assert [fit.diagnostics["n_qtl"] for fit in fits] == [0, 2]


def test_arrays_are_treated_as_unmapped_markers(data):
    X, y = data.genotypes.block(scale="dosage"), gpviz.line_values(data).to_numpy()
    assert QTL().fit(X[:N_TRAIN], y[:N_TRAIN]).score(X[N_TRAIN:], y[N_TRAIN:]) > 0.4


@pytest.mark.parametrize("model_name", ["qtl", "qgblup"])
def test_multi_term_fit_matches_refit_on_summed_kernel(model_name):
    data = gpviz.simulate(n_lines=150, candidates=10, n_markers=300, n_qtl=3, h2=0.6, seed=2)
    records, features = Records.from_values(1000 * gpviz.line_values(data)), build_features(data.genotypes)
    direct_fit, refit = (
        next(fit_training_sets(create_model(model_name), features, [records], reliability=reliability))
        for reliability in (False, True)
    )
    assert direct_fit.diagnostics["n_qtl"]
    assert direct_fit.diagnostics["h2"] == pytest.approx(refit.diagnostics["h2"], abs=1e-4)
    np.testing.assert_allclose(direct_fit.prediction, refit.prediction, atol=1e-4 * records.y.std(), rtol=0)

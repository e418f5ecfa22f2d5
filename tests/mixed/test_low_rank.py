"""With more lines than markers, a low-rank kernel gives the same results as the dense one."""

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.core.records import Records
from gpviz.kernels import additive
from gpviz.kernels.storage import LowRankKernel
from gpviz.mixed.fit import CHOLESKY_THRESHOLD
from gpviz.mixed.solvers import cholesky
from gpviz.runtime.cache import configure_cache
from gpviz.transforms import features
from tests.mixed.simulation import fit_gblup, simulate_features

DATA = gpviz.simulate(n_lines=150, candidates=20, n_markers=60, n_chromosomes=3, n_qtl=5, h2=0.6, n_traits=2, seed=1)


def assert_same_fit(X, records, tolerance):
    actual, expected = (fit_gblup(kernel, records) for kernel in (LowRankKernel.from_factor(X), X @ X.T))
    np.testing.assert_allclose(actual.predict(), expected.predict(), atol=tolerance, rtol=0)
    np.testing.assert_allclose(actual.compute_reliability(), expected.compute_reliability(), atol=tolerance, rtol=0)
    assert actual.heritability == pytest.approx(expected.heritability, abs=tolerance)
    assert actual.boundary == expected.boundary


@pytest.mark.parametrize("h2", [0, 0.5, 1])
@pytest.mark.parametrize("n_train", [10, 30, 31, 45, 90, 100])
def test_spectral_fit_matches_dense_kernel(n_train, h2):
    X, y = simulate_features(100, 30, h2)
    lines = np.random.default_rng(1).permutation(100)[:n_train]
    assert_same_fit(X, Records(lines, y[lines]), 1e-6)


def test_multi_environment_fit_matches_dense_kernel():
    X, y = simulate_features(100, 30)
    lines, environment = np.r_[0:80, 40:90], np.repeat([0, 1], [80, 50])
    values = y[lines] + 3 * environment + np.random.default_rng(2).normal(size=130)
    assert_same_fit(X, Records(lines, values, environment), 1e-8)


@pytest.mark.parametrize("h2", [0.1, 0.9])
def test_cholesky_fit_factorizes_gram_matrix_and_matches_dense_kernel(h2, monkeypatch):
    X, y = simulate_features(900, 120, h2)
    records = Records.from_values(y[: CHOLESKY_THRESHOLD + 1])
    assert_same_fit(X, records, 1e-4)
    shapes, factorize = set(), cholesky.factorize_in_place
    monkeypatch.setattr(cholesky, "factorize_in_place", lambda matrix: shapes.add(matrix.shape) or factorize(matrix))
    assert fit_gblup(LowRankKernel.from_factor(X), records).solver == "cholesky"
    assert shapes == {(120, 120)}


@pytest.mark.parametrize("n_train", [40, 850])
def test_identical_training_lines_predict_their_mean(n_train):
    X, y = simulate_features(n_train + 5, 8)
    X[:n_train] = X[0]
    fit = fit_gblup(LowRankKernel.from_factor(X), Records.from_values(y[:n_train]))
    np.testing.assert_allclose(fit.predict(), y[:n_train].mean())
    assert fit.boundary == "genetic" and fit.compute_reliability().max() < 1e-6


ANALYSES = {
    "cv": lambda: gpviz.cv(DATA, transforms=["base", "ld", "cor"], repeats=1).table,
    "predict": lambda: gpviz.predict(DATA, kinship="astle-balding").table,
    "shortlist": lambda: pd.DataFrame([gpviz.shortlist(DATA, weights={"trait1": 1}).relatedness]),
    "emmax": lambda: pd.concat([(scan := gpviz.gwas(DATA, level=0.5)).table, scan.loci]),
    "loco": lambda: pd.concat([(scan := gpviz.gwas(DATA, method="loco")).table, scan.loci]),
    "correlations": lambda: gpviz.genomic_correlations(DATA).table,
    "pca": lambda: gpviz.pca(DATA).table,
    "best": lambda: gpviz.design(DATA, 20).table,
}


@pytest.mark.parametrize("name", ANALYSES)
def test_analysis_matches_dense_kernel_without_building_it(name, monkeypatch, empty_cache, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(additive, "_compute_dense_kinship", None)
        patch.setattr(features, "_compute_dense_kernel", None)
        actual = ANALYSES[name]()
    configure_cache(tmp_path / "dense")
    for module in (additive, features):
        monkeypatch.setattr(module, "should_use_low_rank", lambda *_: False)
    pd.testing.assert_frame_equal(actual, ANALYSES[name](), rtol=2e-4, atol=1e-5)

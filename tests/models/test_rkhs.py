import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from gpviz.core.records import Records
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel
from gpviz.models.feature_source import ArrayFeatures
from gpviz.models.gblup import GBLUP, fit_kernel_blup
from gpviz.models.rkhs import RKHS
from tests.support import raises_code

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 6))
EPISTATIC_RECORDS = Records(np.arange(100), (X[:, 0] * X[:, 1] + X[:, 2] + RNG.normal(0, 0.5, 120))[:100])
DISTANCE = squareform(pdist(X)) / pdist(X).max()


def fit_model(model, records=EPISTATIC_RECORDS, **options):
    return next(model.fit_sets(ArrayFeatures(X), [records], **options))


def test_fixed_bandwidth_equals_blup_on_the_gaussian_kernel():
    expected = fit_kernel_blup(np.exp(-((DISTANCE / 0.4) ** 2)), EPISTATIC_RECORDS).prediction
    np.testing.assert_allclose(fit_model(RKHS(bandwidth=0.4)).prediction, expected, atol=1e-8)


@pytest.mark.parametrize("cholesky_threshold", [0, 1500])
def test_default_bandwidth_maximizes_the_likelihood(cholesky_threshold, monkeypatch):
    def compute_log_likelihood(bandwidth):
        kernel = np.exp(-((DISTANCE / bandwidth) ** 2))
        return fit_reml(MixedModel.from_kernel(EPISTATIC_RECORDS, kernel), solver="spectral").log_likelihood

    monkeypatch.setattr("gpviz.mixed.fit._CHOLESKY_LIKELIHOOD_THRESHOLD", cholesky_threshold)
    tuned_bandwidth = fit_model(RKHS()).diagnostics["bandwidth"]
    assert compute_log_likelihood(tuned_bandwidth) > max(map(compute_log_likelihood, np.geomspace(0.1, 10, 80))) - 0.01


def test_additive_trait_selects_a_large_bandwidth_and_matches_gblup():
    additive_records = Records(np.arange(100), X[:100].sum(axis=1) + np.random.default_rng(1).normal(size=100))
    fit = fit_model(RKHS(), additive_records, reliability=True)
    assert fit.diagnostics["bandwidth"] > 1
    assert np.corrcoef(fit.prediction, fit_model(GBLUP(), additive_records).prediction)[0, 1] > 0.995
    assert 0.5 < fit.reliability.mean() < 1


@pytest.mark.parametrize(
    ("model", "code", "fields"),
    [
        (RKHS(tuning="cv"), "unknown_name", {"choices": ["reml", "gcv"]}),
        (RKHS(bandwidth=0), "invalid_bandwidth", {"bandwidth": 0}),
    ],
)
def test_invalid_settings_raise_input_error(model, code, fields):
    with raises_code(code, **fields):
        fit_model(model)

import numpy as np
import pytest
from scipy import stats

from gpviz.association.qvalue import compute_q_values
from gpviz.core.records import Records
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel
from gpviz.models import weighted
from gpviz.models.feature_source import ArrayFeatures
from gpviz.models.gblup import GBLUP
from gpviz.models.registry import create_model
from gpviz.models.rkhs import RKHS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 150))
RECORDS = Records(np.arange(65), (X[:, :4].sum(axis=1) + RNG.normal(size=80))[:65])
P_VALUES = np.array([stats.linregress(column[:65], RECORDS.y).pvalue for column in X.T])


class ShuffledFeatures(ArrayFeatures):
    def iter_blocks(self, dtype=np.float64):
        for columns in np.array_split(np.random.default_rng(0).permutation(self.n_features), 4):
            yield columns, self.values[:, columns]


def compute_gcv(x):
    return fit_reml(MixedModel.from_kernel(RECORDS, x @ x.T), purpose="gcv").gcv


def fit_model(model, x, records=RECORDS):
    return next(model.fit_sets(ShuffledFeatures(x), [records]))


def test_p_values_match_simple_regressions():
    x = X.copy()
    x[:65, 7] = 2  # constant among the training lines
    np.testing.assert_allclose(
        weighted.compute_p_values(ShuffledFeatures(x).iter_blocks(), RECORDS),
        np.where(np.arange(150) == 7, np.nan, P_VALUES),
        rtol=1e-8,
    )


def test_p_values_adjust_for_environment_means():
    line, environment = np.r_[0:65, 20:50], np.repeat([0, 1], [65, 30])
    records = Records(line, RECORDS.y[line] + 9 * environment + np.random.default_rng(1).normal(size=95), environment)
    full_rss = np.linalg.lstsq(np.column_stack([records.build_design_matrix(), X[line, 0]]), records.y)[1][0]
    null_rss = np.linalg.lstsq(records.build_design_matrix(), records.y)[1][0]
    expected = stats.f.sf((null_rss - full_rss) / (full_rss / 92), 1, 92)
    assert weighted.compute_p_values(ShuffledFeatures(X).iter_blocks(), records)[0] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "kernel_model"), [("gblup-wg", GBLUP()), ("rkhs-wg", RKHS())])
@pytest.mark.parametrize("max_cached_bytes", [0, 2**28])
def test_weighted_model_equals_kernel_model_on_scaled_features(name, kernel_model, max_cached_bytes, monkeypatch):
    monkeypatch.setattr(weighted, "_MAX_CACHED_BYTES", max_cached_bytes)
    expected = fit_model(kernel_model, X * np.sqrt(-np.log10(P_VALUES))).prediction
    np.testing.assert_allclose(fit_model(create_model(name), X).prediction, expected, atol=1e-6)


def test_selection_uses_the_threshold_with_minimum_gcv():
    masks = [
        mask for threshold in weighted.Q_VALUE_THRESHOLDS if (mask := compute_q_values(P_VALUES) < threshold).any()
    ]
    best_mask = min(masks, key=lambda mask: compute_gcv(X[:, mask]))
    fit = fit_model(create_model("gblup-sg"), X)
    assert 4 <= fit.diagnostics["n_features"] == best_mask.sum() < 150
    np.testing.assert_allclose(fit.prediction, fit_model(GBLUP(), X[:, best_mask]).prediction, atol=1e-6)


def test_selected_rkhs_equals_rkhs_on_the_selected_features():
    fit = fit_model(create_model("rkhs-sg"), X)
    is_selected = compute_q_values(P_VALUES) < fit.diagnostics["threshold"]
    np.testing.assert_allclose(fit.prediction, fit_model(RKHS(), X[:, is_selected]).prediction, atol=1e-6)


def test_all_features_are_used_if_none_passes_a_threshold():
    x = X[:, P_VALUES > 0.96]
    fit = fit_model(create_model("gblup-sg"), x)
    assert (fit.diagnostics["threshold"], fit.diagnostics["n_features"]) == (1, x.shape[1])

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.base import clone

import gpviz
from gpviz.core.records import Records
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel
from gpviz.models.bayes import BayesA, BayesB
from gpviz.models.feature_source import ArrayFeatures
from gpviz.models.gibbs import GibbsSchedule, sample_posteriors
from tests.support import raises_code

PANEL = pd.read_csv(Path(__file__).parent / "peers" / "panel.csv")
BGLR = pd.read_csv(Path(__file__).parent / "peers" / "bglr.csv", index_col="row")
X = PANEL.filter(like="X").to_numpy(float)
FEATURES = ArrayFeatures(X - X.mean(axis=0))
RECORDS = Records.from_values(PANEL["y"])


def build_two_environment_records():
    second = Records.from_values(PANEL["second"])
    environments = np.repeat([0, 1], [len(RECORDS), len(second)])
    return Records(np.r_[RECORDS.line, second.line], np.r_[RECORDS.y, second.y], environments)


def fit_model(model, records=RECORDS, features=FEATURES):
    return next(model.fit_sets(features, [records]))


def compute_rms(difference):
    return np.sqrt(np.mean(np.square(difference)))


@pytest.mark.parametrize(
    ("case", "prior", "records"),
    [
        ("bayesa", None, RECORDS),
        ("bayesb", (6, 6), RECORDS),
        ("sparse", (2, 10), RECORDS),
        ("stacked", None, build_two_environment_records()),
    ],
)
def test_predictions_match_bglr_within_its_monte_carlo_error(case, prior, records):
    bglr_runs = BGLR.filter(like=case).to_numpy()
    rms_between_seeds = np.mean([compute_rms(a - b) for a, b in combinations(bglr_runs[:-1].T, 2)])
    model = BayesB(inclusion_prior=prior) if prior else BayesA()
    actual = fit_model(model.set_params(sweeps=20_000, burn_in=1000, r2=0.5), records)
    assert compute_rms(actual.prediction - bglr_runs[:-1].mean(axis=1)) < rms_between_seeds
    [posterior] = sample_posteriors(
        FEATURES.build_matrix(np.float32), [records], [0.5], prior, GibbsSchedule(2, 500, 10_000, 10_000)
    )
    assert posterior.residual_variance == pytest.approx(bglr_runs[-1].mean(), rel=0.015)


def test_single_feature_posterior_mean_matches_numerical_integration():
    rng = np.random.default_rng(3)
    x = rng.normal(size=12)
    y = 0.5 * x + rng.normal(size=12)
    x, y = x - x.mean(), (y - y.mean()) / y.std(ddof=1)
    b = np.sinh(np.linspace(-5, 5, 2001)) / 10
    # The mean and the residual variance are integrated out.
    likelihood = (3.5 + np.square(y - b[:, None] * x).sum(axis=1)) ** -((11 + 5) / 2)
    for model, inclusion in ((BayesA(), 1), (BayesB(inclusion_prior=(2, 2)), 0.5)):
        rate = 0.1 / (3.5 / x.var() / inclusion)
        scales = special.gammaincinv(1.1, (np.arange(2000) + 0.5) / 2000) / rate
        prior = stats.t.pdf(b[:, None], 5, scale=np.sqrt(scales / 5)).mean(axis=1)
        slab = inclusion * prior * likelihood
        expected = np.trapezoid(b * slab, b) / (np.trapezoid(slab, b) + (1 - inclusion) * likelihood[1000])
        actual = model.set_params(sweeps=60_000, burn_in=500, r2=0.5).fit(x[:, None], y).coef_[0]
        assert actual == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("model", [BayesA(), BayesB()])
def test_fit_is_bitwise_identical_in_any_batch(model):
    rng = np.random.default_rng(0)
    training_sets = [
        RECORDS.select_lines(rng.permutation(80)[:size], seed) for seed, size in enumerate((64, 70, 60, 20, 64, 64))
    ]
    training_sets.insert(1, build_two_environment_records())
    for records, batch_fit in zip(training_sets, model.fit_sets(FEATURES, training_sets), strict=True):
        single_fit = fit_model(model, records)
        np.testing.assert_array_equal(batch_fit.prediction, single_fit.prediction)
        assert batch_fit.diagnostics == single_fit.diagnostics


@pytest.mark.parametrize("model_class", [BayesA, BayesB])
def test_default_schedule_converges_and_agrees_across_seeds(model_class):
    first, second = fit_model(model_class()), fit_model(model_class(), replace(RECORDS, seed=1))
    assert first.diagnostics["converged"] and first.diagnostics["r_hat"] <= 1.05 and first.diagnostics["ess"] >= 100
    assert 0 < compute_rms(first.prediction - second.prediction) < 0.08 * first.prediction.std()
    assert not fit_model(model_class(sweeps=10)).diagnostics["converged"]


def test_chains_are_extended_until_convergence():
    [posterior] = sample_posteriors(
        FEATURES.build_matrix(np.float32), [RECORDS], [0.5], (0.2, 1.8), GibbsSchedule(2, 0, 10, 5000)
    )
    assert posterior.has_converged and 10 < posterior.sweeps < 5000


def test_predictions_are_invariant_to_units_and_environment_means():
    records, model = build_two_environment_records(), BayesA(r2=0.5)
    rescaled_records = replace(records, y=1e6 * records.y + 1e9 - 5e7 * records.environment)
    actual = fit_model(model, rescaled_records, ArrayFeatures(1024 * FEATURES.values)).prediction
    np.testing.assert_allclose((actual - 1e9) / 1e6, fit_model(model, records).prediction, atol=1e-3)


def test_feature_constant_in_training_set_has_zero_effect():
    x = np.column_stack([X, np.arange(100) >= 80]).astype(np.float32)
    [posterior] = sample_posteriors(x - x.mean(axis=0), [RECORDS], [0.5], None, GibbsSchedule(1, 10, 20, 20))
    assert posterior.effects[-1] == 0 and posterior.effects[:-1].all()


def test_paper_settings_give_its_chain_length_and_prior_r2():
    x = FEATURES.values[:80] - FEATURES.values[:80].mean(axis=0)
    ridge = fit_reml(MixedModel.from_kernel(RECORDS, x @ x.T))
    design = np.block([[np.ones((80, 1)), x], [np.zeros((150, 1)), ridge.variance_ratio**0.5 * np.eye(150)]])
    solver = np.linalg.pinv(design)
    effects, leverage = solver[1:, :80] @ RECORDS.y, np.diag(design @ solver)[80:]
    refitted = fit_reml(MixedModel.from_kernel(RECORDS, x * (effects**2 / (1 - leverage)) @ x.T))
    diagnostics = fit_model(BayesB(sweeps="paper", r2="paper")).diagnostics
    assert diagnostics["sweeps"] == 15_000
    assert diagnostics["prior_r2"] == pytest.approx(refitted.heritability, abs=1e-4)
    assert fit_model(BayesA(sweeps=10)).diagnostics["prior_r2"] == pytest.approx(ridge.heritability, abs=1e-4)


def test_bayesb_outperforms_gblup_with_few_large_qtl():
    data = gpviz.simulate(n_lines=150, n_markers=800, n_qtl=3, h2=0.7, seed=1)
    means = gpviz.cv(data, models=["gblup", "bayesb"], repeats=1).means.set_index("model")
    assert means.loc["bayesb", "ability"] > means.loc["gblup", "ability"] + 0.05


def test_estimator_exposes_coefficients_and_intercept():
    model = clone(BayesB(sweeps=200)).fit(X[:80], RECORDS.y)
    np.testing.assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)
    assert np.abs(model.coef_).argmax() == 9


@pytest.mark.parametrize(
    ("settings", "code", "fields"),
    [
        ({"sweeps": 0}, "invalid_integer", {"parameter": "sweeps"}),
        ({"sweeps": "long"}, "unknown_name", {"name": "long"}),
        ({"chains": 0}, "invalid_integer", {"parameter": "chains"}),
        ({"burn_in": -1}, "invalid_integer", {"parameter": "burn_in"}),
        ({"r2": 1}, "invalid_r2", {"r2": 1}),
        ({"r2": None}, "invalid_r2", {}),
        ({"inclusion_prior": 1}, "invalid_inclusion_prior", {"inclusion_prior": 1}),
    ],
)
def test_invalid_settings_raise_input_error(settings, code, fields):
    with raises_code(code, **fields):
        fit_model(BayesB(**settings))

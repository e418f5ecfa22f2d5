"""Every model uses weights, covariates and groups, or reports that it cannot."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpviz
from gpviz.core.records import GroupTerm, Records
from gpviz.models.base import fit_training_sets
from gpviz.models.external import ExternalModel
from gpviz.models.gblup import GBLUP
from gpviz.models.registry import MODELS, create_model
from gpviz.transforms.features import build_features
from tests.support import raises_code, simulate_panel

DATA = simulate_panel(60, 80)
FEATURES = build_features(DATA.genotypes)
RECORDS = Records.from_values(gpviz.line_values(DATA)).select_rows(np.arange(45))
RNG = np.random.default_rng(0)
EXTRA_FIELDS = {
    "weights": {"weights": RNG.uniform(0.2, 5, 45)},
    "covariates": {"fixed_design": RNG.normal(size=(45, 2))},
}


def fit_model(model, records=RECORDS, features=FEATURES, **options):
    return next(fit_training_sets(model, features, [records], **options))


@pytest.mark.parametrize("capability", EXTRA_FIELDS)
@pytest.mark.parametrize("name", ["gblup", "rkhs"])
def test_supported_fields_change_the_predictions(name, capability):
    model, records = create_model(name), replace(RECORDS, **EXTRA_FIELDS[capability])
    assert np.abs(fit_model(model, records).prediction - fit_model(model).prediction).max() > 0.01


MODEL_NAMES = [*MODELS.names, "ridge", "pipeline"]


def create_test_model(name):
    estimators = {"ridge": Ridge(10), "pipeline": make_pipeline(StandardScaler(), Ridge(10))}
    if name in estimators:
        return ExternalModel(estimators[name])
    return create_model(name, {"genes": list(DATA.markers.index[::10]), "sweeps": 600, "trees": 50})


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_records_with_large_error_variances_have_little_influence(name):
    data = simulate_panel(135, 80)  # With a third as many lines, BayesB's reference fit is nearly constant.
    features, is_noisy = build_features(data.genotypes), np.arange(120) % 5 == 0
    clean_records = Records.from_values(gpviz.line_values(data)).select_rows(np.arange(120))
    records = clean_records.with_error_variances(np.where(is_noisy, 30, 0.05) * clean_records.y.var())
    noisy_records = replace(records, y=records.y + is_noisy * 5 * records.y.std() * np.resize([1, -1], 120))
    model = create_test_model(name)
    expected = fit_model(model, clean_records.select_rows(~is_noisy), features).prediction
    weighted_fit = fit_model(model, noisy_records, features)
    unweighted_fit = fit_model(model, replace(clean_records, y=noisy_records.y), features)
    assert "weights_ignored" not in weighted_fit.diagnostics
    assert np.std(weighted_fit.prediction - expected) < 0.7 * np.nan_to_num(
        np.std(unweighted_fit.prediction - expected), nan=np.inf
    )


def test_estimator_without_sample_weight_reports_it():
    fit = fit_model(ExternalModel(KNeighborsRegressor()), replace(RECORDS, **EXTRA_FIELDS["weights"]))
    assert fit.diagnostics["weights_ignored"]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_fixed_effects_do_not_enter_the_predictions(name):
    model, records = (
        create_test_model(name),
        replace(RECORDS, environment=np.arange(45) % 2, **EXTRA_FIELDS["covariates"]),
    )
    shifted = replace(records, y=records.y + 100 * (records.environment + records.fixed_design[:, 0]))
    difference = fit_model(model, shifted).prediction - fit_model(model, records).prediction
    assert np.abs(difference).max() < 0.1 * RECORDS.y.std()


@pytest.mark.parametrize("name", ["gblup", "rkhs", "gblup-wg", "bayesb", "ridge"])
@pytest.mark.parametrize(("is_genetic", "expected_gap"), [(True, 10), (False, 0)])
def test_group_effects_are_predicted_only_if_genetic(name, is_genetic, expected_gap):
    codes, sd = np.arange(60) % 3, RECORDS.y.std()
    records = replace(RECORDS, y=RECORDS.y + 10 * sd * (codes[:45] == 0), group_term=GroupTerm(codes, is_genetic))
    untested = fit_model(create_test_model(name), records).prediction[45:]
    assert (untested[::3].mean() - untested[1::3].mean()) / sd == pytest.approx(expected_gap, abs=1.2)


@pytest.mark.parametrize("name", ["gblup", "rkhs", "qtl", "qgblup"])
def test_supported_reliability_is_returned(name):
    model = create_model(name, {"genes": list(DATA.markers.index[:8])})
    assert fit_model(model, reliability=True).reliability.shape == (60,)


@pytest.mark.parametrize("name", ["gblup-wg", "gblup-sg", "rkhs-wg", "rkhs-sg", "bayesa", "bayesb", "rf"])
def test_unsupported_reliability_is_rejected(name):
    with raises_code("unsupported_by_model", capability="reliability"):
        fit_model(create_model(name), reliability=True)


def test_gblup_with_weights_and_covariates_matches_the_dense_formula():
    records = replace(RECORDS, **EXTRA_FIELDS["weights"], **EXTRA_FIELDS["covariates"])
    kernel, design = FEATURES.kernel()[:, :45], records.build_design_matrix()

    def solve_dense(log_ratio):
        inverse = np.linalg.inv(kernel[:45] + np.diag(np.exp(log_ratio) / records.weights))
        information = design.T @ inverse @ design
        fixed_effects = np.linalg.solve(information, design.T @ inverse @ records.y)
        dual = inverse @ (records.y - design @ fixed_effects)
        deviance = 42 * np.log(records.y @ dual) - np.linalg.slogdet(inverse)[1] + np.linalg.slogdet(information)[1]
        return deviance, fixed_effects[0] + kernel @ dual

    optimum = minimize_scalar(lambda x: solve_dense(x)[0], bounds=(-8, 8), options={"xatol": 1e-9})
    np.testing.assert_allclose(fit_model(GBLUP(), records).prediction, solve_dense(optimum.x)[1], atol=1e-5)

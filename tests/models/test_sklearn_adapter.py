"""gpviz models used as scikit-learn estimators, and scikit-learn estimators used as gpviz models."""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_regressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gpviz
from gpviz.core.records import Records
from gpviz.models.base import Fit, Model
from gpviz.models.feature_source import ArrayFeatures
from gpviz.models.gblup import GBLUP
from gpviz.models.qtl import QTL
from gpviz.models.registry import MODELS, create_model
from gpviz.models.rkhs import RKHS
from gpviz.validation.splitters import RepeatedFolds
from tests.support import raises_code, simulate_panel

DATA = simulate_panel(60, 40, h2=0.9)
X, Y = DATA.genotypes.to_frame().to_numpy(dtype=float), gpviz.line_values(DATA).to_numpy()
FAST_SETTINGS = {"sweeps": 30, "trees": 10}


def trace_calls(function, *arguments):
    """Call `function`, and return the names of the Python functions that it calls on this thread."""
    names = set()
    sys.setprofile(lambda frame, event, argument: names.add(frame.f_code.co_name))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return names


@pytest.fixture
def register_custom_model(restore_models):
    """A function that registers a model as "Mine" for the duration of a test."""
    return lambda estimator: gpviz.register_model("Mine", estimator)


@pytest.mark.parametrize("name", MODELS.names)
def test_every_model_is_a_cloneable_regressor(name):
    model = create_model(name)
    assert is_regressor(model)
    assert clone(model).get_params() == model.get_params()


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit from")
@pytest.mark.parametrize("name", MODELS.names)
def test_every_model_passes_check_estimator(name):
    check_estimator(create_model(name, FAST_SETTINGS), on_skip=None)


@pytest.mark.parametrize("name", MODELS.names)
def test_predict_does_not_refit(name):
    model = create_model(name, FAST_SETTINGS | {"genes": ["x0"]})
    solver_functions = {"fit_reml", "sample_posteriors", "_fit_trees"}
    assert trace_calls(model.fit, X[:45], Y[:45]) & solver_functions
    assert not trace_calls(model.predict, X[45:]) & {*solver_functions, "fit_sets", "fit_predictor"}


@pytest.mark.parametrize("name", ["gblup", "gblup-wg", "gblup-sg", "rkhs", "rkhs-wg", "rkhs-sg", "qtl", "qgblup"])
@pytest.mark.parametrize("n_features", [10, 40], ids=["low-rank", "dense"])
def test_predict_matches_fit_sets(name, n_features):
    model, x = create_model(name, {"genes": ["x0", "x3"]}), 3 * X[:, :n_features] + 7
    x[45:] = (x[:15] + x[15:30]) / 2  # convex combinations, which leave the maximum distance unchanged
    expected = next(model.fit_sets(ArrayFeatures(x - x.mean(axis=0)), [Records(np.arange(45), Y[:45])]))
    np.testing.assert_allclose(model.fit(x[:45], Y[:45]).predict(x), expected.prediction, atol=1e-6)
    assert model.diagnostics_.keys() == expected.diagnostics.keys()


def test_fitted_attributes_reproduce_the_predictions():
    gblup, rkhs = GBLUP().fit(X, Y), RKHS(bandwidth=0.5).fit(X, Y)
    np.testing.assert_allclose(gblup.predict(X), X @ gblup.coef_ + gblup.intercept_)
    squared_distances = np.square(X[:, None] - X).sum(axis=2)
    kernel = np.exp(-squared_distances / squared_distances.max() / 0.5**2)
    np.testing.assert_allclose(rkhs.predict(X), kernel @ rkhs.dual_coef_ + rkhs.intercept_)


def test_qtl_estimator_without_qtl_predicts_the_mean():
    model = QTL(level=1e-12).fit(X, Y)
    assert model.diagnostics_["n_qtl"] == 0
    np.testing.assert_allclose(model.predict(X), Y.mean())


@pytest.mark.parametrize("base_class", [Model, GBLUP])
def test_subclass_with_only_fit_sets_is_an_estimator(base_class):
    @dataclass
    class FirstFeature(base_class):
        def fit_sets(self, features, sets, *, reliability=False):
            for records in sets:
                yield Fit(records.y.mean() + features.build_matrix()[:, 0])

    predictions = FirstFeature().fit(X[:45], Y[:45]).predict(X[45:])
    np.testing.assert_allclose(predictions, Y[:45].mean() + X[45:, 0] - X[:45, 0].mean())


@pytest.mark.parametrize("name", ["gblup", "gblup-wg", "gblup-sg", "rkhs", "rkhs-wg", "rkhs-sg"])
def test_prediction_is_independent_of_the_other_predicted_lines(name):
    model = create_model(name, {"tuning": "gcv"}).fit(X[:45], Y[:45])
    np.testing.assert_allclose(model.predict(np.vstack([X[45:], 9 * X[:1]]))[:3], model.predict(X[45:48]), atol=1e-6)


def test_cross_val_predict_matches_cv_on_the_same_splits():
    expected = cross_val_predict(GBLUP(), X, Y, cv=RepeatedFolds(5, 1))
    actual = gpviz.cv(DATA, repeats=1).predictions.set_index("line")["predicted"][DATA.line_ids]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_models_work_in_pipelines_and_grid_searches():
    assert cross_val_score(make_pipeline(StandardScaler(), GBLUP()), X, Y, cv=3).mean() > 0.3
    assert GridSearchCV(RKHS(), {"bandwidth": [0.02, 1.0]}, cv=3).fit(X, Y).best_params_ == {"bandwidth": 1.0}


def test_invalid_arrays_raise_typed_errors():
    with pytest.raises(NotFittedError):
        GBLUP().predict(X)
    with raises_code("invalid_array"):
        GBLUP().fit(X, Y).predict(X[:, 1:])
    with raises_code("invalid_array"):
        GBLUP().fit(X, np.where(Y > 10, np.nan, Y))
    with raises_code("unusable_training_set", reason="constant training values"):
        GBLUP().fit(X, np.ones(60))


def test_registered_regressor_matches_cross_val_predict(register_custom_model):
    register_custom_model(Ridge(alpha=5))
    result = gpviz.cv(DATA, models="MINE", repeats=1)
    assert set(result.table["procedure"]) == {"Base – Mine"}
    expected = cross_val_predict(Ridge(alpha=5), X, Y, cv=RepeatedFolds(5, 1))
    np.testing.assert_allclose(result.predictions.set_index("line")["predicted"][DATA.line_ids], expected)


def test_reregistering_a_name_invalidates_cached_results(register_custom_model):
    class ColumnRegressor:
        def __init__(self, column):
            self.column = column

        def fit(self, x, y):
            return self

        def predict(self, x):
            return x[:, self.column]

    abilities = set()
    for estimator in (Ridge(alpha=1), Ridge(alpha=100), ColumnRegressor(0), ColumnRegressor(20)):
        register_custom_model(estimator)
        abilities.add(gpviz.cv(DATA, models="mine", repeats=1).means["ability"].item())
    assert len(abilities) == 4


def test_stochastic_regressor_is_seeded(register_custom_model, tmp_path, empty_cache):
    register_custom_model(make_pipeline(StandardScaler(), ExtraTreesRegressor(2)))
    first_result = gpviz.cv(DATA, models="mine", repeats=1)
    gpviz.configure_cache(tmp_path / "other")
    pd.testing.assert_frame_equal(gpviz.cv(DATA, models="mine", repeats=1).table, first_result.table)


def test_failing_or_invalid_estimator_raises_input_error(register_custom_model):
    register_custom_model(KNeighborsRegressor(500))
    with raises_code("estimator_failed", estimator_name="KNeighborsRegressor", record_count=48):
        gpviz.cv(DATA, models="mine")
    with raises_code("reserved_model_name", name="GBLUP"):
        gpviz.register_model("GBLUP", Ridge())
    with raises_code("not_a_regressor", type_name="StandardScaler"):
        gpviz.register_model("other", StandardScaler())

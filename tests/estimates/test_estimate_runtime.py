"""The runtime estimator. These tests check how estimates scale; actual timings belong to the benchmarks."""

import pytest

import gpviz
from gpviz.estimates import estimate_runtime
from gpviz.estimates.functions import _COST_MODELS
from gpviz.estimates.models import estimate_fit_seconds
from gpviz.models.registry import MODELS, create_model
from tests.support import raises_code


@pytest.fixture(scope="module")
def small_data():
    return gpviz.simulate(n_lines=60, n_markers=200, n_traits=2, environments=2, blocks=2)


@pytest.fixture(scope="module")
def large_data():
    return gpviz.simulate(n_lines=240, n_markers=800, n_traits=2, environments=2, blocks=2)


@pytest.mark.parametrize("function_name", _COST_MODELS)
def test_estimate_is_positive_and_grows_with_data(function_name, small_data, large_data):
    function, settings = getattr(gpviz, function_name), {"size": 20} if function_name == "design" else {}
    assert 0 < estimate_runtime(function, small_data, **settings) < estimate_runtime(function, large_data, **settings)


def test_function_without_cost_model_gives_zero(small_data):
    assert estimate_runtime(gpviz.inspect, small_data) == 0


@pytest.mark.parametrize(
    ("function_name", "settings"),
    [
        ("cv", {"repeats": 50}),
        ("cv", {"models": "kernel"}),
        ("cv", {"transforms": "all"}),
        ("cv", {"schemes": "all"}),
        ("compare_designs", {"realizations": 100}),
        ("compare_designs", {"score_on": ["common", "leftover"]}),
        ("gwas", {"method": "loco"}),
        ("predict", {"model": "bayesb"}),
        ("trial", {"spatial": True}),
    ],
)
def test_costlier_setting_raises_estimate(function_name, settings, large_data):
    function = getattr(gpviz, function_name)
    assert estimate_runtime(function, large_data, **settings) > estimate_runtime(function, large_data)


def test_more_workers_lower_study_estimate(large_data):
    with gpviz.workers(1):
        serial_seconds = estimate_runtime(gpviz.cv, large_data, models="rkhs")
    with gpviz.workers(4):
        assert estimate_runtime(gpviz.cv, large_data, models="rkhs") < serial_seconds / 3


def test_reused_kernel_lowers_prediction_estimate(large_data):
    seconds = estimate_runtime(gpviz.predict, large_data, transform="ld")
    assert estimate_runtime(gpviz.predict, large_data, transform="ld", reuses_kernel=True) < seconds


@pytest.mark.parametrize("model_name", MODELS.names)
def test_fit_estimate_grows_with_training_size_and_set_count(model_name):
    model = create_model(model_name)
    seconds = estimate_fit_seconds(model, 200, 5000)
    assert 0 < seconds < estimate_fit_seconds(model, 400, 5000)
    assert seconds < estimate_fit_seconds(model, 200, 5000, 5)


@pytest.mark.parametrize("function", [gpviz.cv, gpviz.compare_designs])
@pytest.mark.parametrize(
    ("setting", "code"), [("trees", "invalid_integer"), ("feature_share", "invalid_feature_share")]
)
def test_non_numeric_model_setting_raises_input_error(function, setting, code, small_data):
    with raises_code(code):
        function(small_data, models="rf", settings={setting: "many"})

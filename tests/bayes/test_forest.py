import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import gpviz
from gpviz.core.records import Records
from gpviz.models.feature_source import ArrayFeatures
from gpviz.models.forest import Forest
from gpviz.models.native.trees import build_tree, evaluate_tree, fill_levels, pack_features
from tests.support import raises_code


def simulate_arrays(q, is_continuous, n=120):
    rng = np.random.default_rng(q)
    x = rng.binomial(2, 0.4, (n, q)).astype(float)
    x[rng.random(x.shape) < 0.03] = 0.8  # imputed calls
    x += is_continuous * rng.normal(0, 0.3, x.shape) * (rng.random(q) < 0.5)
    return np.asfortranarray(x, dtype=np.float32), x[:, 0] * x[:, 1] - x[:, 2] + rng.normal(0, 0.5, n)


@pytest.mark.parametrize("is_continuous", [False, True])
@pytest.mark.parametrize("q", [7, 333, 901])
def test_tree_on_all_features_matches_sklearn(q, is_continuous):
    x, y = simulate_arrays(q, is_continuous)
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 4, len(y)).astype(np.float32)
    fill_levels(packed := pack_features(x))
    tree = build_tree(packed, np.arange(len(y)), y, counts, len(packed.x), 5, rng)
    reference_tree = DecisionTreeRegressor(min_samples_split=6).fit(x, y, sample_weight=counts)
    np.testing.assert_allclose(evaluate_tree(tree, x), reference_tree.predict(x), atol=1e-9)
    assert (tree[0]["feature"], len(tree)) == (reference_tree.tree_.feature[0], reference_tree.tree_.node_count)
    assert tree[0]["threshold"] == pytest.approx(reference_tree.tree_.threshold[0], abs=1e-6)


@pytest.mark.parametrize("q", [12, 900])
def test_forest_matches_sklearn_within_monte_carlo_error(q):
    x, y = simulate_arrays(q, False)
    forests = (
        RandomForestRegressor(200, max_features=1 / 3, min_samples_split=6, random_state=seed) for seed in (0, 1)
    )
    first, second = (forest.fit(x[:60], y[:60]).predict(x) for forest in forests)
    actual = Forest(trees=600).fit(x[:60], y[:60]).predict(x)
    assert np.std(actual - (first + second) / 2) < np.std(first - second)


def test_predictions_depend_only_on_seed_and_scale_with_the_trait():
    x, y = simulate_arrays(50, True)

    def predict_lines(values, seed, n_workers):
        with gpviz.workers(n_workers):
            training_sets = [Records(np.arange(80), values[:80], seed=seed)]
            return next(Forest(trees=20).fit_sets(ArrayFeatures(x), training_sets)).prediction

    np.testing.assert_array_equal(predict_lines(y, 0, 1), predict_lines(y, 0, 2))
    np.testing.assert_allclose(
        predict_lines(1e9 + 1024 * y, 0, 1), 1e9 + 1024 * predict_lines(y, 0, 1), atol=1e-3, rtol=0
    )
    assert (predict_lines(y, 0, 1) != predict_lines(y, 1, 1)).any()


def test_constant_features_give_constant_predictions():
    assert np.ptp(Forest(trees=5).fit(np.ones((20, 3)), np.arange(20.0)).predict(np.eye(3))) == 0


@pytest.mark.parametrize(
    ("settings", "code", "fields"),
    [
        ({"trees": 0}, "invalid_integer", {"parameter": "trees"}),
        ({"feature_share": 0}, "invalid_feature_share", {"feature_share": 0}),
        ({"feature_share": "all"}, "invalid_feature_share", {"feature_share": "all"}),
        ({"largest_leaf": 0}, "invalid_integer", {"parameter": "largest_leaf"}),
    ],
)
def test_invalid_settings_raise_input_error(settings, code, fields):
    with raises_code(code, **fields):
        Forest(**settings).fit(*simulate_arrays(7, False))

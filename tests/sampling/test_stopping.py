"""Tests of the stopping rule and the provisional results of `training_distances`."""

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.sampling import distances


@pytest.fixture(scope="module")
def data():
    return gpviz.example("wheat")


def test_default_stops_within_the_stated_error(data):
    settings = {"methods": ["r", "s", "best"], "sizes": [40, 60], "n_groups": 2}
    result = gpviz.training_distances(data, **settings)
    table = result.table
    is_random = table["method"] != "best"
    assert table["realizations"][is_random].between(5, 99).all()
    assert table["realizations"][is_random].nunique() > 1
    assert (table.loc[~is_random, ["realizations", "mean_se"]] == [1, 0]).all(axis=None)
    assert (table["mean_se"] <= 0.005 * table["mean"]).all()
    assert (result.shares["chosen_se"] <= 0.01 * result.shares["size"]).all()
    expected = gpviz.training_distances(data, **settings, realizations=200, seed=1).table
    assert expected["realizations"].tolist() == [200] * 4 + [1] * 2
    assert (abs(table["mean"] - expected["mean"]) <= 4 * np.hypot(table["mean_se"], expected["mean_se"])).all()


def test_standard_error_matches_the_spread_over_seeds(data):
    tables = pd.concat(
        gpviz.training_distances(data, methods="r", sizes=30, realizations=6, n_groups=2, seed=seed).table
        for seed in range(20)
    )
    assert np.sqrt((tables["mean_se"] ** 2).mean()) == pytest.approx(tables["mean"].std(), rel=0.4)


def test_provisional_results_follow_each_round(data, monkeypatch):
    builders = []
    monkeypatch.setattr(distances, "publish_partial_result", builders.append)
    result = gpviz.training_distances(data, methods=["cd", "r"], sizes=20, realizations=7, n_groups=2)
    provisional_results = [build() for build in builders]
    assert [item.table["realizations"].tolist() for item in provisional_results] == [[1], [1, 1], [5, 5], [7, 7]]
    assert all(item.is_provisional for item in provisional_results)
    assert not result.is_provisional
    for figure in ("distances", "distances-by-size"):
        provisional_results[0].plot(figure)

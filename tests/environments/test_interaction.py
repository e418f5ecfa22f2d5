"""The GxE analysis and the lesson on sparse testing, against the simulated truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.lessons.sparse_testing import compare_trial_designs
from gpviz.simulation import presets
from gpviz.simulation.build import build
from tests.plots.support import assert_has_renderers, collect_unavailable


@pytest.fixture(scope="module")
def data():
    config = presets.SPARSE_TRIAL
    group = replace(config.panel.groups[0], n_lines=100)
    panel = replace(config.panel, genome=replace(config.panel.genome, n_markers=300), groups=(group,))
    trial = replace(config.trial, environments_per_line=4)
    return build(replace(config, panel=panel, trial=trial, traits=(replace(config.traits[0], h2=0.95),), candidates=5))


def get_true_values(data):
    return pd.DataFrame({name: data.truth.get_values("Grain yield", name) for name in data.environments()})


def test_clusters_and_stability_match_the_truth(data):
    result, truth = gpviz.analyze_gxe(data), get_true_values(data)
    clusters = result.environments.groupby("cluster")["environment"].agg(frozenset)
    assert set(clusters) == {frozenset(truth.filter(like=regime)) for regime in ("Dry", "Irrigated")}
    assert (result.correlations - truth.corr()).abs().mean(axis=None) < 0.15
    interactions = truth.sub(truth.mean(axis=1), axis=0) - truth.mean() + truth.mean(axis=None)
    assert np.corrcoef(result.table["instability"], np.sqrt((interactions**2).sum(axis=1)))[0, 1] > 0.7
    assert collect_unavailable(result, assert_has_renderers) == {}


def test_biplot_reproduces_its_stated_share_of_the_values(data):
    result = gpviz.analyze_gxe(data)
    centered = (result.values - result.values.mean())[result.environments["environment"]].to_numpy()
    fitted = result.table[["PC1", "PC2"]].to_numpy() @ result.environments[["PC1", "PC2"]].to_numpy().T
    assert 1 - np.sum((centered - fitted) ** 2) / np.sum(centered**2) == pytest.approx(sum(result.variance_shares))


def test_sparse_testing_helps_only_if_environments_are_correlated():
    assert min(compare_trial_designs(correlation=0.9, seed=seed).gain for seed in range(3)) > 0.05
    assert abs(np.mean([compare_trial_designs(correlation=0, seed=seed).gain for seed in range(3)])) <= 0.03


def test_index_selects_for_one_environment_and_for_stability(data):
    truth, settings = get_true_values(data), {"size": 15, "among": "all"}
    dry, irrigated = (
        gpviz.shortlist(data, weights={f"grain yield in {name}": 1}, **settings).table["line"]
        for name in ("dry 1", "irrigated 1")
    )
    difference = truth.loc[dry].mean() - truth.loc[irrigated].mean()
    assert difference["Dry 1"] > 0.3 and difference["Irrigated 1"] < -0.3
    result = gpviz.shortlist(data, weights={"Grain yield": 0.01, "Grain yield instability": -1}, **settings)
    expected = gpviz.analyze_gxe(data).table.set_index("line")["instability"]
    np.testing.assert_allclose(result.table["Grain yield instability"], expected[result.table["line"]], atol=1e-6)
    assert result.table["Grain yield instability"].max() < expected.quantile(0.2)
    assert collect_unavailable(result, assert_has_renderers) == {}

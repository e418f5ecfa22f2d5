"""Tests of `training_distances` and `reliability_curve`."""

from dataclasses import replace

import numpy as np
import pytest

import gpviz
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.mixed.marker_coverage import estimate_marker_coverage
from gpviz.sampling.best import Best
from gpviz.sampling.pool import Pool
from tests.sampling import dense
from tests.support import raises_code, simulate_panel


@pytest.fixture(scope="module")
def data():
    return simulate_panel(60, 300, groups=3, inbred=True)


def test_distances_and_group_counts_match_direct_computation(data):
    result = gpviz.training_distances(data, methods="cd", sizes=12, realizations=1)
    allele_fractions = data.genotypes.to_frame().astype(float) / 2
    train_ids = gpviz.design(data, 12, method="cd").lines
    nearest_distances = [
        (allele_fractions.loc[train_ids] - row).abs().mean(axis=1).min()
        for _, row in allele_fractions.drop(train_ids).iterrows()
    ]
    actual = result.table.iloc[0]
    expected = np.mean(nearest_distances), np.median(nearest_distances), max(nearest_distances)
    assert (actual["mean"], actual["median"], actual["most"]) == pytest.approx(expected)
    assert result.histogram["density"].sum() * 2 * result.histogram["distance"].min() == pytest.approx(1)
    group_counts = data.groups[train_ids].value_counts(sort=False).to_numpy()
    np.testing.assert_allclose(result.shares["against_random"], 100 * (group_counts / 4 - 1))


def test_random_group_counts_match_expectation_under_constraints(data):
    constraints = {"include": ["L1", "L4"], "exclude": ["L2", "L5", "L8"]}
    shares = gpviz.training_distances(data, methods="r", sizes=20, realizations=400, **constraints).shares
    np.testing.assert_allclose(shares["chosen"], shares["at_random"], atol=0.3)


def test_uniform_maximum_distance_is_below_random_95th_percentile():
    data = gpviz.example("dent")
    table = gpviz.training_distances(data, methods=["u", "r"], sizes=150, realizations=5).table.set_index("method")
    assert table["most"]["u"] < table["q95"]["r"]
    assert table["sd"]["u"] < table["sd"]["r"]


def test_distances_are_undefined_when_all_lines_are_selected(data):
    result = gpviz.training_distances(data, sizes=60, realizations=2)
    assert result.table["mean"].isna().all()
    assert "no distance" in result.summary()


def test_summary_spells_out_methods_and_rejects_unknown_size(data):
    result = gpviz.training_distances(data, methods="r", sizes=10, realizations=2)
    assert "Random (R)" in result.summary()
    with raises_code("unknown_size", size=11, sizes=[10]):
        result.summary(11)


@pytest.mark.parametrize("targets", [None, "G1"])
def test_reliability_curve_matches_dense_formula(data, targets):
    pool = Pool.from_dataset(data, targets=targets, include=["L1", "L2"])
    curve = gpviz.reliability_curve(data, h2=0.4, targets=targets, include=["L1", "L2"]).table.set_index("size")
    kinship, coverage = compute_kinship_matrix(data.genotypes), estimate_marker_coverage(data.genotypes)
    kernel = coverage * kinship + (1 - coverage) * kinship.trace() / 59 * (np.eye(60) - 1 / 60)
    contrasts = dense.build_target_contrasts(60, np.flatnonzero(pool.target_mask))
    for size in (2, 9, 60):
        train_indices = Best(size, sweeps=0).pick_lines(pool)
        expected = np.divide(*dense.compute_contrast_variances(kernel, train_indices, 1.5, contrasts)).mean()
        assert curve["best"][size] == pytest.approx(expected)
    assert curve.index[0] == 2
    assert (curve["best"] >= curve["random"] - 1e-12).all()


@pytest.mark.parametrize("marker_count", [20, 400])
def test_expected_reliability_matches_blup_on_traits_with_hidden_qtl(marker_count):
    panel, rng = gpviz.simulate(n_lines=200, n_markers=600, n_traits=1), np.random.default_rng(0)
    marker_order, candidates = rng.permutation(panel.n_markers), panel.line_ids[::2]
    data = replace(panel, genotypes=panel.genotypes.take_subset(markers=np.sort(marker_order[:marker_count])))
    kernel, X = compute_kinship_matrix(data.genotypes), panel.genotypes.block(np.sort(marker_order[400:]))
    values = X @ rng.normal(size=(X.shape[1], 1000)) / np.sqrt(X.var(axis=0).sum())
    train_indices, coverage = np.arange(1, 200, 2), estimate_marker_coverage(data.genotypes)
    projection = dense.compute_projection(kernel, train_indices, 2 / coverage - 1)
    predictions = kernel[::2, train_indices] @ projection @ (values[train_indices] + rng.normal(size=(100, 1000)))
    expected = np.mean([np.corrcoef(pair)[0, 1] ** 2 for pair in zip(values[::2].T, predictions.T, strict=True)])
    curve = gpviz.reliability_curve(data, targets=candidates, exclude=candidates).table
    assert curve["best"].iloc[-1] == pytest.approx(expected, abs=0.06)


def test_reliability_summary_reports_gain_from_additional_lines(data):
    result = gpviz.reliability_curve(data)
    reliabilities = result.table.set_index("size")["best"]
    assert f"reliability of {reliabilities[10]:.2f}" in result.summary(10)
    assert f"50 lines raises it to {reliabilities[60]:.2f}" in result.summary(10)


def test_max_size_below_included_count_raises(data):
    with raises_code("invalid_max_size", min_size=2, max_size=1):
        gpviz.reliability_curve(data, max_size=1, include=["L1", "L2"])

"""Tests of LD decay."""

import numpy as np
import pytest

import gpviz
from tests.support import build_dataset, raises_code, simulate_panel


def simulate_markov_dosages(n_lines, n_markers, adjacent_r, seed=0):
    """Simulate inbred dosages as a Markov chain along the markers, so that r at lag k is `adjacent_r` ** k."""
    rng = np.random.default_rng(seed)
    switch_probabilities = np.r_[0.5, np.full(n_markers - 1, (1 - adjacent_r) / 2)]
    return 2.0 * (np.cumsum(rng.random((n_lines, n_markers)) < switch_probabilities, axis=1) % 2)


def test_decay_distances_match_simulation_for_each_group_and_chromosome():
    dosages = np.vstack([simulate_markov_dosages(400, 600, 0.9), simulate_markov_dosages(400, 600, 0.98, seed=1)])
    result = gpviz.ld_decay(build_dataset(dosages, groups=["fast"] * 400 + ["slow"] * 400, chromosomes=2))
    for group, adjacent_r in (("fast", 0.9), ("slow", 0.98)):
        rows = result.table[result.table["group"] == group]
        assert list(rows["chromosome"]) == ["all", "1", "2"]
        expected_lags = np.log([0.5, 0.2]) / np.log(adjacent_r**2) + [1, 0]
        expected_distances = np.tile(1e4 * expected_lags, (3, 1))  # markers are 10 kb apart
        np.testing.assert_allclose(rows["r2_start"], adjacent_r**2, rtol=0.08)
        np.testing.assert_allclose(rows[["half_decay", "reaches_0.2"]], expected_distances, rtol=0.15)
    curve_tail = result.select_chromosome(result.curves).query("group == 'fast' and distance > 1e6")
    assert curve_tail["r2"].mean() == pytest.approx(result.table["floor"].iloc[0], rel=0.15)


def test_decay_distances_are_nan_under_complete_ld():
    result = gpviz.ld_decay(build_dataset(np.tile(simulate_markov_dosages(30, 1, 0), 40)), by_group=False)
    assert result.table[["half_decay", "reaches_0.2"]].isna().all(axis=None)
    assert "does not fall to half" in result.summary()


def test_curve_starts_below_threshold_without_ld():
    result = gpviz.ld_decay(build_dataset(simulate_markov_dosages(100, 200, 0)), by_group=False)
    assert (result.table["reaches_0.2"] == 0).all()
    assert result.table["half_decay"].isna().all()


def test_curve_is_invariant_to_counted_allele_and_stable_across_seeds():
    dosages = simulate_panel(60, 400, missing=0.05).genotypes.to_frame().to_numpy()
    recoded_dosages = np.where(np.arange(400) % 3 == 0, 2 - dosages, dosages)
    original_r2, recoded_r2, reseeded_r2 = (
        gpviz.ld_decay(build_dataset(values), by_group=False, n_pairs=5000, seed=seed).curves["r2"]
        for values, seed in ((dosages, 0), (recoded_dosages, 0), (dosages, 1))
    )
    np.testing.assert_allclose(original_r2, recoded_r2, rtol=1e-6)
    assert 0 < np.abs(original_r2 - reseeded_r2).max() < 0.05


def test_small_groups_are_omitted_unless_requested():
    data = build_dataset(simulate_markov_dosages(45, 80, 0.8), groups=["large"] * 40 + ["small"] * 5)
    result = gpviz.ld_decay(data)
    assert (result.groups, result.omitted_groups) == (["large"], ("small",))
    assert "'small'" in result.summary()
    assert gpviz.ld_decay(data, population="SMALL").groups == ["small"]


@pytest.mark.parametrize(
    ("panel_options", "options", "error_type", "code", "fields"),
    [
        ({"chromosomes": 0}, {}, gpviz.Unavailable, "no_marker_map", {}),
        ({"n_markers": 3, "chromosomes": 3}, {}, gpviz.Unavailable, "too_few_marker_pairs", {}),
        ({}, {"min_maf": 0.7}, gpviz.InputError, "invalid_min_maf", {"min_maf": 0.7}),
        ({}, {"n_pairs": 0}, gpviz.InputError, "invalid_pair_count", {"n_pairs": 0}),
        ({"groups": 2}, {"population": "G9"}, gpviz.InputError, "unknown_name", {"kind": "group", "name": "G9"}),
    ],
)
def test_invalid_data_or_arguments_raise(panel_options, options, error_type, code, fields):
    with raises_code(code, error_type, **fields):
        gpviz.ld_decay(simulate_panel(**panel_options), **options)


def test_equal_sizes_remove_the_difference_that_sample_size_causes():
    data = build_dataset(simulate_markov_dosages(320, 300, 0.5), groups=["small"] * 20 + ["large"] * 300)
    ratios = []
    for equal_sizes in (False, True):
        result = gpviz.ld_decay(data, equal_sizes=equal_sizes, n_pairs=4000)
        unlinked_r2 = result.pairs.query("distance > 2e5").groupby("group")["r2"].mean()
        ratios.append(unlinked_r2["small"] / unlinked_r2["large"])
    assert set(result.table["lines"]) == {20}
    assert ratios == pytest.approx([299 / 19, 1], rel=0.15)

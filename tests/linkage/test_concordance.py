"""Tests of the concordance of LD and MAF between groups."""

import numpy as np
import pandas as pd
import pytest

import gpviz
from tests.support import build_dataset, raises_code, simulate_panel


def simulate_dosages(seed, n_lines=150):
    return simulate_panel(n_lines, 200, seed=seed).genotypes.to_frame().to_numpy()


def test_concordance_is_one_for_copy_and_zero_for_random_phase():
    dosages = simulate_dosages(0)
    flipped_dosages = np.where(np.random.default_rng(0).random(200) < 0.5, 2 - dosages, dosages)
    groups = np.repeat(["A", "copy", "flipped"], 150)
    data = build_dataset(np.vstack([dosages, dosages, flipped_dosages]), groups=groups)
    copy_result, flipped_result = (gpviz.concordance(data, first="A", second=name) for name in ("copy", "flipped"))
    np.testing.assert_allclose(copy_result.table[["correlation", "adjusted_r2"]], 1, atol=1e-3)
    np.testing.assert_allclose(copy_result.by_distance["correlation"], 1)
    assert abs(flipped_result.table["correlation"].iloc[0]) < 0.1
    assert flipped_result.get_adjusted_r2("maf") == pytest.approx(1, abs=1e-3)


def test_concordance_is_invariant_to_counted_allele():
    dosages, groups = np.vstack([simulate_dosages(0, 61), simulate_dosages(1, 40)]), ["A"] * 61 + ["B"] * 40
    recoded_dosages = np.where(np.arange(200) % 3 == 0, 2 - dosages, dosages)
    expected, actual = (
        gpviz.concordance(build_dataset(values, groups=groups)) for values in (dosages, recoded_dosages)
    )
    pd.testing.assert_frame_equal(actual.table, expected.table, atol=1e-4)


def test_groups_default_to_two_largest():
    data = build_dataset(simulate_dosages(0), groups=["small"] * 20 + ["middle"] * 50 + ["large"] * 80)
    results = gpviz.concordance(data), gpviz.concordance(data, second="large")
    assert [(result.first, result.second) for result in results] == [("large", "middle"), ("middle", "large")]


def test_only_maf_is_compared_without_marker_map():
    result = gpviz.concordance(simulate_panel(groups=2, chromosomes=0))
    assert list(result.table["points"]) == [0, 200]
    assert "MAF" in result.summary() and "LD" not in result.summary()


@pytest.mark.parametrize(
    ("groups", "options", "code", "fields"),
    [
        (["A"] * 150, {}, "too_few_groups", {}),
        (["A"] * 149 + ["B"], {"second": "B"}, "group_too_small", {"group": "B"}),
        (["A", "B"] * 75, {"first": "A", "second": "a"}, "identical_groups", {"group": "A"}),
    ],
)
def test_invalid_groups_raise(groups, options, code, fields):
    with raises_code(code, **fields):
        gpviz.concordance(build_dataset(simulate_dosages(0), groups=groups), **options)

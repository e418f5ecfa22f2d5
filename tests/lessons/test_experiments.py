"""The finding of each lesson holds in several simulated populations."""

import doctest
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.lessons.accuracy import simulate_accuracy_factors
from gpviz.lessons.cycles import MATING_PLAN, TRUNCATION, simulate_selection_cycles
from gpviz.lessons.ld import FAR_DISTANCE_BP, NEAR_DISTANCE_BP, simulate_ld_origin
from gpviz.lessons.pitfalls import (
    RIGHT,
    WRONG,
    simulate_marker_leakage,
    simulate_structure_confounding,
    simulate_test_set_bias,
)
from gpviz.lessons.training import (
    COVERED,
    SELECTED,
    USER_SET,
    TrainingSetComparison,
    compare_training_sets,
    simulate_structured_panel,
    trace_uniform_sampling,
)
from gpviz.lessons.weighting import compare_ld_weighting
from gpviz.validation.splitters import RepeatedFolds
from tests.support import raises_code

parametrize_seed = pytest.mark.parametrize("seed", range(4))


def is_increasing(values):
    return all(previous < current for previous, current in pairwise(values))


@parametrize_seed
def test_smaller_populations_have_more_ld_and_tagging(seed):
    results = [simulate_ld_origin(population_size=size, seed=seed) for size in (200, 50, 15)]
    assert is_increasing([result.interpolate_r2(NEAR_DISTANCE_BP) for result in results])
    assert is_increasing([result.interpolate_r2(FAR_DISTANCE_BP) for result in results])
    assert is_increasing([result.mean_tagging for result in results])


@parametrize_seed
def test_ld_accumulates_only_between_close_markers(seed):
    results = [simulate_ld_origin(generations=generations, seed=seed) for generations in (0, 5, 20)]
    near_r2 = [result.interpolate_r2(NEAR_DISTANCE_BP) for result in results]
    far_r2 = [result.interpolate_r2(FAR_DISTANCE_BP) for result in results]
    assert [near_r2[0], far_r2[0]] == pytest.approx([1 / 100 + 1 / 200] * 2, abs=0.008)
    assert is_increasing(near_r2)
    assert near_r2[2] > 2 * near_r2[1]
    assert far_r2[2] < 1.5 * far_r2[1]


@parametrize_seed
def test_accuracy_matches_daetwyler_formula(seed):
    low_h2, high_h2 = (simulate_accuracy_factors(h2=h2, seed=seed).curve.set_index("size") for h2 in (0.25, 0.5))
    assert is_increasing(high_h2.loc[[25, 100, 200, 400], "accuracy"])
    assert (high_h2["accuracy"] > low_h2["accuracy"]).all()
    assert low_h2.loc[400, "accuracy"] == pytest.approx(high_h2.loc[200, "accuracy"], abs=0.07)
    assert high_h2["accuracy"].to_numpy() == pytest.approx(high_h2["expected"], abs=0.1)
    assert high_h2["ability"].to_numpy() == pytest.approx(high_h2["accuracy"] * 0.5**0.5, abs=0.05)


@parametrize_seed
def test_few_qtl_improve_qgblup_but_not_gblup(seed):
    oligogenic, polygenic = (simulate_accuracy_factors(n_qtl=n_qtl, seed=seed) for n_qtl in (3, 100))
    assert oligogenic.curve["accuracy"].mean() == pytest.approx(polygenic.curve["accuracy"].mean(), abs=0.08)
    assert oligogenic.compute_mean("QGBLUP") > oligogenic.compute_mean("GBLUP") + 0.2
    assert polygenic.compute_mean("QGBLUP") < polygenic.compute_mean("GBLUP") + 0.03


@parametrize_seed
def test_ld_weights_improve_accuracy_only_for_weakly_tagged_qtl(seed):
    weak_result, strong_result = (compare_ld_weighting(qtl_tagging=level, seed=seed) for level in ("weak", "strong"))
    assert weak_result.gain > 0.04
    assert strong_result.gain < -0.04
    assert f"increase accuracy by {weak_result.gain:.2f}" in weak_result.summary()
    assert f"reduce accuracy by {-strong_result.gain:.2f}" in strong_result.summary()


@parametrize_seed
def test_uniform_sampling_increases_coverage_and_skips_covered_lines(seed):
    results = [trace_uniform_sampling(step=step, seed=seed) for step in (1, 2, 10, 30)]
    assert is_increasing([result.covered_fraction for result in results])
    assert results[-1].covered_fraction > 0.97
    for previous, current in pairwise(results):
        assert not ((previous.table["state"] == COVERED) & (current.table["state"] == SELECTED)).any()


@parametrize_seed
def test_random_set_ranks_between_targeted_designs_and_single_cluster(seed):
    groups = simulate_structured_panel(seed).groups
    result = compare_training_sets(lines=groups.index[groups == "a"][:40].tolist(), seed=seed)
    assert result.size == 30  # 10 of the 40 are test lines
    targeted_accuracy = min(result.compute_mean("Best"), result.compute_mean("CD"))
    assert targeted_accuracy > result.compute_mean("R") > result.compute_mean(USER_SET)
    assert "none of the methods" in result.summary()


def test_marker_selection_before_splitting_inflates_ability_for_noise():
    results = [simulate_marker_leakage(h2=0.01, seed=seed) for seed in range(6)]
    assert min(result.compute_ability(WRONG) for result in results) > 0.4
    assert np.mean([result.compute_ability(RIGHT) for result in results]) == pytest.approx(0, abs=0.1)
    assert np.mean([result.compute_accuracy(WRONG) for result in results]) == pytest.approx(0, abs=0.15)


@parametrize_seed
def test_group_difference_inflates_pooled_ability(seed):
    unequal_means, equal_means = (simulate_structure_confounding(gap=gap, seed=seed) for gap in (3, 0))
    assert unequal_means.compute_ability(WRONG) == pytest.approx(unequal_means.group_mean_ability, abs=0.05)
    assert unequal_means.compute_ability(WRONG) > unequal_means.compute_ability(RIGHT) + 0.5
    assert equal_means.compute_ability(WRONG) == pytest.approx(equal_means.compute_ability(RIGHT), abs=0.05)


@parametrize_seed
def test_uniform_advantage_requires_biased_test_set_and_near_duplicates(seed):
    with_sisters, without_sisters = (simulate_test_set_bias(sisters=count, seed=seed) for count in (120, 0))
    assert with_sisters.compute_uniform_advantage(WRONG) > 0.1
    assert with_sisters.compute_uniform_advantage(RIGHT) == pytest.approx(0, abs=0.04)
    assert without_sisters.compute_uniform_advantage(WRONG) == pytest.approx(0, abs=0.04)


@pytest.mark.parametrize(
    ("experiment", "null_settings", "claim"),
    [
        (simulate_ld_origin, {"population_size": 400, "generations": 2}, "drift creates LD"),
        (simulate_marker_leakage, {"kept": 3000}, "inflates"),
        (simulate_structure_confounding, {"gap": 0}, "the group means alone"),
        (simulate_test_set_bias, {"sisters": 0}, "can appear better"),
    ],
)
def test_summary_claims_effect_only_when_present(experiment, null_settings, claim):
    assert claim in experiment().summary()
    assert claim not in experiment(**null_settings).summary()


def test_user_set_is_compared_at_displayed_precision():
    table = pd.DataFrame({"entrant": ["R", "CD", USER_SET], "accuracy": [0.5, 0.608, 0.612]})
    assert "beats Random (R) at" in TrainingSetComparison(table=table, size=30).summary()


def test_mean_accuracy_is_arithmetic_mean():
    result = simulate_accuracy_factors(n_qtl=1, size=25)
    accuracies = result.table.query("entrant == 'QGBLUP'")["accuracy"]
    assert accuracies.max() > 0.99
    assert result.compute_mean("QGBLUP") == pytest.approx(accuracies.mean())


def test_predictions_are_centered_within_each_fold():
    rows = simulate_marker_leakage().table.query("way == @RIGHT")
    fold_means = [rows["predicted"].iloc[test].mean() for _, test in RepeatedFolds(repeats=1).split(rows)]
    assert fold_means == pytest.approx([rows["observed"].mean()] * 5)


@pytest.mark.parametrize(
    ("line_count", "code", "candidate_count"), [(2, "training_set_too_small", 1), (240, "training_set_too_large", 180)]
)
def test_user_set_size_is_validated(line_count, code, candidate_count):
    with raises_code(code, size=candidate_count):
        compare_training_sets(lines=simulate_structured_panel(0).line_ids[:line_count].tolist())


@pytest.mark.parametrize("module_name", ["accuracy", "cycles", "ld", "pitfalls", "training", "weighting"])
def test_docstring_examples_run(module_name):
    outcome = doctest.testmod(getattr(gpviz.lessons, module_name))
    assert outcome.attempted and not outcome.failed


def test_mating_plan_gains_with_the_diversity_of_truncation():
    means = simulate_selection_cycles(cycles=3, replicates=2).means.set_index(["strategy", "cycle"])
    for strategy in (TRUNCATION, MATING_PLAN):
        assert means.loc[strategy, "gain"].is_monotonic_increasing
        assert means.loc[strategy, "diversity"].is_monotonic_decreasing
    assert (means.loc[MATING_PLAN, "diversity"] > means.loc[TRUNCATION, "diversity"] - 0.05).all()

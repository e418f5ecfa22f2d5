"""Genotypic values, environments and groups in `predict` and `shortlist`, and small versions of the studies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpviz
from benchmarks.studies.calibration import DESIGNS, correlate_with_one_stage, measure_calibration, simulate_trial
from benchmarks.studies.lines_saved import PANELS
from benchmarks.studies.reliability import measure_reliability
from benchmarks.studies.retested import compare_predictors
from gpviz.errors import Unavailable
from tests.support import raises_code

TRIAL, TRUTH, PLOTS = simulate_trial("one family to a trial", 0.5, seed=0)


def simulate_batches():
    """Return unstructured lines in four batches that differ only in phenotype; the last 20 lines are candidates."""
    rng, line_ids = np.random.default_rng(0), [f"L{i:03}" for i in range(160)]
    calls = pd.DataFrame(rng.binomial(2, 0.5, (160, 60)), line_ids).add_prefix("snp")
    batches = np.arange(160) % 4
    values = calls @ rng.normal(0, 0.2, 60) + rng.normal(0, 0.5, 160) + 5 * batches
    data = gpviz.load(calls, phenotypes=values[:140].rename("y").rename_axis("line").reset_index())
    return replace(data, user_groups=pd.Series(batches, line_ids).astype(str))


BATCHES = simulate_batches()


@pytest.mark.parametrize("design", DESIGNS[1:])
def test_gblup_is_calibrated(design):
    table = measure_calibration(design, 0.8, ["gblup"], replicates=6)
    np.testing.assert_allclose(table[["slope", "gain_ratio"]], 1, atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["rkhs", "bayesb"])
@pytest.mark.parametrize("design", DESIGNS)
def test_other_models_are_calibrated(design, model):
    table = measure_calibration(design, 0.8, [model], replicates=12)
    np.testing.assert_allclose(table[["slope", "gain_ratio"]], 1, atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_gblup_matches_a_one_stage_fit(design):
    assert correlate_with_one_stage(design, 0.3, seed=0) > 0.98


@pytest.mark.parametrize(("marker_count", "plot_count"), [(20, 1), (20, 3), (None, 1)])
def test_reliability_follows_squared_accuracy(marker_count, plot_count):
    table = measure_reliability(gpviz.simulate(n_lines=200, n_markers=500, n_traits=1), marker_count, plot_count, 12)
    np.testing.assert_allclose(table["reported"], table["squared_accuracy"], atol=0.1)


@pytest.mark.slow
def test_genotypic_value_predicts_retested_potato_clones_as_well_as_their_phenotypes(real_data):
    means = compare_predictors(PANELS["potato_met"].load("potato_met"), "Yield.Mg.ha").mean()
    assert means["genotypic_value"] >= max(means["observed"], means["prediction"] + 0.04)


def test_ungenotyped_lines_have_only_a_genotypic_value():
    result = gpviz.predict(TRIAL)
    checks = result.table.tail(3).set_index("line")
    assert list(checks.index) == list(result.ungenotyped["line"]) == ["check0", "check1", "check2"]
    assert checks["prediction"].isna().all()
    assert (checks["genotypic_reliability"] > 0.85).all()
    means = PLOTS.groupby("line")["y"].mean()[checks.index]
    np.testing.assert_allclose(np.diff(checks["genotypic_value"]), np.diff(means), rtol=0.2, atol=0.1)


def test_lines_outside_a_subset_are_not_reported_as_ungenotyped():
    result = gpviz.predict(gpviz.subset(TRIAL, TRIAL.line_ids[:160]))
    assert result.ungenotyped["line"].str.startswith("check").all()


@pytest.mark.parametrize("model", ["gblup", "rkhs", "rf"])
def test_genotypic_value_adds_what_sparse_markers_miss(model):
    data = replace(TRIAL, genotypes=TRIAL.genotypes.take_subset(markers=np.arange(TRIAL.n_markers) % 80 == 0))
    table = gpviz.predict(data, model=model, settings={"trees": 20} if model == "rf" else None).everyone
    tested, untested = table[~table["candidate"]].set_index("line"), table[table["candidate"]]
    assert tested["genotypic_value"].corr(TRUTH) > tested["prediction"].corr(TRUTH) + 0.1
    np.testing.assert_allclose(untested["genotypic_value"], untested["prediction"])


def test_shortlist_ranks_the_values_of_its_goal():
    for goal, column in (("parents", "prediction"), ("advance", "genotypic_value")):
        result = gpviz.shortlist(TRIAL, weights={"y": 1}, among="all", goal=goal)
        expected = result.prediction.table.dropna(subset=column).sort_values(column, ascending=False)
        assert list(result.ranking["line"]) == list(expected["line"])


def test_each_environment_is_predicted_and_named():
    table = gpviz.predict(TRIAL, environment=["SITE1", "site2"]).table
    for name, rows in table.groupby("environment"):
        pd.testing.assert_frame_equal(rows.reset_index(drop=True), gpviz.predict(TRIAL, environment=name).table)
    assert list(table["environment"].unique()) == ["site1", "site2"]
    ranking = gpviz.shortlist(TRIAL, weights={"y": 1}, environment=["site1", "site2"]).ranking
    np.testing.assert_allclose(ranking["y"], table.groupby("line")["prediction"].mean()[ranking["line"]])


def test_noise_is_reported_as_no_genetic_signal():
    noise = BATCHES.phenotypes.values.assign(y=np.random.default_rng(1).normal(size=140))
    result = gpviz.predict(replace(BATCHES, phenotypes=replace(BATCHES.phenotypes, values=noise)))
    assert [warning.code for warning in result.list_warnings()] == ["no_genetic_variance"]
    assert not gpviz.predict(TRIAL).list_warnings()


def test_groups_that_differ_only_in_phenotype_need_a_group_effect():
    with raises_code("group_effect_required", Unavailable):
        gpviz.predict(BATCHES)
    for group_effect, expected_slope in (("genetic", 5), ("environment", 0)):
        predictions = gpviz.predict(BATCHES, group_effect=group_effect).table["prediction"]
        assert np.polyfit(np.arange(160) % 4, predictions, 1)[0] == pytest.approx(expected_slope, abs=0.3)
    expected = gpviz.predict(replace(BATCHES, user_groups=None)).table
    pd.testing.assert_frame_equal(gpviz.predict(BATCHES, group_effect="none").table, expected)


def test_genetic_group_effect_needs_the_groups_of_the_candidates():
    data = replace(BATCHES, user_groups=BATCHES.user_groups[:150])
    with raises_code("candidates_without_group", Unavailable, line_count=10):
        gpviz.predict(data, group_effect="genetic")
    assert gpviz.predict(data, group_effect="environment").table["prediction"].notna().all()

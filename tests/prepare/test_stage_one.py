from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.core.phenotypes import LAYOUT_COLUMNS, Phenotypes
from gpviz.core.records import Records
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.mixed.covariance import DiagonalCovariance, KnownVariance
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel, RandomTerm, Residual
from gpviz.mixed.solvers import sparse_blue
from gpviz.prepare.blues import fit_blues
from gpviz.prepare.cohorts import find_cohorts
from gpviz.prepare.stage_one import compute_studentized_residuals, estimate_lines, select_inputs
from tests.support import raises_code

PEER_DIRECTORY = Path(__file__).with_name("peers")


@pytest.fixture(scope="module")
def panel():
    return gpviz.simulate(n_lines=120, n_markers=200, families=4, seed=1)


@pytest.fixture(scope="module")
def true_values(panel):
    values = panel.truth.values.iloc[:, 0]
    return (values - values.mean()) / values.std()


def build_phenotypes(records, covariates=()):
    records = records.reset_index(drop=True)
    return Phenotypes(
        records[records.columns.intersection(LAYOUT_COLUMNS)],
        records[["value"]],
        standard_errors=records[["se"]].set_axis(["value"], axis=1) if "se" in records else None,
        weights=records[["weight"]].set_axis(["value"], axis=1) if "weight" in records else None,
        covariates=records[list(covariates)] if covariates else None,
    )


def attach_records(panel, records, covariates=()):
    return replace(panel, phenotypes=build_phenotypes(records, covariates), truth=None)


def simulate_plots(true_values, error_sds, block_count=2, interaction_sd=0.0, seed=0):
    """Simulate complete blocks in one environment for each of `error_sds`."""
    rng = np.random.default_rng(seed)
    environment, block, line = np.indices((len(error_sds), block_count, len(true_values))).reshape(3, -1)
    interactions = rng.normal(0, interaction_sd, (len(error_sds), len(true_values)))
    values = true_values.to_numpy()[line] + 5 * environment + block + interactions[environment, line]
    layout = {"line": true_values.index[line], "environment": environment.astype(str), "block": block.astype(str)}
    return pd.DataFrame(layout).assign(value=values + rng.normal(0, np.take(error_sds, environment)))


def assert_matches_peer(lines, trial_name):
    expected = pd.read_csv(PEER_DIRECTORY / "peer_blues.csv").query("trial == @trial_name").set_index("line")
    lines = lines.loc[expected.index]
    np.testing.assert_allclose(lines["blue"] - lines["blue"].mean(), expected["blue"], atol=2e-3)
    # The peer's variances are about the unweighted mean, which changes independent errors as follows.
    variances = lines["blue_standard_error"] ** 2
    np.testing.assert_allclose(variances * (1 - 2 / 30) + variances.mean() / 30, expected["variance"], rtol=0.03)


def test_blues_with_subblocks_and_covariate_match_lme4():
    records = pd.read_csv(PEER_DIRECTORY / "lattice.csv", dtype={"stand": float})
    assert_matches_peer(fit_blues(*select_inputs(build_phenotypes(records, ["stand"]), "value")).lines, "lattice")


def test_error_variances_without_shrinkage_match_nlme(monkeypatch):
    monkeypatch.setattr(sparse_blue, "PRIOR_DF", 1e-6)
    monkeypatch.setattr(sparse_blue, "_TOLERANCE", 1e-5)
    monkeypatch.setattr("gpviz.prepare.blues.estimate_loadings", lambda y, *_: np.ones(len(y)))  # nlme's model has none
    records = pd.read_csv(PEER_DIRECTORY / "unequal.csv")
    fit = fit_blues.__wrapped__(*select_inputs(build_phenotypes(records), "value"))
    np.testing.assert_allclose(fit.error_variances, records["error_variance"], rtol=2e-3)
    assert_matches_peer(fit.lines, "unequal")


def test_probed_leverages_give_the_exact_error_variances(true_values, monkeypatch):
    records = simulate_plots(true_values, [0.5, 1, 2], interaction_sd=0.5).sample(frac=0.8, random_state=0)
    variances = []
    for element_count in (1, 2**30):
        monkeypatch.setattr(sparse_blue, "_PROBE_ELEMENTS", element_count)
        variances.append(fit_blues.__wrapped__(*select_inputs(build_phenotypes(records), "value")).error_variances)
    np.testing.assert_allclose(*variances, rtol=0.01)


def test_balanced_trial_gives_line_means_with_anova_error(panel, true_values):
    records = simulate_plots(true_values, [1], block_count=3)
    table = estimate_lines(attach_records(panel, records)).table.set_index("line")
    cells = records.pivot_table("value", "line", "block")
    residuals = cells.sub(cells.mean(axis=1), axis=0) - cells.mean() + cells.mean().mean()
    np.testing.assert_allclose(table["value"], cells.mean(axis=1)[table.index])
    np.testing.assert_allclose(table["error_variance"], (residuals**2).sum().sum() / (119 * 2) / 3, rtol=1e-3)


def test_error_variance_includes_interaction_and_predicts_squared_error(panel):
    truth = pd.Series(np.random.default_rng(1).normal(size=600)).rename(str)
    records = simulate_plots(truth, [0.5, 1, 3], interaction_sd=1).sample(frac=0.8, random_state=0)
    table = estimate_lines(attach_records(panel, records)).table.set_index("line")
    errors = table["value"] - truth[table.index]
    assert ((errors - errors.mean()) ** 2 * table["weight"]).mean() == pytest.approx(1, abs=0.15)
    assert table["value"].cov(truth) / truth.var() == pytest.approx(1, abs=0.1)


def test_two_stage_gblup_matches_one_stage_dense_fit(panel, true_values):
    records = simulate_plots(true_values, [1, 1.5, 3], interaction_sd=0.7).sample(frac=0.5, random_state=0)
    kinship = compute_kinship_matrix(panel.genotypes)
    line, environment = panel.line_ids.get_indexer(records["line"]), records["environment"].astype(int).to_numpy()
    terms = [
        RandomTerm("genetic", kinship),
        RandomTerm("line"),
        RandomTerm("interaction", level_index=3 * line + environment),
        RandomTerm("block", level_index=2 * environment + records["block"].astype(int).to_numpy()),
    ]
    response = Records(line, records["value"].to_numpy(), environment)
    expected = fit_reml(MixedModel(response, terms, Residual(DiagonalCovariance(3), environment))).predict_effects()
    actual = gpviz.predict(attach_records(panel, records)).table.set_index("line")["prediction"][panel.line_ids]
    assert np.corrcoef(actual, expected)[0, 1] > 0.98
    assert np.polyfit(actual, expected, 1)[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("line_sets", "expected"),
    [
        ([range(10), range(10), range(4)], [0, 0, 0]),
        ([range(40), range(37, 90)], [1, 0]),
        ([range(60), range(40, 100)], [0, 0]),
        ([range(40), range(37, 90), range(37, 40), range(37, 90)], [0, 1, 0, 1]),
    ],
)
def test_environments_form_a_cohort_if_they_share_enough_lines(line_sets, expected):
    environment_index = np.repeat(np.arange(len(line_sets)), list(map(len, line_sets)))
    cohorts = pd.Series(find_cohorts(environment_index, np.concatenate(line_sets))).groupby(environment_index).first()
    np.testing.assert_array_equal(pd.factorize(cohorts)[0], pd.factorize(np.array(expected))[0])


def test_trials_linked_by_checks_keep_separate_values(panel, true_values):
    records = simulate_plots(true_values, [1, 1])
    line_index = panel.line_ids.get_indexer(records["line"])
    data = attach_records(panel, records[(line_index < 2) | (line_index % 2 == records["environment"].astype(int))])
    table = estimate_lines(data).table
    assert table.groupby("cohort").size().tolist() == [61, 61]
    assert table["error_variance"].median() == pytest.approx(0.5, rel=0.3)
    assert gpviz.line_values(data).corr(true_values) > 0.7
    assert gpviz.trial(data).table.set_index("line")["blue"].corr(true_values) > 0.7


def test_unreplicated_environments_keep_the_genetic_gap(panel, true_values):
    rng = np.random.default_rng(0)
    is_late = true_values + rng.normal(0, 1, 120) > 0
    records = pd.DataFrame({"line": panel.line_ids, "environment": is_late.astype(str).to_numpy()})
    data = attach_records(
        panel, records.assign(value=(true_values + 10 * is_late + rng.normal(0, 0.3, 120)).to_numpy())
    )
    true_gap, gap = (
        values[is_late].mean() - values[~is_late].mean() for values in (true_values, gpviz.line_values(data))
    )
    assert gap == pytest.approx(true_gap, rel=0.35)


@pytest.mark.parametrize("column", ["block", "subblock", "year", "tester"])
def test_factor_of_single_records_is_fitted_in_stage_two(panel, true_values, column):
    levels = np.arange(120) % 3
    records = pd.DataFrame(
        {"line": panel.line_ids, column: levels.astype(str), "value": true_values.to_numpy() + 4 * levels}
    )
    data = attach_records(panel, records, ["tester"] if column == "tester" else ())
    assert estimate_lines(data).build_records(panel.line_ids).build_design_matrix().shape == (120, 3)
    assert gpviz.line_values(data).corr(true_values) > 0.98


def test_covariates_go_to_the_stage_in_which_they_vary(panel, true_values):
    records = simulate_plots(true_values, [0.2, 0.2])
    is_second_tester = np.tile(np.random.default_rng(2).integers(2, size=120), 4)
    records = records.assign(stand=np.random.default_rng(3).normal(20, 3, 480), tester=is_second_tester.astype(str))
    records["value"] += records["stand"] + 6 * is_second_tester
    records.loc[:10, "tester"] = None
    data = attach_records(panel, records, ["stand", "tester"])
    assert estimate_lines(data).covariates.columns.tolist() == ["tester 1"]
    for response in ("blue", "blup"):
        assert gpviz.line_values(data, response=response).corr(true_values) > 0.97


@pytest.mark.parametrize("expression", ["2 * stand + 1", "environment", "0 * stand", "line"])
def test_aliased_covariate_is_named(panel, true_values, expression):
    records = simulate_plots(true_values, [1, 1]).assign(stand=np.arange(480.0) % 7)
    data = attach_records(panel, records.assign(extra=records.eval(expression)), ["stand", "extra"])
    with raises_code("aliased_covariate", covariate="extra"):
        gpviz.line_values(data)


def test_covariate_that_is_constant_in_the_selected_environment_is_dropped(panel, true_values):
    records = simulate_plots(true_values, [1, 1]).assign(stand=np.maximum(np.arange(480.0), 300))
    values = [gpviz.line_values(attach_records(panel, records, names), environment="0") for names in (["stand"], ())]
    np.testing.assert_allclose(*values)


def test_supplied_standard_errors_and_weights_pass_to_stage_two(panel, true_values):
    records = pd.DataFrame({"line": panel.line_ids, "value": true_values.to_numpy()})
    errors = np.linspace(0.2, 1, 120)
    np.testing.assert_allclose(
        estimate_lines(attach_records(panel, records.assign(se=errors))).table["error_variance"], errors**2
    )
    estimates = estimate_lines(attach_records(panel, records.assign(weight=errors)))
    assert not estimates.has_error_variances
    np.testing.assert_allclose(estimates.table["weight"], errors / errors.mean())


def test_standard_errors_in_several_environments_are_combined_with_the_interaction(panel, true_values):
    records = simulate_plots(true_values, [0, 0, 0], block_count=1, interaction_sd=0.5)
    rng = np.random.default_rng(4)
    records["se"] = rng.uniform(0.2, 2, 360)
    records["value"] += rng.normal(0, records["se"])
    line, environment = pd.factorize(records["line"])[0], pd.factorize(records["environment"])[0]
    response = Records(line, records["value"].to_numpy(), environment, weights=records["se"].to_numpy() ** -2)
    terms = [RandomTerm("line"), RandomTerm("interaction", level_index=np.arange(360))]
    model = MixedModel(response, terms, Residual(KnownVariance()))
    sparse_fit, dense_fit = (fit_reml(model, solver=solver) for solver in ("sparse", "average_information"))
    assert sparse_fit.variances == pytest.approx(dense_fit.variances, rel=2e-3)
    assert sparse_fit.log_likelihood == pytest.approx(dense_fit.log_likelihood, abs=1e-4)
    np.testing.assert_allclose(sparse_fit.compute_pev(), dense_fit.compute_pev(), rtol=2e-3)
    expected = 1 / np.bincount(line, 1 / (records["se"] ** 2 + dense_fit.variances["interaction"]))
    np.testing.assert_allclose(
        estimate_lines(attach_records(panel, records)).table["error_variance"], expected, rtol=0.02
    )


def test_one_repeated_record_gives_only_relative_weights(panel, true_values):
    records = simulate_plots(true_values, [1], block_count=1)
    estimates = estimate_lines(attach_records(panel, pd.concat([records, records.head(1).eval("value = value + 9")])))
    assert not estimates.has_error_variances
    assert estimates.table["weight"][0] / estimates.table["weight"][1] == pytest.approx(2)


def test_unselected_years_do_not_affect_the_estimates(panel, true_values):
    records = simulate_plots(true_values, [1, 1, 1]).rename(columns={"environment": "year"})
    actual = estimate_lines(attach_records(panel, records), years=["0", "1"])
    pd.testing.assert_frame_equal(
        actual.table, estimate_lines(attach_records(panel, records.query("year < '2'"))).table
    )


def test_studentized_residual_marks_an_outlier(panel, true_values):
    records = simulate_plots(true_values, [0.3, 3], block_count=3)
    records.loc[7, "value"] += 3
    residuals = compute_studentized_residuals(attach_records(panel, records), "value")
    assert residuals.abs().idxmax() == 7
    assert residuals.drop(7).std() == pytest.approx(1, abs=0.1)

"""Predictions by environment, for target environments and with secondary traits."""

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main
from gpviz.errors import InputError, Unavailable
from tests.multi_environment import ENVIRONMENTS, load_trial, simulate_sparse_trial, simulate_two_traits

GENOTYPES, PLOTS, TRUTH = simulate_sparse_trial()
TRIAL = load_trial(GENOTYPES, PLOTS)


def pivot_values(result, column="prediction"):
    return result.table.pivot(index="line", columns="environment", values=column)


def test_every_line_is_predicted_in_every_environment_with_a_calibrated_reliability():
    result = gpviz.predict(TRIAL, by_environment=True)
    predictions, own = pivot_values(result), pivot_values(gpviz.predict(TRIAL, by_environment=True, model="gblup"))
    assert (result.model, predictions.shape) == ("MT-GBLUP", TRUTH.shape)
    accuracies = predictions.corrwith(TRUTH)
    assert accuracies.mean() > own.corrwith(TRUTH).mean() + 0.05
    assert result.table["reliability"].mean() == pytest.approx((accuracies**2).mean(), abs=0.15)
    observed = PLOTS.pivot(index="line", columns="environment", values="yield")
    np.testing.assert_allclose(pivot_values(result, "observed").loc[observed.index, observed.columns], observed)
    np.testing.assert_allclose(predictions.mean(), observed.mean(), atol=0.6)


def test_one_environment_borrows_and_the_overall_value_is_the_mean_of_the_targets():
    predictions = pivot_values(gpviz.predict(TRIAL, by_environment=True))
    for options, names in [
        ({"environment": "north"}, ["North"]),
        ({"target_environments": ["north", "West"]}, ["North", "West"]),
        ({"model": "mt-gblup"}, ENVIRONMENTS),
    ]:
        table = gpviz.predict(TRIAL, **options).table.set_index("line")
        np.testing.assert_allclose(table["prediction"], predictions.loc[table.index, names].mean(axis=1))


def test_another_model_uses_only_the_records_of_the_targets():
    subset = load_trial(GENOTYPES, PLOTS[PLOTS["environment"].isin(["North", "West"])])
    actual = gpviz.predict(TRIAL, model="gblup", target_environments=["North", "West"])
    np.testing.assert_allclose(actual.table["prediction"], gpviz.predict(subset).table["prediction"], rtol=1e-6)


def test_default_summary_reports_only_environments_that_disagree():
    result = gpviz.predict(TRIAL)
    [message] = result.disagreements
    assert (result.model, message.code) == ("GBLUP", "environments_disagree")
    assert str(message) in result.summary()
    assert all("Dry" in pair and value < 0 for pair, value in message.fields["correlations"].items())
    assert not gpviz.predict(load_trial(GENOTYPES, PLOTS[PLOTS["environment"] != "Dry"])).disagreements


def test_lines_without_genotypes_keep_their_genotypic_values():
    table = gpviz.predict(load_trial(GENOTYPES.iloc[5:], PLOTS), by_environment=True).ungenotyped
    assert len(table) == PLOTS["line"].isin(GENOTYPES.index[:5]).sum()
    assert table["genotypic_value"].notna().all()


@pytest.mark.parametrize("sign", [1, -1])
def test_secondary_trait_of_the_candidates_raises_accuracy(sign):
    genotypes, phenotypes, truth = simulate_two_traits(genetic_correlation=0.9 * sign, error_correlation=0)
    phenotypes.loc[60:, "costly"] = np.nan
    data = gpviz.load(genotypes, phenotypes=phenotypes)
    alone, helped = (gpviz.predict(data, traits="costly", secondary_traits=name) for name in (None, "cheap"))
    assert helped.traits == ["costly"]
    assert set(helped.candidate_table["line"]) == set(phenotypes["line"][60:])
    accuracies = [result.table.set_index("line")["prediction"][60:].corr(truth) for result in (alone, helped)]

    kernel = np.cov(genotypes - genotypes.mean())
    covariance = np.kron([[1, 0.9 * sign], [0.9 * sign, 1]], kernel / kernel.diagonal().mean())
    y = (phenotypes[["costly", "cheap"]] - phenotypes[["costly", "cheap"]].mean()).to_numpy().T.ravel()
    rows = np.flatnonzero(~np.isnan(y))
    record_covariance = (covariance + np.diag(np.repeat([1, 0.36], len(kernel))))[np.ix_(rows, rows)]
    blups = covariance[60 : len(kernel), rows] @ np.linalg.solve(record_covariance, y[rows])  # at the true variances
    max_gain = np.corrcoef(blups, truth[60:])[0, 1] - accuracies[0]
    assert accuracies[1] - accuracies[0] > max_gain / 2 > 0.05  # the covariances are estimated from only 60 lines


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"environment": "North", "target_environments": "West"}, "conflicting_environments"),
        ({"target_environments": "Moon"}, "unknown_name"),
        ({"traits": "yield", "secondary_traits": "yield"}, "secondary_trait_is_target"),
        ({"model": "mt-gblup", "settings": {"rank": -1}}, "invalid_integer"),
    ],
)
def test_invalid_options_are_refused(options, code):
    with pytest.raises(InputError) as error:
        gpviz.predict(TRIAL, **options)
    assert error.value.code == code


def test_environment_with_too_few_records_is_left_out_or_refused():
    data = load_trial(GENOTYPES, pd.concat([PLOTS, PLOTS[:2].assign(environment="Tiny", line=GENOTYPES.index[:2])]))
    assert set(gpviz.predict(data, by_environment=True).environments) == set(ENVIRONMENTS)
    with pytest.raises(Unavailable) as error:
        gpviz.predict(data, environment="Tiny")
    assert error.value.code == "too_few_environment_records"


def test_command_line_predicts_by_environment(tmp_path):
    GENOTYPES.to_csv(genotypes := tmp_path / "genotypes.csv")
    PLOTS.to_csv(plots := tmp_path / "plots.csv", index=False)
    options = "--by-environment", "--target-environment", "North", "--target-environment", "Dry"
    main(list(map(str, ["predict", genotypes, "--phenotypes", plots, *options, "--out", tmp_path / "out.csv"])))
    actual, expected = pd.read_csv(tmp_path / "out.csv"), gpviz.predict(TRIAL, environment=["North", "Dry"]).table
    np.testing.assert_allclose(actual["prediction"], expected["prediction"], rtol=1e-4)

"""Forward validation by year, and scoring on records with cohorts and covariates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.core.phenotypes import Phenotypes
from gpviz.core.records import Records
from gpviz.models.base import Fit
from gpviz.validation.scoring import Scorer
from gpviz.validation.years import list_years
from tests.support import raises_code, simulate_panel

PANEL = simulate_panel(90, 120, h2=0.8)
YEARS = ("2021", "2022", "2023")


def build_series(year_column="year", change_values=lambda layout, y: y):
    """Return `PANEL` with two plots each of 30 new lines a year, and of five lines of the year before."""
    rows = [(line, index) for index in range(3) for line in range(max(30 * index - 5, 0), 30 * index + 30)] * 2
    lines, year_index = np.array(rows).T
    y = gpviz.line_values(PANEL).to_numpy()[lines] + 3 * year_index + np.random.default_rng(0).normal(0, 0.3, len(rows))
    years = np.array(YEARS, dtype=object)[year_index]
    layout = pd.DataFrame(
        {"line": PANEL.line_ids[lines], year_column: years if year_column == "year" else "A_" + years}
    )
    return replace(PANEL, phenotypes=Phenotypes(layout, pd.DataFrame({"y": change_values(layout, y)})))


@pytest.mark.parametrize("year_column", ["year", "environment"])
def test_each_later_year_tests_only_its_new_lines(year_column):
    result = gpviz.cv(build_series(year_column), split="forward", models=["gblup", "rkhs"])
    assert result.table[["year", "n_test"]][:2].to_numpy().tolist() == [["2022", 30], ["2023", 30]]
    assert set(result.predictions.query("year == '2023'")["line"]) == set(PANEL.line_ids[60:])
    assert [note.code for note in result.notes][:2] == ["forward_years", "differences_untested"]
    assert (result.means["ability"] > 0).all() and result.means["p"].isna().all()
    result.plot("years")


def test_records_of_tested_and_later_years_do_not_change_predictions():
    def change_values(layout, y):
        return np.where(layout["year"] > "2021", np.random.default_rng(1).normal(0, 9, len(y)), y)

    original, changed = (
        gpviz.cv(data, split="forward").predictions.query("year == '2022'")
        for data in (build_series(), build_series(change_values=change_values))
    )
    np.testing.assert_array_equal(original["predicted"], changed["predicted"])
    assert (original["observed"] != changed["observed"]).all()


def test_forward_split_without_years_or_new_lines_is_unavailable():
    assert list_years(PANEL, "y") == []
    with raises_code("too_few_years", gpviz.Unavailable):
        gpviz.cv(PANEL, split="forward")
    data = build_series()
    is_retested = data.phenotypes.layout["line"].isin(PANEL.line_ids[:30]).to_numpy()
    with raises_code("no_new_lines", gpviz.Unavailable):
        gpviz.cv(replace(data, phenotypes=data.phenotypes.select_rows(is_retested)), split="forward")


def test_ability_is_partial_correlation_given_cohorts_and_covariates():
    y, predicted, covariate = np.random.default_rng(0).normal(size=(3, 40))
    cohort, rows = np.arange(40) % 2, np.arange(20, 40)
    y, predicted = y + 9 * cohort + 4 * covariate, predicted + 5 * cohort + covariate
    scorer = Scorer(Records(np.arange(40), y, cohort, fixed_design=covariate[:, None]), np.zeros(40, dtype=int))
    precision = np.linalg.inv(np.corrcoef(np.array([y, predicted, cohort, covariate])[:, rows]))
    expected = -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
    assert scorer.score_fit(Fit(predicted[rows]), np.arange(20), rows).ability == pytest.approx(expected)


def test_potato_forward_validation_matches_independent_loop(real_data):
    directory = real_data / "panels" / "potato_met"
    data = gpviz.load(directory / "genotypes.csv", phenotypes=directory / "phenotypes.csv")
    plots = pd.read_csv(directory / "phenotypes.csv").rename(columns={"Yield.Mg.ha": "y"}).dropna(subset="y")
    dosages = data.genotypes.to_frame()
    centered = dosages - dosages.mean()
    kinship = centered @ centered.T / centered.var().sum()

    def estimate_line_effects(rows):
        cells = rows.groupby(["id", "env"])["y"].mean().reset_index()
        design = pd.get_dummies(cells[["id", "env"]], prefix="", prefix_sep="").astype(float)
        effects = pd.Series(np.linalg.lstsq(design, cells["y"])[0], design.columns)
        return effects[effects.index.intersection(kinship.index)]

    years, expected = plots["env"].str[-4:], {}
    for year in sorted(years.unique())[1:]:
        train, test = estimate_line_effects(plots[years < year]), estimate_line_effects(plots[years == year])
        test = test.drop(train.index, errors="ignore")
        covariance = kinship.loc[train.index, train.index] + np.eye(len(train))
        predicted = kinship.loc[test.index, train.index] @ np.linalg.solve(covariance, train - train.mean())
        expected[year] = len(test), test.corr(predicted)
    result = gpviz.cv(data, split="forward")
    test_counts, abilities = np.array(list(expected.values())).T
    assert result.table["year"].tolist() == list(expected)
    np.testing.assert_array_equal(result.table["n_test"], test_counts)
    assert result.table["ability"].mean() == pytest.approx(abilities.mean(), abs=0.05)

"""Correlations, the corrected t statistic and Dunnett's p-value."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpviz
from gpviz.validation.ability import (
    compute_ability,
    compute_auc,
    compute_fisher_mean,
    compute_group_abilities,
    compute_within_group_ability,
)
from gpviz.validation.dunnett import compute_corrected_t, compute_dunnett_p
from tests.support import simulate_panel


def test_p_values_match_mvtnorm():
    for case in pd.read_csv(Path(__file__).with_name("peers") / "dunnett.csv").itertuples():
        assert compute_dunnett_p(-case.t, case.df, case.comparisons) == pytest.approx(case.p, abs=2 * case.error + 1e-7)


@pytest.mark.parametrize("df", [1, 49, 5000])
def test_p_decreases_with_t_within_unadjusted_and_bonferroni_bounds(df):
    t = np.array([0, 0.01, 1, 3, 8, 1e6])
    p, unadjusted_p = np.array([compute_dunnett_p(value, df, 35) for value in t]), 2 * stats.t.sf(t, df)
    assert p[0] == 1 and (np.diff(p) <= 0).all()
    assert (unadjusted_p * (1 - 1e-9) <= p).all() and (p <= 35 * unadjusted_p * (1 + 1e-9)).all()


def test_cv_statistic_is_corrected_paired_t():
    result = gpviz.cv(simulate_panel(), transforms=["base", "pca", "cor"], folds=4, repeats=3)
    z = np.arctanh(result.table.pivot(index=["repeat", "fold"], columns="transform", values="ability"))
    t = stats.ttest_rel(z["cor"], z["base"]).statistic * np.sqrt((1 / 12) / (1 / 12 + 1 / 3))
    means = result.means.set_index("transform")
    assert means.loc["cor", ["t", "p"]].tolist() == pytest.approx([t, compute_dunnett_p(t, 3, 1)])
    assert means.loc["cor", "ability"] == pytest.approx(np.tanh(z["cor"].mean()))
    assert means.loc["pca", ["p", "identical_to"]].tolist() == [1, "Base – GBLUP"]
    paper = gpviz.cv(simulate_panel(), transforms=["base", "cor"], folds=4, repeats=3, degrees_of_freedom="paper")
    assert paper.means["p"][1] == pytest.approx(compute_dunnett_p(t, 11, 1))
    assert "paper_test" in [note.code for note in paper.notes]


def test_identical_procedures_do_not_change_p_value_or_verdict():
    base, both = (
        gpviz.cv(simulate_panel(), models=["gblup", "rkhs"], transforms=transforms, repeats=2)
        for transforms in ("base", ["base", "pca"])
    )
    assert both.means["p"][1] == base.means["p"][1]
    assert both.means["identical_to"].dropna().tolist() == base.means["procedure"].tolist()
    assert both.notes[0].text == base.notes[0].text


def test_auc_matches_mann_whitney_on_expanded_records():
    rng = np.random.default_rng(0)
    predicted, class_counts = rng.integers(0, 8, 30).astype(float), rng.integers(0, 3, (30, 2))
    negatives, positives = (np.repeat(predicted, counts) for counts in class_counts.T)
    expected = stats.mannwhitneyu(positives, negatives).statistic / (len(positives) * len(negatives))
    assert compute_auc(predicted, class_counts) == pytest.approx(expected)
    assert np.isnan(compute_auc(predicted, class_counts * [0, 1]))


def test_single_pair_gives_nan_p_value():
    assert np.isnan(compute_dunnett_p(compute_corrected_t(np.array([0.3]), 5), 0, 2))


def test_abilities_are_pearson_correlations():
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    groups = np.arange(30) % 3
    assert compute_ability(x, y) == pytest.approx(np.corrcoef(x, y)[0, 1])
    centered = [pd.Series(values) - pd.Series(values).groupby(groups).transform("mean") for values in (x, y)]
    assert compute_within_group_ability(x + 9 * groups, y - groups, groups) == pytest.approx(
        centered[0].corr(centered[1])
    )
    for degenerate_values in (np.full(30, 0.1), np.where(groups, y, np.nan)):
        assert np.isnan(compute_ability(x, degenerate_values))
    assert np.isnan(compute_ability(x[:2], y[:2]))
    assert compute_fisher_mean([0.2, np.nan, 0.9]) == pytest.approx(np.tanh(np.arctanh([0.2, 0.9]).mean()))


def test_group_abilities_are_nan_for_small_constant_or_absent_groups():
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    group_codes = np.repeat([0, 1, 2], [10, 6, 4])
    y[group_codes == 1] = 0.1
    expected = [np.corrcoef(x[:10], y[:10])[0, 1], np.nan, np.nan, np.nan]
    np.testing.assert_allclose(compute_group_abilities(x, y, group_codes, 4), expected)

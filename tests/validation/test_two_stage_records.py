"""Studies on records with standard errors, cohorts, covariates and groups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.core.phenotypes import Phenotypes
from tests.support import build_dataset, raises_code

RNG = np.random.default_rng(0)
DOSAGES = 2 * RNG.integers(0, 2, (90, 20))
GENETIC = DOSAGES @ RNG.normal(size=20) / np.sqrt(20)
PANEL = build_dataset(DOSAGES, groups=[f"F{index % 3}" for index in range(90)])
NOISE, COVARIATE, COHORT = RNG.normal(size=90), RNG.normal(size=90), np.arange(90) % 2
STANDARD_ERRORS = np.where(np.arange(90) % 5, 0.3, 8)


def build_data(y, **tables):
    """Return `PANEL` with one record of `y` for each line, in two environments that share no line."""
    layout = pd.DataFrame({"line": PANEL.line_ids, "environment": np.array(["A", "B"], dtype=object)[COHORT]})
    return replace(PANEL, phenotypes=Phenotypes(layout, pd.DataFrame({"y": y}), **tables))


def run_cv(data, **options):
    return gpviz.cv(data, repeats=1, **options)


def run_design_study(data, **options):
    return gpviz.compare_designs(data, methods="r", sizes=50, realizations=2, **options)


@pytest.mark.parametrize("run_study", [run_cv, run_design_study])
def test_abilities_do_not_depend_on_cohort_or_covariate_effects(run_study):
    y, covariates = GENETIC + 0.5 * NOISE, pd.DataFrame({"x": COVARIATE})
    plain, shifted = (
        run_study(build_data(values, covariates=covariates), group_effect="none").table["ability"]
        for values in (y, y + 20 * COHORT + 7 * COVARIATE)
    )
    assert plain.mean() > 0.5
    np.testing.assert_allclose(shifted, plain, atol=1e-4)


def test_standard_errors_improve_predictions():
    y = GENETIC + STANDARD_ERRORS * NOISE
    unweighted, weighted = (
        run_cv(build_data(y, **tables)).predictions.set_index("line")["predicted"][PANEL.line_ids]
        for tables in ({}, {"standard_errors": pd.DataFrame({"y": STANDARD_ERRORS})})
    )
    assert np.corrcoef(weighted, GENETIC)[0, 1] > max(np.corrcoef(unweighted, GENETIC)[0, 1] + 0.1, 0.9)


def test_test_values_do_not_leak_through_weights_covariates_cohorts_or_groups():
    tables = {"standard_errors": pd.DataFrame({"y": STANDARD_ERRORS}), "covariates": pd.DataFrame({"x": COVARIATE})}
    y = GENETIC + NOISE + np.arange(90) % 3

    def predict_first_fold(values):
        return run_cv(build_data(values, **tables), group_effect="genetic").predictions.query("fold == 1")

    original = predict_first_fold(y)
    changed = predict_first_fold(np.where(PANEL.line_ids.isin(original["line"]), 50 * NOISE, y))
    np.testing.assert_allclose(changed["predicted"], original["predicted"], atol=1e-4)


@pytest.mark.parametrize("run_study", [run_cv, run_design_study])
def test_unexplained_group_difference_needs_group_effect(run_study):
    data = build_data(GENETIC + NOISE + 6 * (np.arange(90) % 3))
    with raises_code("group_effect_required", gpviz.Unavailable):
        run_study(data)
    genetic, environmental = (run_study(data, group_effect=name).table for name in ("genetic", "environment"))
    assert genetic["ability"].mean() > 0.9 > 0.5 > environmental["ability"].mean()

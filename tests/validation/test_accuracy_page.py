"""The Accuracy page, without a browser."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz_dashboard.pages.accuracy import AccuracyPage
from gpviz_dashboard.pages.architecture import ArchitecturePage
from tests.support import simulate_panel
from tests.validation.test_forward import build_series
from tests.validation.test_two_stage_records import GENETIC, build_data

DATA = simulate_panel(60, 80, groups=2, h2=0.8)


def test_generated_code_reproduces_page_result():
    page = AccuracyPage(DATA, models=["gblup", "rkhs"], tuning="gcv", shrinkage=0.5, repeats=1, population="G2")
    page.open()
    assert page.result.table["bandwidth"].dropna().mul(40).round(9).mod(1).eq(0).all()  # on the GCV grid
    namespace = {"data": DATA}
    exec(page.result.code, namespace)
    pd.testing.assert_frame_equal(namespace["result"].table, page.result.table)


def test_forward_validation_stands_beside_random_folds_if_there_are_years():
    assert "forward" not in AccuracyPage(DATA).param.split.objects
    page = AccuracyPage(build_series(), transforms=["base"], repeats=1)
    page.open()
    assert [task.result.split for task in page._get_section().tasks] == ["random", "forward"]
    assert "forward" in page.param.split.objects


def test_group_effect_control_answers_the_question_of_the_study():
    page = AccuracyPage(build_data(GENETIC + 6 * (np.arange(90) % 3)), transforms=["base"], repeats=1)
    page.open()
    assert page.figures[0].error.code == "group_effect_required"
    page.group_effect = "genetic"
    assert page.result.means["ability"].item() > 0.9


def test_long_study_waits_for_run_and_previews_gblup(empty_cache):
    page = AccuracyPage(DATA, models=["gblup", "bayesb"], repeats=100)
    page.open()
    task = page._get_section().tasks[0]
    task.wait()
    assert task.state == "waiting"
    assert set(task.latest_result.table["procedure"]) == {"Base – GBLUP"}
    page.folds = 30
    task.wait()
    assert task.latest_result is None
    assert (task.error.code, task.error.fields["max_folds"]) == ("too_many_folds", 20)


@pytest.mark.parametrize("page_class", [AccuracyPage, ArchitecturePage])
def test_population_menu_lists_current_groups(page_class):
    page = page_class(DATA, population="G2")
    page.store.n_groups = 2
    assert list(page.param.population.objects)[1:] == ["Group 1", "Group 2"]
    assert page.population != "G2"
    page = page_class(replace(simulate_panel(40, 300, groups=2), user_groups=None))
    page.open()
    page.wait()
    page.population = "Group 2"
    assert "population='Group 2'" in page.result.code.replace('"', "'")


def test_environment_menu_lists_only_environments_of_trait():
    data = gpviz.simulate(n_lines=30, n_markers=60, environments=3, blocks=1)
    first_environment, *expected = data.environments()
    values = data.phenotypes.values
    values = values.assign(late=values.iloc[:, 0].mask(data.phenotypes.layout["environment"] == first_environment))
    page = AccuracyPage(replace(data, phenotypes=replace(data.phenotypes, values=values)), trait="late")
    assert list(page.param.target_environment.objects) == expected
    assert page.target_environment == expected[0]

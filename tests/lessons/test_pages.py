"""The lesson pages and the simulation form, without a browser."""

import pytest

import gpviz
from gpviz_dashboard.frame import links
from gpviz_dashboard.lessons import LESSONS
from gpviz_dashboard.simulate_form import SimulateForm
from gpviz_dashboard.store import Store
from tests.support import simulate_panel

LESSON_SECTIONS = [(entry.name, section) for entry in LESSONS for section in entry.load()().sections()]


def create_lesson(name, **settings):
    return LESSONS[name].load()(**settings)


@pytest.mark.parametrize(("name", "section"), LESSON_SECTIONS)
def test_show_python_reproduces_result(name, section):
    lesson, namespace = create_lesson(name, section=section, seed=1), {}
    lesson.open()
    exec(lesson.result.code, namespace)
    assert namespace["result"].table.equals(lesson.result.table)
    assert namespace["result"].settings["seed"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("value_index", [0, -1])
@pytest.mark.parametrize(("name", "section"), LESSON_SECTIONS)
def test_extreme_control_values_give_defined_results(name, section, value_index):
    lesson = create_lesson(name, section=section)
    for parameter_name in set(links.list_link_parameters(lesson)) - {"section", "seed", "step"}:
        setattr(lesson, parameter_name, list(lesson.param[parameter_name].objects)[value_index])
    for task in lesson._get_section().tasks:
        assert "nan" not in task.result.summary().split()


def test_link_restores_control_values():
    source_lesson, target_lesson = create_lesson("training", size=60, step=45, seed=2), create_lesson("training")
    assert links.apply_query(target_lesson, links.serialize_settings(source_lesson)) == []
    assert (target_lesson.size, target_lesson.step, target_lesson.seed) == (60, 45, 2)
    assert len(links.apply_query(target_lesson, {"size": "10000", "step": "61", "seed": "-1"})) == 3


def test_link_accepts_equivalent_number_formats():
    lesson = create_lesson("accuracy")
    assert links.apply_query(lesson, {"h2": "1", "size": "200.0"}) == []
    assert repr((lesson.h2, lesson.size)) == "(1.0, 200)"
    assert len(links.apply_query(lesson, {"h2": "nan", "size": "many", "section": "1"})) == 3


def test_incrementing_seed_clears_selection():
    lesson = create_lesson("training")
    lesson.store.select_lines(["L001"])
    lesson.increment_seed()
    assert (lesson.seed, lesson.selected) == (1, [])


def test_reducing_size_clamps_step():
    lesson = create_lesson("training", step=30)
    lesson.size = 10
    assert lesson.result.table["state"].value_counts()["Chosen"] == 10


def test_simulation_form_captures_values_at_submission():
    submissions = []
    form = SimulateForm(Store(simulate_panel()), submissions.append)
    form.param.update(n_lines=40, qtl_tagging="weak", environments=2)
    form.submit()
    form.n_lines = 50
    assert submissions[0]().fingerprint == gpviz.simulate(n_lines=40, qtl_tagging="weak", environments=2).fingerprint

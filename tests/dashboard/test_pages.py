"""Properties that hold for every figure of every page."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.io.file_roles import assign_file_roles
from gpviz.runtime.executors import workers
from gpviz_dashboard.frame.controls import control
from gpviz_dashboard.pages import PAGES
from tests.dashboard.expected_outcomes import (
    FAST_SETTINGS,
    FIGURE,
    MAX_TASK_SECONDS,
    REAL_PANELS,
    WAITING,
    get_expected_outcome,
)
from tests.dashboard.support import (
    contains_nan,
    get_header_html,
    has_complete_figure,
    is_figure_visible,
    iter_cards,
    run_figure_code,
)
from tests.support import build_dataset, simulate_panel


def create_page(data, name, **settings):
    """Create the page `name` with those of `settings` that it has. The selection index gets the first trait."""
    page_type = PAGES[name].load()
    settings = {key: value for key, value in settings.items() if key in page_type.param}
    return gpviz.page(name, data, **settings, **({"traits": data.traits[:1]} if name == "selection" else {}))


@pytest.mark.parametrize("name", PAGES.names)
def test_show_python_reproduces_the_table_of_each_figure(name):
    data = gpviz.simulate(
        n_lines=80, n_markers=300, subpopulations=2, n_traits=2, environments=2, blocks=2, candidates=10
    )
    cards = filter(has_complete_figure, iter_cards(create_page(data, name)))
    exports = [(card.figure, card.code, card.table) for card in cards]
    assert exports
    for figure, code, expected_table in exports:
        result, options = run_figure_code(code)
        pd.testing.assert_frame_equal(figure.get_table(result, **options), expected_table)


def build_edge_case_panels():
    rng = np.random.default_rng(0)
    calls = rng.integers(0, 3, (40, 30)).astype(float)
    trait = {"y": rng.normal(size=40)}
    return {
        "three_lines": build_dataset(np.array([[0, 1, 2, 0], [2, 1, 0, 2], [1, 0, 2, 2]]), traits={"y": [1, 2, 4]}),
        "no_map_or_phenotypes": build_dataset(calls, chromosomes=0),
        "duplicate_lines": build_dataset(np.repeat(calls[:20], 2, axis=0), traits=trait),
        "constant_and_empty_traits": build_dataset(calls, traits={"flat": np.ones(40), "none": np.full(40, np.nan)}),
        "tetraploid_singleton_groups": build_dataset(calls * 2, traits=trait, ploidy=4, groups=["a"] * 38 + ["b", "c"]),
        "one_group": replace(simulate_panel(30, 60), user_groups=pd.Series("all", [f"L{i + 1}" for i in range(30)])),
    }


def collect_outcomes(data):
    """Return `FIGURE`, `WAITING` or the error code for the first card of each "page/section/figure"."""
    outcomes = {}
    for name in PAGES.names:
        page = create_page(data, name, **FAST_SETTINGS)
        for card in iter_cards(page):
            path, header = f"{name}/{page.section}/{card.figure.name}", get_header_html(card)
            assert 'data-busy="0"' in header, path
            assert not contains_nan(header), header
            if card.task.state == "waiting":
                assert "notice" in header, path
                outcomes.setdefault(path, WAITING)
                continue
            assert is_figure_visible(card) == (card.error is None) == ("notice" not in header), header
            outcomes.setdefault(path, FIGURE if card.error is None else card.error.code)
    return outcomes


@pytest.fixture
def check_outcomes(monkeypatch, caplog):
    """A function that runs every task of at most `MAX_TASK_SECONDS` on a dataset, and checks each card's outcome."""
    monkeypatch.setattr("gpviz_dashboard.frame.task.AUTO_RUN_MAX_SECONDS", MAX_TASK_SECONDS)

    def check_panel(panel_name, data):
        with workers(2):  # Runtime estimates depend on the worker count.
            actual = collect_outcomes(data)
        assert actual == {path: get_expected_outcome(panel_name, path) for path in actual}
        assert [record.exc_text or record.message for record in caplog.records if record.levelname == "ERROR"] == []

    return check_panel


SLOW_PANELS = ("one_group", "duplicate_lines", "tetraploid_singleton_groups")


@pytest.mark.parametrize(
    "panel_name",
    [pytest.param(name, marks=[pytest.mark.slow] if name in SLOW_PANELS else []) for name in build_edge_case_panels()],
)
def test_each_card_has_the_expected_outcome_on_an_edge_case_panel(panel_name, check_outcomes):
    check_outcomes(panel_name, build_edge_case_panels()[panel_name])


@pytest.mark.slow
@pytest.mark.parametrize("panel_name", REAL_PANELS)
def test_each_card_has_the_expected_outcome_on_a_real_panel(panel_name, real_data, check_outcomes):
    panel = REAL_PANELS[panel_name]
    files = assign_file_roles(sorted((real_data / "panels" / panel_name).glob(panel.file_pattern)))
    check_outcomes(panel_name, gpviz.load(**files, group_column=panel.group_column))


def test_the_linkage_page_opens_on_a_figure_that_needs_no_map():
    page = gpviz.page("linkage", build_edge_case_panels()["no_map_or_phenotypes"])
    for section in (page.section, "Transforms"):
        page.section = section
        page.open()
        page.wait()
        assert any(map(has_complete_figure, page.figures))


def test_a_number_input_rejects_values_outside_its_bounds_and_follows_its_parameter():
    page = gpviz.page("accuracy", simulate_panel())
    widget = control(page.param.folds)
    for entered, expected in ((7, 7), (None, 7), (1, 7), (2, 2), (10**6, 2)):
        widget.value = entered
        assert widget.value == page.folds == expected
    page.folds = 3
    assert widget.value == 3


def test_the_default_target_environment_has_the_most_lines():
    data = gpviz.simulate(n_lines=40, n_markers=100, environments=3)
    layout, largest_environment = data.phenotypes.layout, data.environments()[1]
    values = data.phenotypes.values.copy()
    values[(layout["environment"] != largest_environment) & layout["line"].isin(data.line_ids[:10])] = np.nan
    page = gpviz.page("accuracy", replace(data, phenotypes=replace(data.phenotypes, values=values)))
    assert page.target_environment == largest_environment

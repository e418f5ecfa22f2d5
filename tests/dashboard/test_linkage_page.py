"""The Linkage page without a browser."""

from dataclasses import replace

import pandas as pd
import pytest

import gpviz
from gpviz_dashboard.pages.linkage import LinkagePage
from tests.support import raises_code, simulate_panel


def open_page(data, **settings):
    page = LinkagePage(data, **settings)
    page.open()
    return page


@pytest.mark.parametrize(
    "settings",
    [
        {"section": "Overview", "lines": "G1", "min_maf": 0.1, "chromosome": "2", "logarithmic": False},
        {"section": "Tagging", "lines": "G2", "adjust": True},
        {"section": "Transforms", "transform": "cor", "shrinkage": 0.5, "population": "G1"},
    ],
    ids=lambda settings: settings["section"],
)
def test_show_python_reproduces_the_result(settings):
    data = simulate_panel(groups=2)
    result = open_page(data, **settings).result
    exec(result.code, namespace := {"data": data})
    pd.testing.assert_frame_equal(namespace["result"].table, result.table)
    assert {"G1", "G2"} & set(result.settings.values())


def test_the_group_menus_list_the_inferred_groups_and_follow_the_store():
    page = open_page(replace(simulate_panel(60, 600, groups=2), user_groups=None), section="Between groups")
    assert list(page.param.first.objects)[1:] == ["Group 1", "Group 2"]
    page.store.n_groups = 3
    page.first = "Group 3"
    assert page.result.first == "Group 3"
    page.store.n_groups = 2
    assert (page.result.first, page.result.second) == ("Group 1", "Group 2")


def test_a_named_set_is_compared_with_the_other_lines_or_with_a_disjoint_group():
    page = open_page(data := simulate_panel(groups=2), section="Between groups")
    page.store.save_line_set("Elite", data.line_ids[data.groups == "G1"])
    expected = gpviz.concordance(data, first="G1", second="G2").table
    page.first = "set:Elite"
    for page.second, expected_name in (("(largest)", "All other lines"), ("G2", "G2")):
        assert (page.result.first, page.result.second) == ("Set: Elite", expected_name)
        exec(page.result.code, namespace := {"data": data})
        pd.testing.assert_frame_equal(namespace["result"].table, expected)
    page.second = "G1"
    with raises_code("overlapping_groups"):
        _ = page.result


def test_transforms_are_side_by_side_and_one_line_replaces_unsupported_cards():
    page = open_page(simulate_panel(), section="Transforms")
    page.wait()
    assert [card.task.result.settings["transform"] for card in page.figures] == ["ld", "cor"] * 3
    page.store.n_groups = 1
    page.section = "Between groups"
    page.wait()
    assert [card.error.code for card in page.figures] == ["too_few_groups"] * 3
    assert [card.__panel__().visible for card in page.figures] == [True, False, False]

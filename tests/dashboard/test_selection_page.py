"""The Selection page without a browser."""

import pandas as pd

import gpviz
from gpviz.errors import Unavailable
from gpviz_dashboard.frame.links import apply_query, serialize_settings
from gpviz_dashboard.pages.selection import SelectionPage
from gpviz_dashboard.store import Origin
from tests.support import raises_code, simulate_panel


def test_show_python_and_a_link_reproduce_the_shortlist():
    weights = {"Heading date": -2, "Plant height": 1}
    page = SelectionPage(gpviz.example(), weights=weights, at_least={"Plant height": 175}, family_cap=3)
    assert page.result.settings["weights"] == weights
    assert page.result.table["Plant height"].min() >= 175
    exec(page.result.code, namespace := {})
    pd.testing.assert_frame_equal(namespace["result"].table, page.result.table)

    linked_page = SelectionPage(gpviz.example())
    assert apply_query(linked_page, serialize_settings(page)) == []
    pd.testing.assert_frame_equal(linked_page.result.table, page.result.table)
    warnings = apply_query(linked_page, {"weights": '{"Plant height": "x"}', "at_most": "[1]", "at_least": "null"})
    assert {warning.fields["name"] for warning in warnings} == {"weights", "at_most", "at_least"}


def test_a_new_dataset_resets_the_traits_and_the_candidates():
    page = SelectionPage(gpviz.example(), weights={"Heading date": -1})
    assert page.among == "unphenotyped"
    assert page.x == "Heading date" != page.y
    page.store.replace_project(gpviz.Project(simulate_panel()), Origin())
    with raises_code("no_index_traits", Unavailable):  # Only a trait named as a yield is in the index by default.
        _ = page.result
    page.traits = ["y"]
    assert (page.among, len(page.result.table)) == ("all", 6)


def test_the_runtime_estimate_is_zero_when_no_model_is_refitted():
    page = SelectionPage(simulate_panel(), traits=["y"])
    page.open()
    task = page.figures[0].task
    assert task.estimated_seconds > 0
    page.size = 3
    assert task.estimated_seconds == 0
    page.transform = "pca"
    assert task.estimated_seconds > 0

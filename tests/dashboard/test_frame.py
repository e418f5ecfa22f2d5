"""The page framework: recomputation, stale results, errors, the line selection and links."""

import asyncio
import gc
import threading
import weakref
from dataclasses import dataclass

import holoviews as hv
import numpy as np
import panel as pn
import param
import pytest
from bokeh.document import Document
from bokeh.io.doc import patch_curdoc
from bokeh.models import ColumnDataSource

import gpviz
from gpviz.core.provenance import record_provenance
from gpviz.core.receipt import DropReason
from gpviz.core.result import Result
from gpviz.errors import InputError, Unavailable
from gpviz.estimates import estimate_runtime
from gpviz.messages import Option
from gpviz.plots.figure import define_figure
from gpviz.plots.registry import register_figure
from gpviz_dashboard.frame import links
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.jobs import JobPool
from gpviz_dashboard.frame.page import Page, Section
from gpviz_dashboard.frame.run_button import create_run_button
from gpviz_dashboard.frame.snapshot import SessionFigure
from tests.dashboard.support import get_header_html, is_figure_visible
from tests.support import raises_code, simulate_panel

# Values of `factor` for which `scale_lines` blocks or raises.
INVALID_FACTOR, BLOCKING_FACTOR, UNAVAILABLE_FACTOR, CRASHING_FACTOR = 6, 7, 8, 9
TIMEOUT_SECONDS = 60

computed_factors = []
job_started, job_released = threading.Event(), threading.Event()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScaledLines(Result):
    def summary(self):
        return f"Up to {self.table['value'].max():g} in {len(self.table)} lines."


@record_provenance
def scale_lines(data, *, factor=1):
    computed_factors.append(factor)
    if factor == BLOCKING_FACTOR:
        job_started.set()
        assert job_released.wait(TIMEOUT_SECONDS)
    if factor == INVALID_FACTOR:
        raise InputError("invalid_factor", t"Change {Option('factor')}.")
    if factor == UNAVAILABLE_FACTOR:
        raise Unavailable("needs_more_data", t"Add <b>more</b>.")
    if factor == CRASHING_FACTOR:
        raise KeyError("secret detail")
    return ScaledLines(table=data.lines.reset_index().assign(value=factor * np.linspace(0, 1, data.n_lines)))


@define_figure(ScaledLines, "scaled", title="Scaled", method="A linear sequence.")
def draw_scaled_lines(result, size=4):
    return hv.Scatter(result.table.reset_index(), "index", ["value", "line"]).opts(size=size, tools=["hover"])


register_figure(draw_scaled_lines)


class ScalingPage(Page):
    question = "What are the scaled values?"
    factor = param.Integer(1, bounds=(1, 9), label="Scale factor")
    size = param.Number(4, bounds=(1, None))
    names = param.ListSelector(["a"], objects={"First": "a", "Second": "b"}, label="Name list")

    @property
    def parameters_by_option(self):
        return {"labels": "names"}

    def sections(self):
        return {"Fast": lambda: self._build_section(0), "Slow": lambda: self._build_section(60)}

    def _build_section(self, estimated_seconds):
        task = self.task(scale_lines, lambda: {"factor": self.factor}, estimate=lambda: estimated_seconds)
        return Section([], [FigureCard(task, ScaledLines, options=lambda: {"size": self.size})])


@pytest.fixture(autouse=True)
def reset_recorded_calls():
    computed_factors.clear()
    job_started.clear()
    job_released.clear()


def create_page(**settings):
    return ScalingPage(simulate_panel(), **settings)


def open_page(**settings):
    page = create_page(**settings)
    page.open()
    return page


def get_data_source(page):
    return page.get_view().select(pn.pane.Bokeh)[0].object.select_one({"type": ColumnDataSource})


def test_only_a_change_of_the_task_settings_recomputes():
    page = create_page()
    assert computed_factors == []
    page.open()
    source = get_data_source(page)
    page.size = 6
    page.factor = 3
    assert computed_factors == [1, 3]
    assert get_data_source(page) is source
    assert source.data["value"].max() == 3


def test_a_slow_task_waits_for_run_and_hides_its_stale_figure():
    page = open_page(section="Slow")
    [card] = page.figures
    assert (computed_factors, card.task.state) == ([], "waiting")
    assert "about 1 min" in get_header_html(card)
    assert page.result.table["value"].max() == 1
    assert is_figure_visible(card)
    page.factor = 2
    assert not is_figure_visible(card)


def test_a_task_gets_its_runtime_from_the_library_estimator():
    page = create_page()
    task = page.task(gpviz.pca)
    task.sync_request()
    assert task.estimated_seconds == estimate_runtime(gpviz.pca, page.data) > 0


@pytest.mark.parametrize(
    ("factor", "state", "code", "expected_html"),
    [
        (INVALID_FACTOR, "failed", "invalid_factor", "Change “Scale factor”."),
        (UNAVAILABLE_FACTOR, "unavailable", "needs_more_data", "Add &lt;b&gt;more"),
        (CRASHING_FACTOR, "failed", "unexpected_error", "KeyError"),
    ],
)
def test_an_error_replaces_the_figure_with_its_message(factor, state, code, expected_html):
    page = open_page()
    [card] = page.figures
    page.factor = factor
    assert (card.task.state, card.error.code) == (state, code)
    assert expected_html in get_header_html(card)
    assert "secret" not in get_header_html(card)
    assert not is_figure_visible(card)
    with raises_code(code):
        _ = page.result
    page.factor = 2
    assert is_figure_visible(card)
    assert card.error is None


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (Option("factor"), "“Scale factor”"),
        (Option("factor", 3), "'3' under “Scale factor”"),
        (Option("labels", "b"), "'Second' under “Name list”"),
        (Option("ploidy", 4), "'4' under “Ploidy”"),
        (Option("n_groups"), "“Groups”"),
        (Option("name"), "`name`"),
        (Option("tolerance", 1), "`tolerance=1`"),
    ],
)
def test_an_option_is_formatted_as_its_control_label_or_else_as_a_keyword(option, expected):
    assert create_page().format_option(option) == expected


@pytest.mark.parametrize(
    ("change", "expected_html"), [("control", "Up to 2 in 60"), ("data", "Up to 2 in 20"), ("cancel", "Cancelled")]
)
def test_the_result_of_a_superseded_job_is_never_displayed(change, expected_html):
    async def run_session():
        page = open_page(factor=BLOCKING_FACTOR)
        [card] = page.figures
        superseded_job = card.task._job
        assert job_started.wait(TIMEOUT_SECONDS)
        if change == "control":
            page.factor = 2
        elif change == "data":
            page.open(False)
            page.store.update_project(gpviz.Project(simulate_panel(n_lines=20)))
            page.factor = 2
            page.open()
        else:
            card.task.cancel()
        page.wait()
        # Callbacks run in order, so this one follows the task's own callback for the superseded job.
        callback_ran = asyncio.Event()
        page.store.ui.call_when_done(superseded_job, callback_ran.set)
        job_released.set()
        await asyncio.wait_for(callback_ran.wait(), TIMEOUT_SECONDS)
        page.wait()
        return get_header_html(card)

    assert expected_html in asyncio.run(run_session())


def test_the_run_button_starts_all_waiting_tasks():
    page = create_page()
    tasks = [page.task(scale_lines, lambda n=n: {"factor": n}, estimate=lambda: 60) for n in (2, 3)]
    button = create_run_button(tasks)
    for task in tasks:
        task.sync_request()
    assert (button.label, button.visible) == ("Run (about 2 min)", True)
    button.clicks += 1
    assert (computed_factors, button.visible) == ([2, 3], False)


def test_the_selection_follows_line_ids_and_is_private_to_its_session():
    page, other_page = open_page(), open_page()
    page.store.select_lines(["L3", "L10"])
    assert get_data_source(page).selected.indices == [2, 9]
    assert get_data_source(other_page).selected.indices == []
    subset = page.data.select_lines(page.data.line_ids != "L1", DropReason("test", t"dropped by the test"))
    page.store.update_project(gpviz.Project(subset))
    assert get_data_source(page).selected.indices == [1, 8]


@pytest.mark.parametrize("factor", [1, UNAVAILABLE_FACTOR])
def test_closing_the_store_releases_the_dataset(factor):
    page = open_page(factor=factor)
    data_ref = weakref.ref(page.data)
    page.store.close()
    gc.collect()
    assert data_ref() is None


def test_a_link_round_trips_the_settings_and_rejects_invalid_values():
    sender, receiver = create_page(factor=3, size=2.5, names=["b", "a"], section="Slow"), create_page()
    assert links.apply_query(receiver, links.serialize_settings(sender)) == []
    assert links.serialize_settings(receiver) == links.serialize_settings(sender)
    invalid_query = {"factor": "99", "size": "NaN", "names": '["z"]', "section": "<b>", "name": "x", "store": "1"}
    warnings = links.apply_query(receiver, invalid_query)
    assert [warning.code for warning in warnings] == ["invalid_link_value"] * 4
    assert {warning.fields["name"] for warning in warnings} == {"factor", "size", "names", "section"}
    assert links.serialize_settings(receiver) == links.serialize_settings(sender)


def test_drawing_does_not_modify_the_current_document():
    with patch_curdoc(document := Document(theme="dark_minimal")):
        theme = document.theme
        page = open_page(size=11)
    assert document.theme is theme
    assert is_figure_visible(page.figures[0])


def test_a_full_pool_rejects_a_job_immediately():
    pool = JobPool("test", thread_count=1, cores_per_job=1, max_jobs=2)
    jobs = [pool.submit(job_released.wait), pool.submit(job_released.wait)]
    with raises_code("job_queue_full", max_jobs=2):
        pool.submit(job_released.wait)
    job_released.set()
    assert [job.future.result() for job in jobs] == [True, True]


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_failed_figure_update_hides_the_figure_and_reports_the_error(monkeypatch, is_cached):
    page = open_page()
    [card] = page.figures
    page.size = 6
    page.size = 4
    assert is_figure_visible(card)
    monkeypatch.setattr(SessionFigure, "apply_snapshot", lambda *_: 1 / 0)
    page.size = 6 if is_cached else 5.5
    assert (card.error.code, card.error.fields) == ("unexpected_error", {"error_type": "ZeroDivisionError"})
    assert "ZeroDivisionError" in get_header_html(card)
    assert not is_figure_visible(card)

"""Prefetching of a lesson's adjacent views, and reuse of HoloViews plots between them."""

import subprocess
import sys
from concurrent.futures import CancelledError
from contextlib import nullcontext

import holoviews as hv
import numpy as np
import panel as pn
import pytest
from bokeh.document import Document
from panel.io.state import set_curdoc

from gpviz.errors import Cancelled
from gpviz_dashboard.frame import drawing
from gpviz_dashboard.frame.jobs import JobPool
from gpviz_dashboard.frame.rendering import render_snapshot
from gpviz_dashboard.frame.ui_thread import UiThread
from gpviz_dashboard.lessons import LESSONS
from gpviz_dashboard.lessons.ld import LdLesson
from gpviz_dashboard.lessons.prefetch import prefetch_views
from gpviz_dashboard.lessons.training import TrainingLesson


def test_adjacent_views_differ_by_one_step_of_one_control():
    lesson = TrainingLesson(size=10, step=10, seed=3)
    assert [compute_result.keywords for compute_result, _ in lesson.iter_adjacent_views()] == [
        {"size": 20, "step": 10, "seed": 3},
        {"size": 10, "step": 9, "seed": 3},
        {"size": 20, "seed": 3},
    ]


def test_closing_session_cancels_prefetch(monkeypatch):
    monkeypatch.setattr(UiThread, "is_served", True)
    monkeypatch.setattr(JobPool, "is_busy", True)  # simulates a long job of another session
    lesson = LdLesson(population_size=15, generations=0)
    lesson.open()
    lesson.store.close()
    with pytest.raises((Cancelled, CancelledError)):
        lesson._prefetch_job.future.result(timeout=30)


def test_process_exit_cancels_running_jobs():
    script = """
from threading import Event
from gpviz.runtime.progress import check_cancelled, get_current_monitor
from gpviz_dashboard.frame.jobs import BATCH_POOL

job_started = Event()

def wait_until_cancelled():
    job_started.set()
    get_current_monitor().cancel_event.wait()
    check_cancelled()

BATCH_POOL.submit(wait_until_cancelled), BATCH_POOL.submit(wait_until_cancelled)
job_started.wait()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


def test_plot_reuse_does_not_use_session_document(monkeypatch):
    curve, used_documents = hv.Curve([0, 1]).opts(xlim=(0, 1), ylim=(0, 1)), []
    monkeypatch.setattr(hv.plotting.plot, "unlocked", lambda: nullcontext(used_documents.append(pn.state.curdoc)))
    with set_curdoc(session_document := Document()):
        render_snapshot(curve, reuse=True)
        render_snapshot(curve.clone([1, 0]), reuse=True)
    assert used_documents and session_document not in used_documents


def test_prefetched_view_is_not_rendered_again(monkeypatch):
    lesson = LdLesson(population_size=15, generations=0)
    prefetch_views(list(lesson.iter_adjacent_views()))
    monkeypatch.setattr(drawing, "render_snapshot", lambda *_, **__: pytest.fail("the figure was rendered again"))
    lesson.generations = 2
    lesson.open()
    lesson.wait()
    assert lesson.result.generations == 2
    assert all(card.__panel__()[1].visible for card in lesson.figures)


@pytest.mark.parametrize("name", LESSONS.names)
def test_reused_plot_equals_new_plot(name):
    lesson = LESSONS[name].load()()
    for section in lesson.param.section.objects:
        lesson.section = section
        for compute_result, figures in list(lesson.iter_adjacent_views())[:2]:
            result = compute_result()
            for figure in figures:
                actual, expected = (
                    render_snapshot(figure.plot(result), reuse=True),
                    render_snapshot(figure.plot(result)),
                )
                assert actual.classes == expected.classes
                np.testing.assert_equal(actual.values, expected.values)

"""The base class of the lessons: a page with unthrottled sliders, an exercise, and a takeaway below the figures."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from html import escape
from typing import Any

import panel as pn
import panel_material_ui as pmui
import param

from gpviz.core.result import Result
from gpviz.plots.registry import get_figures
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.controls import control
from gpviz_dashboard.frame.jobs import PREFETCH_POOL, Job
from gpviz_dashboard.frame.page import Page, Section
from gpviz_dashboard.frame.task import Task
from gpviz_dashboard.lessons.experiments import SubprocessTask
from gpviz_dashboard.lessons.prefetch import View, iter_adjacent_values, prefetch_views


def create_discrete_parameter(label: str, values: Sequence[float], default: float) -> param.Selector:
    """Create a parameter that is restricted to `values`, so that most of a class's requests hit the cache."""
    return param.Selector(objects={f"{value:g}": value for value in values}, default=default, label=label)


def create_slider(parameter: param.Parameter) -> Any:
    """Create a slider that updates `parameter` while it is being dragged."""
    widget_type = pmui.DiscreteSlider if isinstance(parameter, param.Selector) else pmui.IntSlider
    return control(parameter, widget_type, throttled=False, size="medium")


class Lesson(Page):
    """A page whose experiments simulate their own data from `seed`. Its store holds no dataset."""

    seed = param.Integer(default=0, bounds=(0, 9999), label="Seed")

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        self._parameter_names_by_task: dict[Task, tuple[str, ...]] = {}
        self._prefetch_job: Job | None = None
        super().__init__(*arguments, **settings)
        self.store.add_disposable(self)

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {"Lesson": self.build_section}

    def build_section(self) -> Section:
        """Build the lesson's only section. A lesson with several sections overrides `sections` instead."""
        raise NotImplementedError

    def create_experiment_task(self, experiment: Callable[..., Result], *parameter_names: str) -> Task:
        """Create a task that calls `experiment` with `seed` and the values of `parameter_names`."""
        task_type = SubprocessTask if self.store.ui.is_served else Task
        task = task_type(self.store, experiment, partial(self._get_experiment_settings, parameter_names))
        self._parameter_names_by_task[task] = parameter_names
        return task

    def _get_experiment_settings(self, parameter_names: Sequence[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*parameter_names, "seed")}

    def iter_adjacent_views(self) -> Iterator[View]:
        """Yield the views that the open section would show after one step of one control."""
        for task in self._get_section().tasks:
            parameter_names = self._parameter_names_by_task.get(task, ())
            figures = [card.figure for card in self.figures if card.task is task]
            for name in parameter_names:
                for value in iter_adjacent_values(self.param[name], getattr(self, name)):
                    settings = self._get_experiment_settings(parameter_names) | {name: value}
                    yield partial(task.function, **settings), figures

    def _sync_sections(self, view: pn.Column) -> None:
        super()._sync_sections(view)
        self.dispose()
        if self._is_open and self.store.ui.is_served and not PREFETCH_POOL.is_full:
            self._prefetch_job = PREFETCH_POOL.submit(partial(prefetch_views, list(self.iter_adjacent_views())))

    def dispose(self) -> None:
        """Cancel the prefetch job."""
        if self._prefetch_job is not None:
            self._prefetch_job.cancel()

    def increment_seed(self) -> None:
        """Increment `seed` and clear the selection, because the new population reuses the same line IDs."""
        self.store.select_lines([])
        self.seed = (self.seed + 1) % (self.param.seed.bounds[1] + 1)

    def assemble_section(self, controls: Sequence[Any], cards: Sequence[FigureCard], exercise: str) -> Section:
        """Combine `controls`, `cards` and the `exercise` text with a seed button and the last card's takeaway."""
        seed_button = pmui.Button(
            label="New population", variant="outlined", sizing_mode="stretch_width", margin=(8, 0)
        )
        seed_button.on_click(lambda _: self.increment_seed())
        exercise_pane = text.create_html_pane(f"<h3>Try this</h3><p>{escape(exercise)}</p>")
        return Section([*controls, seed_button, exercise_pane], [*cards, _create_takeaway_pane(cards[-1].task)])

    def build_experiment_section(
        self,
        experiment: Callable[..., Result],
        result_type: type[Result],
        parameter_names: Sequence[str],
        exercise: str,
    ) -> Section:
        """Build a section with a slider for each of `parameter_names` and a card for each figure of `result_type`."""
        task = self.create_experiment_task(experiment, *parameter_names)
        cards = [FigureCard(task, result_type, name) for name in get_figures(result_type)]
        return self.assemble_section([create_slider(self.param[name]) for name in parameter_names], cards, exercise)


def _create_takeaway_pane(task: Task) -> pn.pane.HTML:
    """Create a pane that shows the summary of the latest result of `task`."""
    pane = text.create_html_pane(styles={"flex": "1 1 100%", "min-width": "0"})

    def update_pane(*_: Any) -> None:
        pane.visible = task.state == "running" or task.latest_result is not None
        summary = "…" if task.latest_result is None else escape(task.latest_result.summary())
        style = "font-size:17px;margin:0;min-height:2.8em"
        pane.object = f'<div class="notice" data-takeaway role="status" style="{style}">{summary}</div>'

    task.param.watch(update_pane, ["latest_result", "state"])
    update_pane()
    return pane

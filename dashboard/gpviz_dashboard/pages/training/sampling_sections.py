"""The sections of the Training sets page that need no phenotypes: selecting a set, and comparing coverage."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import param

import gpviz
from gpviz.core.dataset import Dataset
from gpviz.sampling.design import Design
from gpviz.sampling.distances import TrainingDistances
from gpviz.sampling.registry import SAMPLERS
from gpviz.sampling.reliability import ReliabilityCurve
from gpviz.sampling.sizes import resolve_sizes
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.controls import control, create_control_row, set_options
from gpviz_dashboard.frame.page import Page, Section
from gpviz_dashboard.frame.task import Task
from gpviz_dashboard.pages.menus import GroupNameWatcher
from gpviz_dashboard.pages.training.line_set_control import PHENOTYPED, UNPHENOTYPED, LineSetControl

LARGE_LINE_COUNT = 1000  # above this, the study of methods opens with fewer realizations
_SIZE_OPTIONS = (10, 20, 30, 50, 70, 75, 100, 125, 150, 200, 250, 300, 400, 500, 750, 1000, 1500, 2000, 3000, 5000)


def set_size_options(selector: param.ListSelector, min_size: int, max_size: int, default_count: int) -> None:
    """Offer training-set sizes up to `max_size`, with the library's first `default_count` sizes as the default."""
    default_sizes = resolve_sizes(None, min_size, max_size)[:default_count]
    set_options(
        selector, sorted({*default_sizes, *(size for size in _SIZE_OPTIONS if size <= max_size)}), default_sizes
    )


class SamplingSections(Page):
    """The Choose and Coverage sections, which `TrainingPage` extends."""

    question = "Which lines should I phenotype?"

    size = param.Integer(50, bounds=(1, 100_000), label="Set size")
    method = param.Selector(default="best", objects=SAMPLERS.names_by_label, label="Method")
    targets = param.Selector(label="Lines to predict")
    include = param.Selector(label="Lines to include")
    exclude = param.Selector(label="Lines to exclude")
    targets_ids = param.String(label="IDs to predict")
    include_ids = param.String(label="IDs to include")
    exclude_ids = param.String(label="IDs to exclude")
    h2 = param.Number(0.5, bounds=(0.05, 0.95), step=0.05, label="Heritability for the curve")
    seed = param.Integer(0, bounds=(0, 2**31), label="Seed")

    coverage_methods = param.ListSelector([], label="Methods")
    coverage_sizes = param.ListSelector([], label="Sizes")
    coverage_size = param.Selector(label="Size to show")
    draws = param.Integer(None, bounds=(1, 1000), allow_None=True, label="Realizations")

    def adapt_to_data(self, data: Dataset) -> None:
        self._group_watcher.refresh()
        if self.size > 0.8 * data.n_lines:
            self.size = max(1, data.n_lines // 3)
        set_size_options(self.param.coverage_sizes, 1, data.n_lines - 1, 4)
        set_options(self.param.coverage_methods, SAMPLERS.names_by_label, SAMPLERS.names)
        self._update_coverage_size_options()

    @param.depends("coverage_sizes", watch=True)
    def _update_coverage_size_options(self) -> None:
        set_options(self.param.coverage_size, sorted(self.coverage_sizes))

    @cached_property
    def _line_set_controls(self) -> dict[str, LineSetControl]:
        return {
            "targets": LineSetControl(self, "targets", "The whole panel", {"Unphenotyped lines": UNPHENOTYPED}),
            "include": LineSetControl(self, "include", "None", {"Phenotyped lines": PHENOTYPED}),
            "exclude": LineSetControl(self, "exclude", "None", {"Unphenotyped lines": UNPHENOTYPED}),
        }

    @cached_property
    def _group_watcher(self) -> GroupNameWatcher:
        return GroupNameWatcher(self.store, self._update_group_options)

    def _update_group_options(self, group_names: Sequence[str]) -> None:
        for line_set in self._line_set_controls.values():
            line_set.update_options(group_names)

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {"Choose": self._build_choose_section, "Coverage": self._build_coverage_section}

    @property
    def parameters_by_option(self) -> Mapping[str, str]:
        section_parameters = {
            "Choose": {"sizes": "size"},
            "Coverage": {"methods": "coverage_methods", "sizes": "coverage_sizes", "realizations": "draws"},
        }
        return section_parameters.get(self.section, {})

    def _get_sampling_settings(self) -> dict[str, Any]:
        """Return the keyword arguments that every training-set function takes."""
        line_sets = {name: line_set.lines for name, line_set in self._line_set_controls.items()}
        return {**line_sets, "n_groups": self.store.n_groups, "seed": self.seed}

    def _create_line_set_widgets(self) -> list[Any]:
        return [widget for line_set in self._line_set_controls.values() for widget in line_set.create_widgets()]

    def _create_distances_task(self, get_settings: Callable[[], dict[str, Any]]) -> Task:
        """Create a `gpviz.training_distances` task. `get_settings` returns its `methods` and `sizes`."""
        return self.task(
            gpviz.training_distances,
            lambda: {**get_settings(), "realizations": self.draws, **self._get_sampling_settings()},
        )

    def _build_choose_section(self) -> Section:
        design_task = self.task(
            gpviz.design, lambda: {"size": self.size, "method": self.method, **self._get_sampling_settings()}
        )
        self._group_watcher.watch_task(design_task)
        curve_task = self.task(
            gpviz.reliability_curve,
            lambda: {"h2": round(self.h2, 6), "max_size": max(300, 2 * self.size), **self._get_sampling_settings()},
        )
        distances_task = self._create_distances_task(lambda: {"methods": SAMPLERS.names, "sizes": [self.size]})
        controls = [
            create_control_row(self.param.size, self.param.seed),
            control(self.param.method),
            *self._create_line_set_widgets(),
            control(self.param.h2),
            text.create_hint(
                "No phenotypes are needed. To optimize the set for part of the panel, draw around those lines on the "
                "PCA and set Lines to predict to Selected on a plot."
            ),
        ]
        cards = [
            FigureCard(design_task, Design, "chosen-lines"),
            FigureCard(design_task, Design, "training-set"),
            FigureCard(distances_task, TrainingDistances, "distances"),
            FigureCard(curve_task, ReliabilityCurve, "reliability", lambda: {"size": self.size}),
        ]
        return Section(controls, cards)

    def _build_coverage_section(self) -> Section:
        def get_figure_options() -> dict[str, Any]:
            return {"size": self.coverage_size}

        task = self._create_distances_task(
            lambda: {"methods": list(self.coverage_methods), "sizes": sorted(self.coverage_sizes)}
        )
        self._group_watcher.watch_task(task)
        controls = [
            *self.create_controls("coverage_methods", "coverage_sizes", "coverage_size"),
            create_control_row(self.param.draws, self.param.seed),
            text.create_hint("Leave Realizations blank to stop at a Monte Carlo standard error of 0.5%."),
            *self._create_line_set_widgets(),
        ]
        cards = [
            FigureCard(task, TrainingDistances, "distances-by-size"),
            FigureCard(task, TrainingDistances, "distances", get_figure_options),
            FigureCard(task, TrainingDistances, "group-shares", get_figure_options, wide=True),
        ]
        return Section(controls, cards)

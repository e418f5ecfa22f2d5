"""Lesson 4: training-set selection."""

from collections.abc import Sequence
from typing import Any

import param

from gpviz.lessons.training import TrainingSetComparison, UniformCoverage, compare_training_sets, trace_uniform_sampling
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.page import Section
from gpviz_dashboard.lessons.lesson import Lesson, create_discrete_parameter, create_slider

_COMPARISON_PARAMETERS = ("size",)


class TrainingLesson(Lesson):
    question = "You can afford only a few plots. Which lines do you phenotype?"

    size = create_discrete_parameter("Lines to phenotype", (10, 20, 30, 45, 60, 90), 30)
    step = param.Integer(default=4, bounds=(1, 30), label="Uniform (U) step")

    @param.depends("size", watch=True)
    def _update_step_bounds(self) -> None:
        self.step = min(self.step, self.size)
        self.param.step.bounds = (1, self.size)

    def _get_experiment_settings(self, parameter_names: Sequence[str]) -> dict[str, Any]:
        """Pass the selected lines, if there are any, to the comparison instead of `size`."""
        if parameter_names == _COMPARISON_PARAMETERS and self.selected:
            return {"lines": self.selected, "seed": self.seed}
        return super()._get_experiment_settings(parameter_names)

    def build_section(self) -> Section:
        coverage_task = self.create_experiment_task(trace_uniform_sampling, "size", "step")
        comparison_task = self.create_experiment_task(compare_training_sets, *_COMPARISON_PARAMETERS)
        return self.assemble_section(
            [create_slider(self.param.size), create_slider(self.param.step)],
            [FigureCard(coverage_task, UniformCoverage), FigureCard(comparison_task, TrainingSetComparison)],
            "Step through Uniform (U) sampling until few lines are grey. "
            "Then lasso one cluster, and compare that with a few lines from each cluster.",
        )

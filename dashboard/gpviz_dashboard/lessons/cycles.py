"""Lesson 7: several cycles of selection."""

import param

from gpviz.lessons.cycles import SelectionCycles, simulate_selection_cycles
from gpviz_dashboard.frame.page import Section
from gpviz_dashboard.lessons.lesson import Lesson, create_discrete_parameter


class CyclesLesson(Lesson):
    question = "Does planning the matings beat crossing the best lines?"

    n_crosses = create_discrete_parameter("Crosses in each cycle", (2, 5, 10, 20), 10)
    h2 = create_discrete_parameter("Heritability", (0.25, 0.5, 0.75), 0.5)
    pace = param.Selector(objects={"as truncation": "matched", "even": "even"}, label="The plan's loss of diversity")

    def build_section(self) -> Section:
        return self.build_experiment_section(
            simulate_selection_cycles,
            SelectionCycles,
            ["n_crosses", "h2", "pace"],
            "Make only five crosses in each cycle. When does the gain stop, and why? "
            "Then let the plan lose diversity evenly. Is it ahead in every new population?",
        )

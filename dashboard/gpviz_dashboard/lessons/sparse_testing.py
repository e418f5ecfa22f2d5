"""Lesson 6: sparse testing."""

from gpviz.lessons.sparse_testing import SparseTesting, compare_trial_designs
from gpviz_dashboard.frame.page import Section
from gpviz_dashboard.lessons.lesson import Lesson, create_discrete_parameter


class SparseTestingLesson(Lesson):
    question = "Must every line be grown in every environment?"

    correlation = create_discrete_parameter("Genetic correlation of environments", (0, 0.3, 0.6, 0.9), 0.6)
    plots = create_discrete_parameter("Plots in each environment", (15, 30, 45, 60), 30)
    h2 = create_discrete_parameter("Heritability of a plot", (0.25, 0.5, 0.75), 0.5)

    def build_section(self) -> Section:
        return self.build_experiment_section(
            compare_trial_designs,
            SparseTesting,
            ("correlation", "plots", "h2"),
            "Lower the correlation to 0. Why does the advantage of sparse testing disappear? "
            "Then find how many plots the complete design needs to match 30 sparse ones.",
        )

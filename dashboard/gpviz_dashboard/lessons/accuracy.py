"""Lesson 2: the factors that determine accuracy."""

from gpviz.lessons.accuracy import TRAINING_SIZES, AccuracyFactors, simulate_accuracy_factors
from gpviz_dashboard.frame.page import Section
from gpviz_dashboard.lessons.lesson import Lesson, create_discrete_parameter


class AccuracyLesson(Lesson):
    question = "What determines the accuracy of genomic prediction?"

    h2 = create_discrete_parameter("Heritability", (0.1, 0.25, 0.5, 0.75, 1.0), 0.5)
    size = create_discrete_parameter("Training lines", TRAINING_SIZES, 150)
    n_qtl = create_discrete_parameter("Number of QTL", (1, 3, 10, 30, 100, 300), 100)

    def build_section(self) -> Section:
        return self.build_experiment_section(
            simulate_accuracy_factors,
            AccuracyFactors,
            ("h2", "size", "n_qtl"),
            "Halve the heritability. How many lines restore the accuracy? Then set 3 QTL. Which model benefits?",
        )

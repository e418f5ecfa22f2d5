"""Lesson 1: the origin of linkage disequilibrium."""

from gpviz.lessons.ld import LdOrigin, simulate_ld_origin
from gpviz_dashboard.frame.page import Section
from gpviz_dashboard.lessons.lesson import Lesson, create_discrete_parameter


class LdLesson(Lesson):
    question = "Where does linkage disequilibrium (LD) come from?"

    population_size = create_discrete_parameter("Population size", (15, 25, 50, 100, 200, 400), 50)
    generations = create_discrete_parameter("Generations", (0, 2, 5, 10, 20, 30), 20)

    def build_section(self) -> Section:
        return self.build_experiment_section(
            simulate_ld_origin,
            LdOrigin,
            ("population_size", "generations"),
            "Start at generation 0 and step forward. Which end of the curve keeps rising? "
            "Then reduce the population size. Would it need more markers, or fewer?",
        )

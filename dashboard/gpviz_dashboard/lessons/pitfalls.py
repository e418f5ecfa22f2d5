"""Lesson 5: three pitfalls of validation."""

from collections.abc import Callable
from functools import partial

from gpviz.lessons import pitfalls
from gpviz_dashboard.frame.page import Section
from gpviz_dashboard.lessons.lesson import Lesson, create_discrete_parameter


class PitfallsLesson(Lesson):
    question = "Is that predictive ability real?"

    h2 = create_discrete_parameter("Heritability", (0.01, 0.1, 0.25, 0.5, 0.75), 0.1)
    kept = create_discrete_parameter("Markers selected", (10, 50, 200, 1000, 3000), 50)
    gap = create_discrete_parameter("Group difference (SD)", (0, 0.5, 1, 2, 3, 4), 3)
    size = create_discrete_parameter("Training lines", (60, 90, 120, 150), 120)
    sisters = create_discrete_parameter("Near-duplicate lines", (0, 40, 80, 120), 120)

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {
            "Choosing markers first": partial(
                self.build_experiment_section,
                pitfalls.simulate_marker_leakage,
                pitfalls.MarkerPitfall,
                ("h2", "kept"),
                "Lower the heritability until the trait is noise. Then select all 3,000 markers. Why do both agree?",
            ),
            "Structure as accuracy": partial(
                self.build_experiment_section,
                pitfalls.simulate_structure_confounding,
                pitfalls.StructurePitfall,
                ("gap", "h2"),
                "Set the group difference to 0. Which figure changes? Which one shows what a breeder can gain?",
            ),
            "Scoring on leftovers": partial(
                self.build_experiment_section,
                pitfalls.simulate_test_set_bias,
                pitfalls.ScoringPitfall,
                ("sisters", "size"),
                "Remove the near-duplicates. How much advantage does Uniform (U) keep? Which lines had it left out?",
            ),
        }

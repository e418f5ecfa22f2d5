"""Lesson 3: accounting for LD."""

import panel_material_ui as pmui
import param

from gpviz.lessons.weighting import LdWeighting, compare_ld_weighting
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.controls import control
from gpviz_dashboard.frame.page import Section
from gpviz_dashboard.lessons.lesson import Lesson, create_discrete_parameter, create_slider


class WeightingLesson(Lesson):
    question = "When does accounting for LD improve prediction?"

    qtl_tagging = param.Selector(objects={"Weak": "weak", "Any": "any", "Strong": "strong"})
    h2 = create_discrete_parameter("Heritability", (0.25, 0.5, 0.75, 1.0), 0.75)
    n_qtl = create_discrete_parameter("Number of QTL", (10, 30, 100), 30)

    def build_section(self) -> Section:
        task = self.create_experiment_task(compare_ld_weighting, "qtl_tagging", "h2", "n_qtl")
        return self.assemble_section(
            [
                text.create_hint("Tagging of the QTL"),
                control(self.param.qtl_tagging, pmui.RadioButtonGroup, label="", margin=(0, 0, 8, 0)),
                create_slider(self.param.h2),
                create_slider(self.param.n_qtl),
            ],
            [FigureCard(task, LdWeighting, name) for name in ("lesson-qtl-tagging", "lesson-transforms")],
            "Move the QTL to strongly tagged regions. Which bar changes more? "
            "With real data, how would you find out which case applies?",
        )

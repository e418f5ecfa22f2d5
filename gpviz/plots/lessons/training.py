"""Figures of the lesson on training-set selection."""

import holoviews as hv
import pandas as pd

from gpviz.lessons.training import (
    COVERED,
    METHOD_LABELS,
    SELECTED,
    STATES,
    TEST_LINE,
    UNCOVERED,
    USER_SET,
    TrainingSetComparison,
    UniformCoverage,
)
from gpviz.plots.lessons.common import SCORES_METHOD, apply_lesson_style, define_lesson_figure, draw_scores
from gpviz.plots.style import HIGHLIGHT_COLOR, NEUTRAL_COLOR, PALETTE

# The line break keeps five labels from overlapping in a half-width figure.
METHOD_TICK_LABELS = {abbreviation: label.replace(" (", "\n(") for abbreviation, label in METHOD_LABELS.items()}
_STATE_COLORS = {SELECTED: HIGHLIGHT_COLOR, COVERED: PALETTE[5], UNCOVERED: NEUTRAL_COLOR, TEST_LINE: PALETTE[7]}


@define_lesson_figure(
    UniformCoverage,
    "lesson-coverage",
    title="Uniform (U) sampling, step by step",
    method="""
    Uniform (U) sampling visits the candidates in random order, and selects each one that is at least a fixed radius
    from all lines selected so far. The radius is set to give the requested training-set size. Distances use all
    markers, so lines that appear close on the two principal components (PCs) may not be. Test lines cannot be selected.
    """,
)
def draw_coverage(result: UniformCoverage) -> hv.Points:
    states = pd.Categorical(result.table["state"], STATES)
    table = result.table.iloc[states.argsort(kind="stable")[::-1]]  # selected lines are drawn last, on top
    points = hv.Points(table, ["PC1", "PC2"], ["line", "state"]).opts(
        color="state",
        cmap=_STATE_COLORS,
        size=hv.dim("state").categorize({SELECTED: 17}, default=7),
        marker=hv.dim("state").categorize({TEST_LINE: "square", SELECTED: "diamond"}, default="circle"),
        nonselection_alpha=0.25,
        tools=["lasso_select", "box_select"],
        active_tools=["lasso_select"],
        hover_tooltips=[("Line", "@line"), ("State", "@state")],
    )
    return apply_lesson_style(points, legend_position="top")


def _describe_method_scores(result: TrainingSetComparison) -> str:
    source_text = "your set and each method" if USER_SET in result.entrants else "each method"
    return f"GBLUP was trained on {result.size} lines from {source_text}, and tested on the same 60 lines."


@define_lesson_figure(
    TrainingSetComparison,
    "lesson-contest",
    title="Accuracy by training-set method",
    method=f"{SCORES_METHOD}\nRandom (R) selects lines at random, and Uniform (U) spreads them over the genetic space. "
    "CDmean (CD) and Optimized (Best) use the test lines' genotypes, which you can also see, to select lines that "
    "predict them well. The scores of R, U and CD are means over four training sets each.",
    sentence=_describe_method_scores,
)
def draw_method_scores(result: TrainingSetComparison) -> hv.Overlay:
    return draw_scores(result, "Training-set method", METHOD_TICK_LABELS)

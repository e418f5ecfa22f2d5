"""Figures of the lesson on sparse testing."""

import holoviews as hv
import pandas as pd

from gpviz.lessons.sparse_testing import COMPLETE, ENVIRONMENT_COUNT, LINE_COUNT, OPTIMIZED, SPARSE, SparseTesting
from gpviz.plots.environments.allocation import draw_plot_grid
from gpviz.plots.lessons.common import SCORES_METHOD, apply_lesson_style, define_lesson_figure, draw_scores
from gpviz.plots.style import assign_colors


def _describe_designs(result: SparseTesting) -> str:
    line_counts = result.plots.groupby("design")["line"].nunique()
    return (
        f"Of the {LINE_COUNT} lines, the complete design tests {line_counts[COMPLETE]}, the sparse one "
        f"{line_counts[SPARSE]} and the optimized one {line_counts[OPTIMIZED]}."
    )


@define_lesson_figure(
    SparseTesting,
    "lesson-trial-designs",
    title="Three ways to use the same plots",
    method="""
    Each mark is one plot. The complete design grows the same random lines in every environment. The sparse design
    spreads the plots evenly and at random over all lines. The optimized design maximizes the expected reliability from
    the kinship and the genetic correlation.
    """,
    table=lambda result: result.plots,
    sentence=_describe_designs,
)
def draw_trial_designs(result: SparseTesting) -> hv.Rectangles:
    plots, row_count = result.plots, ENVIRONMENT_COUNT + 1
    y = pd.Index(result.entrants).get_indexer(plots["design"]) * row_count + plots["environment_index"]
    grid = draw_plot_grid(
        plots.assign(x=plots["line_index"] + 1, y=y, role=plots["environment"]),
        cmap=assign_colors(sorted(plots["environment"].unique())),
    )
    ticks = [(index * row_count + (ENVIRONMENT_COUNT - 1) / 2, name) for index, name in enumerate(result.entrants)]
    return apply_lesson_style(grid, xlabel="Line", yticks=ticks, show_legend=True, legend_position="top")


@define_lesson_figure(
    SparseTesting,
    "lesson-trial-scores",
    title="Predictions in each environment",
    method=f"{SCORES_METHOD}\nAccuracy is over all lines, and predictive ability over the lines that were not grown in "
    "an environment. Both are averaged over the environments. The model is GBLUP with the true variances.",
    sentence=lambda result: (
        f"The true accuracy is {result.compute_mean(COMPLETE):.2f} for the complete design, "
        f"{result.compute_mean(SPARSE):.2f} for the sparse one and {result.compute_mean(OPTIMIZED):.2f} when optimized."
    ),
)
def draw_trial_scores(result: SparseTesting) -> hv.Overlay:
    return draw_scores(result, "Design")

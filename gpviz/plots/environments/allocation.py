"""Figures of an allocation of lines to environments."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.environments.allocation import Allocation
from gpviz.plots.components import build_label_ticks, compute_figure_height, format_flag_columns
from gpviz.plots.figure import define_figure
from gpviz.plots.style import ACCENT_COLOR, HIGHLIGHT_COLOR, NEUTRAL_COLOR

_METHOD = """
The genetic values of lines in environments covary by the product of the lines' kinship and the environments' genetic
covariance. From this, the reliability of every prediction is known before the trial is sown. Plots are added one at a
time where they increase the mean reliability of all lines most, and are then exchanged while that helps. The balanced
random allocation has the same budgets, checks and seed limits, and replicates the lines as equally as it can.
"""


def draw_plot_grid(plots: pd.DataFrame, **options: Any) -> hv.Rectangles:
    """Draw each of `plots` as a cell at the integers `x` and `y`, with its `line`, `environment` and colour `role`."""
    cells = plots.assign(x0=plots["x"] - 0.5, y0=plots["y"] - 0.42, x1=plots["x"] + 0.5, y1=plots["y"] + 0.42)
    return hv.Rectangles(cells, ["x0", "y0", "x1", "y1"], ["line", "environment", "role"]).opts(
        color="role",
        line_alpha=0,
        hover_tooltips=[("Line", "@line"), ("Environment", "@environment")],
        invert_yaxis=True,
        show_grid=False,
        ylabel="",
        **options,
    )


@define_figure(
    Allocation,
    "allocation",
    title="Lines by environment",
    method=_METHOD,
    sentence=lambda result: result.describe_design(),
)
def draw_allocation(result: Allocation) -> hv.Rectangles:
    plots, names = result.table, result.covariance.index
    line_indices, y = pd.Index(result.lines["line"]).get_indexer(plots["line"]), names.get_indexer(plots["environment"])
    is_absent = np.ones((len(names), len(result.lines)), dtype=bool)
    is_absent[y, line_indices] = False
    positions = np.argsort(np.lexsort([*is_absent[::-1], is_absent.sum(axis=0)]))
    return draw_plot_grid(
        plots.assign(x=positions[line_indices] + 1, y=y, role=np.where(plots["check"], "Check", "Test line")),
        cmap={"Test line": ACCENT_COLOR, "Check": HIGHLIGHT_COLOR},
        show_legend=True,
        xlabel="Lines, ordered by their plots",
        xlim=(0, len(result.lines) + 1),
        yticks=build_label_ticks(list(names)),
        height=compute_figure_height(len(names)),
    )


@define_figure(
    Allocation,
    "allocation-reliability",
    title="Expected reliability",
    method=_METHOD,
    table=lambda result: result.reliabilities,
    sentence=lambda result: result.describe_reliability(),
)
def draw_allocation_reliability(result: Allocation) -> hv.Points:
    table = result.reliabilities.rename(columns={"optimized": "Optimized", "random": "Balanced random"})
    rows = table.assign(y=np.arange(len(table))).melt(
        ["target", "y"], ["Balanced random", "Optimized"], "design", "reliability"
    )
    return hv.Points(rows, ["reliability", "y"], ["target", "design"]).opts(
        color="design",
        cmap={"Optimized": ACCENT_COLOR, "Balanced random": NEUTRAL_COLOR},
        size=9,
        padding=0.1,
        hover_tooltips=[("Target", "@target"), ("Design", "@design"), ("Reliability", "@reliability{0.000}")],
        xlabel="Mean expected reliability of all lines",
        ylabel="",
        yticks=build_label_ticks(list(table["target"])),
        ylim=(-0.7, len(table) - 0.3),
        invert_yaxis=True,
        height=compute_figure_height(len(table)),
    )


@define_figure(
    Allocation,
    "allocation-table",
    title="Plots",
    method=_METHOD,
    sentence=lambda result: f"A line has at most {result.lines['plots'].max():,} of the {len(result.table):,} plots.",
)
def tabulate_allocation(result: Allocation) -> pd.DataFrame:
    return format_flag_columns(result.table)

"""The layout and the score plot that the lessons' figures share."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.lessons.scoring import MEASURE_LABELS, N_TRAITS, ScoreComparison
from gpviz.plots.figure import define_figure
from gpviz.plots.style import FIGURE_HEIGHT, assign_colors, get_plot_options

MEASURE_COLORS = assign_colors(MEASURE_LABELS.values())
SCORES_METHOD = f"""
Each dot is one of {N_TRAITS} simulated traits, and each bar is their mean. **True accuracy** is the correlation
between the predictions and the true breeding values, which are known only in a simulation. **Predictive ability** is
the correlation between the predictions and the phenotypes, which is what a real trial can measure.
"""

_BAR_WIDTH = 0.36

define_lesson_figure = partial(define_figure, is_reusable=True)


def _apply_legend_style(plot: Any, _element: Any) -> None:
    for legend in plot.state.legend:
        legend.update(label_text_font_size="11pt", location="center", margin=0, padding=6, spacing=8)
        legend.stylesheets = [".bk-label { font-size: 11pt !important; }"]


def apply_lesson_style(element: Any, **options: Any) -> Any:
    """Give `element` the lessons' common height, a large legend, a toolbar on the right, and `options`."""
    hooks = [*get_plot_options(element).get("hooks", []), _apply_legend_style]
    return element.opts(**{"toolbar": "right", "height": FIGURE_HEIGHT, "hooks": hooks, **options})


def draw_scores(result: ScoreComparison, xlabel: str, tick_labels: Mapping[str, str] | None = None) -> hv.Overlay:
    """Draw the true accuracy and predictive ability of each entrant. `tick_labels` overrides the entrants' names."""
    entrants = result.entrants
    bar_rows, point_tables = [], []
    for entrant_index, entrant in enumerate(entrants):
        rows = result.table[result.table["entrant"] == entrant]
        for measure_index, (measure, label) in enumerate(MEASURE_LABELS.items()):
            x0, mean = entrant_index + (measure_index - 1) * _BAR_WIDTH, result.compute_mean(entrant, measure)
            bar_rows.append((x0 + 0.01, 0, x0 + _BAR_WIDTH - 0.01, mean, label, f"{mean:.2f}"))
            x = x0 + _BAR_WIDTH * np.linspace(0.2, 0.8, len(rows))
            point_tables.append(pd.DataFrame({"x": x, "y": rows[measure], "measure": label, "trait": rows["trait"]}))
    color_options = {"color": "measure", "cmap": MEASURE_COLORS}
    bars = pd.DataFrame(bar_rows, columns=["x", "y", "x1", "y1", "measure", "mean"])
    label_y = np.resize([1.15, 1.06] if len(entrants) > 3 else [1.08], len(bars))  # two rows prevent overlap
    layers = [
        hv.Rectangles(bars, ["x", "y", "x1", "y1"], "measure").opts(
            **color_options, alpha=0.45, line_width=0, show_legend=True
        ),
        hv.Points(pd.concat(point_tables), ["x", "y"], ["measure", "trait"]).opts(
            **color_options, size=5, show_legend=False, hover_tooltips=[("Trait", "@trait"), ("r", "@y{0.00}")]
        ),
        hv.Labels(bars.assign(x=bars["x"] + _BAR_WIDTH / 2, y=label_y), ["x", "y"], ["mean", "measure"]).opts(
            text_color="measure", cmap=MEASURE_COLORS, text_font_size="11pt", text_font_style="bold", show_legend=False
        ),
    ]
    return apply_lesson_style(
        hv.Overlay(layers),
        xticks=[(index, (tick_labels or {}).get(entrant, entrant)) for index, entrant in enumerate(entrants)],
        xlim=(-0.55, len(entrants) - 0.45),
        ylim=(min(-0.1, result.table[list(MEASURE_LABELS)].min(axis=None) - 0.02), 1.2),
        xlabel=xlabel,
        ylabel="Correlation",
        legend_position="top",
    )

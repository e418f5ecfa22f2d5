"""Ticks, colour scales, tables and matrices that several figures share."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.palettes import interp_palette

from gpviz.errors import Unavailable
from gpviz.plots.style import FIGURE_HEIGHT

BLUE_ANCHORS = ("#F1F6FB", "#C6DCEE", "#8DBBDE", "#4F98CE", "#2470AE", "#12467A")
DIVERGING_ANCHORS = ("#B24C00", "#EBA56B", "#F4F4F2", "#8DBBDE", "#1B5E9B")
COLORBAR_OPTIONS = {"width": 10, "background_fill_alpha": 0, "title_text_font_style": "normal"}
_COLOR_SCALE_STEPS = 101
_MAX_ANNOTATED_MATRIX_SIZE = 10
_MAX_TICK_LABELS = 40


def create_single_group_error() -> Unavailable:
    """Return the error for a figure that needs at least two groups."""
    return Unavailable(
        "single_group", t"All lines are in one group. Add a group column, or infer groups on the Structure page."
    )


def build_color_scale(anchor_colors: Sequence[str]) -> list[str]:
    """Return a continuous colour scale that interpolates between `anchor_colors`."""
    return list(interp_palette(tuple(anchor_colors), _COLOR_SCALE_STEPS))


def truncate_label(label: str, max_length: int = 22) -> str:
    """Shorten `label` to `max_length` characters by replacing its middle with an ellipsis."""
    if len(label) <= max_length:
        return label
    return f"{label[: max_length // 2 + 2]}…{label[3 - max_length + max_length // 2 :]}"


def build_label_ticks(labels: Sequence[str], max_ticks: int = _MAX_TICK_LABELS) -> list[tuple[int, str]]:
    """Return a tick for each label at 0, 1, ..., or evenly spaced ones if there are more than `max_ticks`."""
    return [(index, truncate_label(label)) for index, label in enumerate(labels)][:: 1 + (len(labels) - 1) // max_ticks]


def compute_figure_height(row_count: int) -> int:
    """Return the height in pixels at which the tick labels of `row_count` rows do not overlap."""
    return max(FIGURE_HEIGHT, 120 + 14 * min(row_count, _MAX_TICK_LABELS))


def build_group_ticks(groups: pd.Series, positions: np.ndarray, min_gap_fraction: float) -> list[tuple[float, str]]:
    """Return a tick at each group's mean position, except within `min_gap_fraction` of the axis of a larger group's."""
    by_group = pd.Series(positions).groupby(groups.to_numpy()).agg(["mean", "size"])
    ticks: list[tuple[float, str]] = []
    for group, midpoint in by_group.sort_values("size", ascending=False)["mean"].items():
        if all(abs(midpoint - tick_position) >= min_gap_fraction * np.ptp(positions) for tick_position, _ in ticks):
            ticks.append((float(midpoint), truncate_label(str(group), 16)))
    return sorted(ticks)


def format_flag_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Convert boolean columns to "yes" and "", and drop the columns that are entirely False or missing."""
    flag_texts = {column: np.where(table[column], "yes", "") for column in table.select_dtypes(bool)}
    false_columns = [column for column in flag_texts if not table[column].any()]
    return table.assign(**flag_texts).drop(columns=false_columns).dropna(axis=1, how="all")


def order_texts(texts: Sequence[str] | pd.Series, values: Sequence[float] | pd.Series) -> pd.Categorical:
    """Return `texts` as a table column that sorts by `values`, so that "130 kb" precedes "1.2 Mb". NaN sorts last."""
    labels = np.array(texts, dtype=object)
    return pd.Categorical(labels, pd.unique(labels[np.argsort(np.array(values, dtype=float))]), ordered=True)


def draw_pair_matrix(pairs: pd.DataFrame, labels: Sequence[str], is_dark: pd.Series, **options: Any) -> hv.Overlay:
    """Draw the lower triangle of a symmetric matrix.

    `pairs` has the columns `first`, `second`, `value` and `text`. `is_dark` marks the cells that need white text.
    """
    x, y = (pd.Index(labels).get_indexer(pairs[column]) for column in ("first", "second"))
    y = y - 1
    cells = pairs.assign(x0=x - 0.48, y0=y - 0.48, x1=x + 0.48, y1=y + 0.48, x=x, y=y)
    cells = cells.assign(text_color=np.where(is_dark, "#FFFFFF", "#1C2530"))
    grid = hv.Rectangles(cells, ["x0", "y0", "x1", "y1"], list(pairs.columns))
    grid.opts(color="value", line_alpha=0, colorbar=True, clipping_colors={"NaN": "#8A8F9855"}, **options)
    grid.opts(colorbar_opts=COLORBAR_OPTIONS)
    annotated_cells = cells if len(labels) <= _MAX_ANNOTATED_MATRIX_SIZE else cells.head(0)
    annotations = hv.Labels(
        annotated_cells.astype({"text": object, "text_color": object}), ["x", "y"], ["text", "text_color"]
    ).opts(text_color="text_color", text_font_size="9pt")
    limits = (-0.5, len(labels) - 1.5)
    rotation = 0 if sum(map(len, labels)) < 36 else 40 if len(labels) <= 14 else 90
    return (grid * annotations).opts(
        xticks=build_label_ticks(labels[:-1], 20),
        yticks=build_label_ticks(labels[1:]),
        xrotation=rotation,
        xlim=limits,
        ylim=limits,
        xlabel="",
        ylabel="",
        invert_yaxis=True,
        show_grid=False,
        show_legend=False,
        height=compute_figure_height(len(labels)) + rotation,
    )

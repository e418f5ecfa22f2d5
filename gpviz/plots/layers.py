"""Helpers that draw all groups, or all methods, as a single HoloViews element."""

from collections.abc import Mapping
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.plots.style import can_show_legend, find_required_rows


def sample_rows(table: pd.DataFrame, *columns: str, max_rows: int = 4000) -> pd.DataFrame:
    """Return up to `max_rows` random rows in random order, followed by any other rows with extremes of `columns`.

    Unlike `thin_points`, this preserves point density.
    """
    row_indices = np.random.default_rng(0).choice(len(table), min(len(table), max_rows), replace=False)
    rows = table.iloc[pd.unique(np.r_[row_indices, find_required_rows(table, *columns)])]
    return rows.astype(dict.fromkeys(rows.select_dtypes("category"), object))


def compute_dodge_offsets(labels: pd.Series, width: float) -> np.ndarray:
    """Return an offset for each row that spreads the distinct `labels` over `width`, in order of first appearance."""
    label_codes, unique_labels = pd.factorize(labels)
    return (label_codes - (len(unique_labels) - 1) / 2) * width / max(len(unique_labels), 1)


def draw_curves(
    table: pd.DataFrame, x: str, y: str, color_map: Mapping[str, str], label_column: str = "group", **options: Any
) -> hv.Contours:
    """Draw one curve for each value of `label_column`. Pass `show_legend=True` to list the values in the legend."""
    paths = [
        {x: rows[x].to_numpy(float), y: rows[y].to_numpy(float), label_column: label}
        for label, rows in table.groupby(label_column, observed=True, sort=False)
    ]
    defaults: dict[str, Any] = {"color": label_column, "cmap": dict(color_map), "show_legend": False, "colorbar": False}
    defaults["line_width"] = 2.5 if can_show_legend(color_map) else 1
    return hv.Contours(paths, [x, y], label_column).opts(**defaults | options)

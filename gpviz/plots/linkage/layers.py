"""Colours, confidence bands and logarithmic ticks that the LD figures share."""

from collections.abc import Mapping

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.linkage.cohorts import POOLED_LABEL, GroupedResult
from gpviz.linkage.pairs import format_distance
from gpviz.plots.style import ACCENT_COLOR, assign_colors, can_show_legend


def get_group_colors(result: GroupedResult) -> dict[str, str]:
    """Return the colour of each group in `result`, as assigned over all groups of the dataset."""
    color_map = {POOLED_LABEL: ACCENT_COLOR} | assign_colors(result.all_groups)
    return {group: color_map[group] for group in result.groups}


def should_show_legend(result: GroupedResult) -> bool:
    return len(result.groups) > 1 and can_show_legend(result.groups)


def compute_central_range(values: pd.Series, tail_fraction: float = 0.005) -> tuple[float, float]:
    """Return the range of `values` without `tail_fraction` at each end, where outliers dominate a fitted curve."""
    return values.quantile(tail_fraction), values.quantile(1 - tail_fraction)


def draw_confidence_bands(curves: pd.DataFrame, x: str, y: str, color_map: Mapping[str, str]) -> hv.Polygons:
    """Draw the area between the columns `lower` and `upper` of `curves` for each group."""
    outlines = [
        {x: np.r_[rows[x], rows[x][::-1]], y: np.r_[rows["lower"], rows["upper"][::-1]], "group": group}
        for group, rows in curves.groupby("group", observed=True, sort=False)
    ]
    return hv.Polygons(outlines, [x, y], "group").opts(
        color="group",
        cmap=dict(color_map),
        line_alpha=0,
        fill_alpha=min(0.3, 1.5 / len(color_map)),
        show_legend=False,
        colorbar=False,
    )


def build_log_ticks(lower: float, upper: float) -> list[float]:
    """Return round tick values for a logarithmic axis from `lower` to `upper`."""
    decade_count = np.log10(upper / lower)
    mantissas = (1,) if decade_count > 2.8 else (1, 3) if decade_count > 1.5 else (1, 2, 5)
    exponents = range(int(np.floor(np.log10(lower))) - 1, int(np.ceil(np.log10(upper))) + 1)
    return [mantissa * 10**exponent for exponent in exponents for mantissa in mantissas]


def build_log_distance_ticks(lower: float, upper: float, unit: str) -> list[tuple[float, str]]:
    """Return the ticks of `build_log_ticks`, labelled as distances in `unit`."""
    return [(tick, format_distance(tick, unit)) for tick in build_log_ticks(lower, upper)]

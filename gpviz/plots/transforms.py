"""Figures of the effect of a marker transform, and of the marker table."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.errors import Unavailable
from gpviz.plots.figure import define_figure
from gpviz.plots.genome import CHROMOSOME_COLORS, build_genome_axis, build_position_tooltip, require_placed_markers
from gpviz.plots.layers import sample_rows
from gpviz.plots.style import ACCENT_COLOR, NEUTRAL_COLOR, REFERENCE_LINE_OPTIONS, thin_points
from gpviz.transforms.effect import TransformEffect
from gpviz.transforms.marker_table import MarkerTable


def _require_tagged_markers(result: TransformEffect | MarkerTable) -> pd.DataFrame:
    """Return the rows of the markers that have a degree of tagging, or raise `Unavailable` if there are none."""
    if (markers := require_placed_markers(result.table).dropna(subset="tagging")).empty:
        raise Unavailable(
            "no_polymorphic_markers", t"No marker with a map position is polymorphic. Add lines or markers."
        )
    return markers


def _get_transform_subset(result: TransformEffect) -> dict[str, str]:
    return {"Transform": result.transform}


def _draw_genome_scatter(result: TransformEffect | MarkerTable, y: str, axis_label: str) -> hv.Scatter:
    table, ticks = build_genome_axis(_require_tagged_markers(result))
    return hv.Scatter(thin_points(table, "x", y), "x", [y, "marker", "chromosome", "position", "shade"]).opts(
        color="shade",
        cmap=CHROMOSOME_COLORS,
        size=4,
        line_width=0,
        hover_tooltips=[("Marker", "@marker"), build_position_tooltip(result.unit), (axis_label, f"@{y}")],
        xticks=ticks,
        xlabel="Chromosome",
        ylabel=axis_label,
        padding=(0.01, 0.04),
        show_legend=False,
        show_grid=False,
        height=280,
    )


@define_figure(
    TransformEffect,
    "kinship-change",
    title="Kinship before and after the transform",
    subset=_get_transform_subset,
    method="""
    Each point is a pair of lines; a random sample of 4,000 pairs is shown, with the extremes.
    Base is the kinship from untransformed
    markers, and both kinships have the same mean diagonal. Points on the dashed line are unchanged. A flatter slope
    means that the transform makes lines more equally related, so GBLUP uses less information from relatives.
    """,
    table=lambda result: result.kinships,
    key="Points: pairs of lines. Dashed line: no change.",
)
def draw_kinship_change(result: TransformEffect) -> hv.Overlay:
    # The dashboard treats a column named `line` as selectable, but each point here is a pair of lines.
    pairs = sample_rows(result.kinships, "base", "transformed").rename(columns={"line": "first_line"})
    limits = pairs["base"].agg(["min", "max"]).to_numpy()
    tooltips = [("Lines", "@first_line, @other_line"), ("Base", "@base{0.000}"), ("Transformed", "@transformed{0.000}")]
    points = hv.Scatter(pairs, "base", ["transformed", "first_line", "other_line"])
    return (
        points.opts(color=ACCENT_COLOR, size=3.5, alpha=0.35, line_width=0, hover_tooltips=tooltips)
        * hv.Curve((limits, limits), "base", "transformed").opts(**REFERENCE_LINE_OPTIONS)
    ).opts(xlabel="Kinship under Base", ylabel=f"Kinship under {result.transform}", padding=0.03, show_legend=False)


def _describe_variance_by_tagging(result: TransformEffect) -> str:
    _require_tagged_markers(result)
    quintiles = result.tagging_quintiles
    if len(quintiles) < 2 or np.allclose(quintiles["base"], quintiles["transformed"]):
        return f"{result.transform} does not shift variance between weakly and strongly tagged markers."
    lowest, highest = quintiles.iloc[0], quintiles.iloc[-1]
    return (
        f"The share of variance changes from {lowest['base']:.0f}% to {lowest['transformed']:.0f}% for the least "
        f"tagged markers, and from {highest['base']:.0f}% to {highest['transformed']:.0f}% for the most tagged."
    )


@define_figure(
    TransformEffect,
    "variance-by-tagging",
    title="Share of variance by tagging class",
    subset=_get_transform_subset,
    method="""
    Markers with a map position are split into five classes of equal size by their degree of tagging. Each bar is a
    class's share of the total marker variance, which is the share of the genetic variance that GBLUP assumes for it.
    A transform improves prediction when it shifts this share toward the classes that contain the QTL.
    """,
    table=lambda result: result.tagging_quintiles,
    sentence=_describe_variance_by_tagging,
)
def draw_variance_by_tagging(result: TransformEffect) -> hv.Rectangles:
    _require_tagged_markers(result)
    quintiles = result.tagging_quintiles
    centers = np.arange(len(quintiles))
    bars = pd.concat(
        quintiles.assign(x0=x0, y0=0.0, x1=x0 + 0.37, y1=quintiles[column], share=quintiles[column], series=label)
        for column, label, x0 in (("base", "Before", centers - 0.38), ("transformed", "After", centers + 0.01))
    )
    decimals = 1 if quintiles["highest"].max() < 20 else 0
    return hv.Rectangles(bars, ["x0", "y0", "x1", "y1"], ["series", "share", "markers"]).opts(
        color="series",
        cmap={"Before": NEUTRAL_COLOR, "After": ACCENT_COLOR},
        line_alpha=0,
        hover_tooltips=[("Variance", "@share{0.0}%"), ("Markers", "@markers{0,0}")],
        xticks=[(row.Index, f"{row.lowest:.{decimals}f}–{row.highest:.{decimals}f}") for row in quintiles.itertuples()],
        xlabel="Degree of tagging",
        ylabel="Share of variance (%)",
        ylim=(0, 1.06 * bars["share"].max()),
        padding=(0.03, 0),
        show_legend=True,
    )


def _describe_marker_weights(result: TransformEffect) -> str:
    weights = _require_tagged_markers(result)["weight"]
    if np.allclose(weights, 1):
        return f"{result.transform} does not change any marker's weight."
    if result.n_features < len(result.table):
        return (
            f"{result.transform} keeps {result.n_features:,} of {len(result.table):,} markers, "
            f"with weights of up to {weights.max():,.0f}."
        )
    return f"{result.transform} keeps every marker, with weights from {weights.min():.2f} to {weights.max():,.1f}."


@define_figure(
    TransformEffect,
    "marker-weights",
    title="Marker weights along the genome",
    subset=_get_transform_subset,
    method="""
    A marker's weight is its share of the total marker variance after the transform, divided by its share under Base
    (no transform), so 1 means no change. **LD** chooses weights that bring every marker's weighted degree of tagging
    as close to 1 as possible, which sets many weights to zero. **Cor** keeps the part of each marker that the following
    markers do not predict. **PCA** only rotates the markers, so no weight changes. Overlapping points are thinned; the
    CSV contains all markers.
    """,
    sentence=_describe_marker_weights,
)
def draw_marker_weights(result: TransformEffect) -> hv.Scatter:
    y_max = 1.05 * max(result.table["weight"].max(), 1.5)
    return _draw_genome_scatter(result, "weight", "Weight (Base = 1)").opts(ylim=(-0.02 * y_max, y_max))


@define_figure(
    MarkerTable,
    "marker-tagging",
    title="Tagging along the genome",
    method="""
    A marker's degree of tagging is the sum of its r² with every marker on its chromosome. Overlapping points are
    thinned.
    """,
)
def draw_marker_tagging(result: MarkerTable) -> hv.Scatter:
    return _draw_genome_scatter(result, "tagging", "Degree of tagging")

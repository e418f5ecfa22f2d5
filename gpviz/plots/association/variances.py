"""Figures of heritability by tagging class, and of genomic correlations."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.association.architecture import TAGGING_CLASSES, GenomicCorrelations, TaggingHeritability
from gpviz.plots.components import (
    DIVERGING_ANCHORS,
    build_color_scale,
    build_label_ticks,
    compute_figure_height,
    draw_pair_matrix,
)
from gpviz.plots.figure import define_figure
from gpviz.plots.style import NEUTRAL_COLOR

_CLASS_COLORS = ("#A9CDE8", "#4F98CE", "#1F5F99")


@define_figure(
    TaggingHeritability,
    "heritability-by-tagging",
    title="Heritability by degree of tagging",
    key="Grey lines: one standard error on each side of the total.",
    method="""
    Markers with a map position are split into three classes of equal size by their degree of tagging, and a kinship is
    computed from each class. One mixed model with all three kinships is fitted by REML. A class's share is its variance
    divided by the total variance, including the residual. Error bars show one standard error of the total. The classes
    tag some of the same QTL, so their shares are much less precise than the total; the tooltip gives each standard
    error.
    """,
)
def draw_heritability_by_tagging(result: TaggingHeritability) -> hv.Overlay:
    table = result.table
    y, outcomes = pd.factorize(table["outcome"])
    cumulative_h2 = table.groupby(y)["h2"].cumsum()
    rectangles = table.assign(x0=cumulative_h2 - table["h2"], x1=cumulative_h2, y0=y - 0.32, y1=y + 0.32)
    rectangles["tagging"] = table["tagging"].astype(str).str.title()
    bars = hv.Rectangles(rectangles, ["x0", "y0", "x1", "y1"], ["outcome", "tagging", "h2", "se"]).opts(
        color="tagging",
        cmap=dict(zip(map(str.title, TAGGING_CLASSES), _CLASS_COLORS, strict=True)),
        line_alpha=0,
        show_legend=True,
        hover_tooltips=[("Outcome", "@outcome"), ("Tagging", "@tagging"), ("Share", "@h2{0.00} ± @se{0.00}")],
    )
    totals, row_indices = table.drop_duplicates("outcome"), np.arange(len(outcomes))
    lower, upper = ((totals["total"] + sign * totals["total_se"]).clip(0, 1) for sign in (-1, 1))
    error_bars = hv.Segments((lower, row_indices, upper, row_indices), ["x0", "y0", "x1", "y1"])
    return (bars * error_bars.opts(color=NEUTRAL_COLOR, line_width=2)).opts(
        xlabel="Genomic heritability (share of variance)",
        ylabel="",
        yticks=build_label_ticks(list(outcomes)),
        xlim=(0, 1),
        ylim=(-0.7, len(outcomes) - 0.3),
        invert_yaxis=True,
        height=compute_figure_height(len(outcomes)),
    )


def _format_correlation(correlation: float, standard_error: float, p_value: float) -> str:
    """Format `correlation` for a matrix cell, above its `standard_error`. An asterisk marks a `p_value` to 0.05."""
    text = ("" if np.isnan(correlation) else f"{correlation:.2f}") + ("*" if p_value <= 0.05 else "")
    return text if np.isnan(standard_error) else f"{text}\n± {standard_error:.2f}"


@define_figure(
    GenomicCorrelations,
    "genomic-correlations",
    title="Genomic correlations",
    key="Cells: correlation ± standard error. Asterisk: p ≤ 0.05. Grey: undefined.",
    method="""
    Each pair is fitted by bivariate GBLUP. Genomic and residual covariances are estimated by REML from all lines that
    have either record. Under each correlation is its standard error, which is undefined at −1 and 1.
    An asterisk marks p ≤ 0.05 in the likelihood-ratio test of zero genomic covariance, with no
    correction for multiple testing. A grey cell is undefined, either because the markers explain less than 1% of the
    variance of one member of the pair, or because REML did not converge.
    """,
)
def draw_genomic_correlations(result: GenomicCorrelations) -> hv.Overlay:
    pairs = result.table[["first", "second", "correlation", "se", "p"]].rename(columns={"correlation": "value"})
    return draw_pair_matrix(
        pairs.assign(text=list(map(_format_correlation, pairs["value"], pairs["se"], pairs["p"], strict=True))),
        result.outcomes,
        pairs["value"].abs() > 0.72,
        cmap=build_color_scale(DIVERGING_ANCHORS),
        clim=(-1, 1),
        clabel="Genomic correlation",
        hover_tooltips=[("Pair", "@first and @second"), ("Correlation", "@value{0.00} ± @se{0.00}"), ("p", "@p")],
    )

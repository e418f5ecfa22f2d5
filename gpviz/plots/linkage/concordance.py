"""Figures that compare LD and allele frequencies between two groups."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.errors import Unavailable
from gpviz.linkage.concordance import Concordance
from gpviz.linkage.pairs import format_distance
from gpviz.messages import Option, format_count
from gpviz.plots.components import truncate_label
from gpviz.plots.figure import define_figure
from gpviz.plots.genome import format_distance_field
from gpviz.plots.layers import sample_rows
from gpviz.plots.linkage.layers import build_log_distance_ticks, compute_central_range
from gpviz.plots.style import ACCENT_COLOR, HIGHLIGHT_COLOR, REFERENCE_LINE_OPTIONS
from gpviz.structure.groups import format_group_name

_SPLINE_METHOD = """
    The curve is a penalized cubic spline fitted to all points, with its 95% confidence band. The dashed line marks
    equal values in both groups. A random sample of 4,000 points is shown, with the extremes of each axis.
"""
_SPLINE_KEY = "Curve: fitted spline, with its 95% confidence band. Dashed line: equal in both groups."


def _require_pairs(result: Concordance) -> pd.DataFrame:
    if result.pairs.empty:
        raise Unavailable(
            "no_shared_marker_pairs",
            t"This figure needs markers that are on the same chromosome and polymorphic in both groups. "
            t"Add a map, or lower {Option('min_maf')}.",
        )
    return result.pairs


def _require_frequencies(result: Concordance) -> pd.DataFrame:
    if result.frequencies.empty:
        raise Unavailable("no_polymorphic_markers", t"No marker is polymorphic in either group. Choose other groups.")
    return result.frequencies


def _draw_group_comparison(
    result: Concordance,
    table: pd.DataFrame,
    measure: str,
    measure_label: str,
    limits: tuple[float, float],
    tooltips: list[tuple[str, str]],
) -> hv.Overlay:
    """Draw `measure` in the second group against the first, with the fitted spline and the identity line."""
    x, y = f"{measure}_first", f"{measure}_second"
    tooltips = [*tooltips, ("First group (x)", f"@{x}{{0.000}}"), ("Second group (y)", f"@{y}{{0.000}}")]
    points = hv.Scatter(sample_rows(table, x, y), x, [y, *table.columns.difference([x, y])])
    curve = result.curves[result.curves["measure"] == measure].drop(columns="measure").astype(float)
    curve = curve[curve["x"].between(*compute_central_range(table[x]))]
    margin = 0.02 * np.ptp(limits)
    return (
        points.opts(color=ACCENT_COLOR, size=3, alpha=0.3, line_width=0, hover_tooltips=tooltips)
        * hv.Curve((limits, limits)).opts(**REFERENCE_LINE_OPTIONS)
        * hv.Area(curve, "x", ["lower", "upper"]).opts(color=HIGHLIGHT_COLOR, fill_alpha=0.3, line_alpha=0)
        * hv.Curve(curve, "x", "fitted").opts(color=HIGHLIGHT_COLOR, line_width=2.5)
    ).opts(
        xlim=(limits[0] - margin, limits[1] + margin),
        ylim=(limits[0] - margin, limits[1] + margin),
        xlabel=f"{measure_label} in {truncate_label(format_group_name(result.first))}",
        ylabel=f"{measure_label} in {truncate_label(format_group_name(result.second))}",
        show_legend=False,
    )


def _describe_fit(result: Concordance, measure: str) -> str:
    r2 = result.get_adjusted_r2(measure)
    return f"The adjusted R² is {r2:.2f}." if np.isfinite(r2) else "There are too few values to fit a curve."


def _describe_ld_concordance(result: Concordance) -> str:
    pairs = _require_pairs(result)
    linked_pairs = pairs[np.minimum(pairs["r_first"] ** 2, pairs["r_second"] ** 2) > 0.2]
    if linked_pairs.empty:
        return f"{_describe_fit(result, 'r')} No marker pair has an r² above 0.2 in both groups."
    same_phase_fraction = (linked_pairs["r_first"] * linked_pairs["r_second"] > 0).mean()
    return (
        f"{_describe_fit(result, 'r')} The LD phase is the same in {same_phase_fraction:.0%} of the "
        f"{format_count(len(linked_pairs), 'pair')} with an r² above 0.2 in both groups."
    )


@define_figure(
    Concordance,
    "ld-concordance",
    title="Concordance of LD",
    method=f"""
    Each point is a pair of markers that are polymorphic in both groups. Pairs are sampled to cover every range of
    distance. The sign of r refers to the two minor alleles. Pairs in the upper right and lower left have the same LD
    phase in both groups, so a marker effect estimated in one group also applies in the other.
    {_SPLINE_METHOD}""",
    table=_require_pairs,
    sentence=_describe_ld_concordance,
    key=f"Points: marker pairs. {_SPLINE_KEY}",
)
def draw_ld_concordance(result: Concordance) -> hv.Overlay:
    tooltips = [("Markers", "@marker, @other_marker"), ("Distance", format_distance_field(result.unit))]
    return _draw_group_comparison(result, _require_pairs(result), "r", "r", (-1, 1), tooltips)


def _describe_maf_concordance(result: Concordance) -> str:
    fixed_fractions = (_require_frequencies(result)[["maf_first", "maf_second"]] == 0).mean()
    return (
        f"{_describe_fit(result, 'maf')} Of the markers that are polymorphic in either group, "
        f"{fixed_fractions['maf_first']:.0%} are fixed in {format_group_name(result.first)} and "
        f"{fixed_fractions['maf_second']:.0%} in {format_group_name(result.second)}."
    )


@define_figure(
    Concordance,
    "maf-concordance",
    title="Concordance of MAF",
    method=f"""
    Each point is the minor allele frequency (MAF) of a marker that is polymorphic in at least one of the groups. The
    effect of a marker that is fixed in the training group cannot be estimated, however large it is in the other group.
    {_SPLINE_METHOD}""",
    table=_require_frequencies,
    sentence=_describe_maf_concordance,
    key=f"Points: markers. {_SPLINE_KEY}",
)
def draw_maf_concordance(result: Concordance) -> hv.Overlay:
    return _draw_group_comparison(result, _require_frequencies(result), "maf", "MAF", (0, 0.5), [("Marker", "@marker")])


def _require_distance_bins(result: Concordance) -> pd.DataFrame:
    _require_pairs(result)
    if len(bins := result.by_distance.dropna()) < 2:
        raise Unavailable(
            "too_few_distance_bins",
            t"Too few marker pairs are polymorphic in both groups to form distance classes. Add markers.",
        )
    return bins


def _describe_phase_persistence(result: Concordance) -> str:
    nearest_text, farthest_text = (
        f"{row.correlation:.2f} at {format_distance(row.distance, result.unit)}"
        for row in _require_distance_bins(result).iloc[[0, -1]].itertuples()
    )
    return f"The correlation of r between the groups is {nearest_text} and {farthest_text}."


@define_figure(
    Concordance,
    "phase-persistence",
    title="Persistence of LD phase",
    method="""
    The marker pairs are split by distance into at most 20 classes of equal size. Each point is the correlation between
    the two groups' values of r in one class. Prediction across groups needs markers that are close enough for this
    correlation to be high.
    """,
    table=_require_distance_bins,
    sentence=_describe_phase_persistence,
)
def draw_phase_persistence(result: Concordance) -> hv.Overlay:
    bins = _require_distance_bins(result)
    x_min, x_max = bins["distance"].min() / 1.4, bins["distance"].max() * 1.4
    tooltips = [
        ("Distance", format_distance_field(result.unit)),
        ("Correlation", "@correlation{0.00}"),
        ("Same sign", "@same_sign{0%}"),
        ("Pairs", "@pairs{0,0}"),
    ]
    points = hv.Scatter(bins, "distance", ["correlation", "same_sign", "pairs"])
    curve = hv.Curve(points).opts(color=ACCENT_COLOR)
    return (curve * points.opts(color=ACCENT_COLOR, size=7, hover_tooltips=tooltips)).opts(
        logx=True,
        xticks=build_log_distance_ticks(x_min, x_max, result.unit),
        xlim=(x_min, x_max),
        ylim=(min(0, bins["correlation"].min() - 0.05), 1.03),
        xlabel="Distance between markers",
        ylabel="Correlation of r between groups",
        show_legend=False,
    )

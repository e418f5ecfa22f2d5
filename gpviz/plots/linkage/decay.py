"""Figures of LD decay."""

from typing import Literal

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.errors import Unavailable, resolve_name
from gpviz.linkage.decay import ALL_CHROMOSOMES, Decay
from gpviz.linkage.pairs import format_distance
from gpviz.plots.components import order_texts
from gpviz.plots.figure import define_figure
from gpviz.plots.genome import format_chromosome_tick, format_distance_field
from gpviz.plots.layers import compute_dodge_offsets, draw_curves, sample_rows
from gpviz.plots.linkage.layers import build_log_distance_ticks, get_group_colors, should_show_legend
from gpviz.structure.groups import format_group_name

_MAX_CHROMOSOMES = 40
_LOW_INITIAL_R2 = 0.1


def _get_sample_subset(result: Decay) -> dict[str, str]:
    return {"Lines sampled per group": f"{result.table['lines'].min():,}"} if result.settings.get("equal_sizes") else {}


def _describe_decay(result: Decay, chromosome: str | None = None) -> str:
    initial_r2 = result.select_chromosome(result.table, chromosome)["r2_start"].max()
    if initial_r2 < _LOW_INITIAL_R2:
        caveat = f"However, r² starts at only {initial_r2:.2f}, so most LD decays between adjacent markers."
        return f"{result.summary(chromosome)} {caveat}"
    return result.summary(chromosome)


def _draw_observed_r2(result: Decay, chromosome: str | None, points: str, min_distance: float) -> hv.Scatter:
    """Draw the r² of sampled marker pairs, or its means by distance class, at distances of at least `min_distance`."""
    distance_tooltip = ("Distance", format_distance_field(result.unit))
    if resolve_name(points, ("means", "pairs"), "kind of point") == "pairs":
        rows = result.pairs if chromosome is None else result.select_chromosome(result.pairs, chromosome)
        rows = sample_rows(rows, "r2")
        size, alpha = 3, 0.3
        tooltips = [("Markers", "@marker, @other_marker"), distance_tooltip, ("r²", "@r2{0.000}")]
    else:
        rows = result.select_chromosome(result.means, chromosome).astype({"group": object, "chromosome": object})
        size, alpha = 5, 0.55
        tooltips = [distance_tooltip, ("Mean r²", "@r2{0.000}"), ("Pairs", "@pairs{0,0}")]
    rows = rows.assign(x=rows["distance"].clip(lower=min_distance))
    return hv.Scatter(rows, "x", ["r2", *rows.columns.difference(["x", "r2"])]).opts(
        color="group",
        cmap=get_group_colors(result),
        size=size,
        alpha=alpha,
        line_width=0,
        show_legend=False,
        hover_tooltips=[("Group", "@group"), *tooltips],
    )


@define_figure(
    Decay,
    "ld-decay",
    title="LD decay",
    subset=_get_sample_subset,
    method="""
    Marker pairs are sampled within chromosomes to cover every range of distance. For diploid calls, r is computed from
    maximum-likelihood haplotype frequencies; otherwise it is the correlation of dosages. The curve is a penalized cubic
    spline in log distance with a Gamma response. A ring marks the half-decay distance, where the curve has fallen to
    half of its initial value. The dotted line is 1/n, the expected r² of unlinked markers in a sample of n lines.
    """,
    table=lambda result, chromosome=None: result.select_chromosome(result.curves, chromosome),
    sentence=_describe_decay,
    key="Points: observed r². Curves: fitted splines. Rings: half-decay distance. Dotted lines: unlinked markers.",
)
def draw_ld_decay(
    result: Decay, chromosome: str | None = None, points: Literal["means", "pairs"] = "means", log: bool = True
) -> hv.Overlay:
    curves, statistics = (result.select_chromosome(table, chromosome) for table in (result.curves, result.table))
    color_map, has_legend = get_group_colors(result), should_show_legend(result)
    min_distance, max_distance = curves["distance"].min(), curves["distance"].max()
    observed = _draw_observed_r2(result, chromosome, points, min_distance)
    baselines = pd.concat([statistics.assign(x=x, r2=statistics["floor"]) for x in (min_distance, max_distance)])
    half_decays = statistics.assign(x=statistics["half_decay"], r2=statistics["r2_start"] / 2)
    half_decays = half_decays[["x", "r2", "group"]].astype({"group": object}).dropna(subset="x")
    rings = hv.Scatter(half_decays, "x", ["r2", "group"]).opts(
        color="group",
        cmap=color_map,
        size=11,
        fill_alpha=0,
        line_width=2,
        show_legend=False,
        hover_tooltips=[("Group", "@group"), ("Half-decay distance", format_distance_field(result.unit, "x"))],
    )
    overlay = (
        observed
        * draw_curves(baselines, "x", "r2", color_map, line_width=1, line_dash="dotted")
        * draw_curves(curves.rename(columns={"distance": "x"}), "x", "r2", color_map, show_legend=has_legend)
        * rings
    )
    if log:
        ticks = build_log_distance_ticks(min_distance, max_distance, result.unit)
        x_limits = (min_distance / 1.3, max_distance * 1.3)
    else:
        x_limits = (0, np.fmin(max_distance, 6 * half_decays["x"].max()))
        tick_interval = float(f"{x_limits[1] / 4:.1g}")
        ticks = [(i * tick_interval, format_distance(i * tick_interval, result.unit)) for i in range(7)]
    return overlay.opts(
        logx=log,
        xticks=ticks,
        xlim=x_limits,
        ylim=(0, min(1.02, 1.1 * max(curves["r2"].max(), observed.data["r2"].max()))),
        xlabel="Distance between markers",
        ylabel="LD (r²)",
        show_legend=has_legend,
    )


def _require_chromosome_rows(result: Decay) -> pd.DataFrame:
    """Return the rows of single chromosomes, or raise `Unavailable` if none has a half-decay distance."""
    rows = result.table[result.table["chromosome"] != ALL_CHROMOSOMES]
    if rows.empty:
        raise Unavailable(
            "no_chromosome_curves", t"No chromosome has enough marker pairs to fit a separate curve. Add markers."
        )
    if rows["half_decay"].isna().all():
        raise Unavailable(
            "half_decay_not_reached",
            t"r² does not fall to half of its initial value on any chromosome. Denser markers would show the decay.",
        )
    return rows


def _describe_half_decay(result: Decay) -> str:
    rows = _require_chromosome_rows(result)
    medians = rows.dropna(subset="half_decay").groupby("chromosome", observed=True)["half_decay"].median()
    shortest_text, longest_text = (
        f"{format_distance(medians[chromosome], result.unit)} on chromosome {chromosome}"
        for chromosome in medians.agg(["idxmin", "idxmax"])
    )
    subject = "The half-decay distance" if len(result.groups) == 1 else "The groups' median half-decay distance"
    predicate = f"is {shortest_text}" if len(medians) == 1 else f"ranges from {shortest_text} to {longest_text}"
    undefined_count = rows["half_decay"].isna().sum()
    caveat = f" It is not reached in {undefined_count} of {len(rows)} curves." if undefined_count else ""
    return f"{subject} {predicate}.{caveat}"


@define_figure(
    Decay,
    "half-decay",
    title="Half-decay distance by chromosome",
    subset=_get_sample_subset,
    method="""
    A curve is fitted for each chromosome in each group, in the same way as for the whole genome. Each point is the
    distance at which that curve falls to half of its initial value. Dashed lines are the groups' genome-wide values.
    Extended LD on one chromosome can result from selection, an inversion or an introgression. At most 40 chromosomes
    are shown, those with the most marker pairs.
    """,
    table=_require_chromosome_rows,
    sentence=_describe_half_decay,
    key="Dashed lines: the whole genome.",
)
def draw_half_decay(result: Decay) -> hv.Overlay:
    rows, color_map, has_legend = _require_chromosome_rows(result), get_group_colors(result), should_show_legend(result)
    pair_counts = rows.groupby("chromosome", observed=True)["pairs"].sum()
    chromosomes = pair_counts.nlargest(_MAX_CHROMOSOMES).sort_index().index
    rows = rows[rows["chromosome"].isin(chromosomes)]
    rows = rows.assign(x=chromosomes.get_indexer(rows["chromosome"]) + compute_dodge_offsets(rows["group"], 0.5))
    value_columns = ["half_decay", "group", "chromosome"]
    rows = rows.dropna(subset="half_decay")[["x", *value_columns]].astype({"group": object, "chromosome": object})
    tooltips = [
        ("Group", "@group"),
        ("Chromosome", "@chromosome"),
        ("Half-decay distance", format_distance_field(result.unit, "half_decay")),
    ]
    points = hv.Scatter(rows, "x", value_columns).opts(
        color="group", cmap=color_map, size=8, alpha=0.85, line_width=0, show_legend=has_legend, hover_tooltips=tooltips
    )
    genome_rows = result.select_chromosome(result.table).dropna(subset="half_decay")
    x_limits = (-0.6, len(chromosomes) - 0.4)
    endpoints = pd.concat([genome_rows.assign(x=x) for x in x_limits])
    distances = np.r_[rows["half_decay"], genome_rows["half_decay"]]
    y_min, y_max = distances.min() / 1.6, distances.max() * 1.6
    tick_labels = [format_chromosome_tick(chromosome) for chromosome in chromosomes]
    return (points * draw_curves(endpoints, "x", "half_decay", color_map, line_width=1, line_dash="dashed")).opts(
        logy=True,
        xticks=list(enumerate(tick_labels))[:: 2 if len(tick_labels) > 24 else 1],
        xrotation=0 if sum(len(label) + 1 for label in tick_labels) < 44 else 90,
        yticks=build_log_distance_ticks(y_min, y_max, result.unit),
        xlim=x_limits,
        ylim=(y_min, y_max),
        xlabel="Chromosome",
        ylabel="Half-decay distance",
        show_legend=has_legend,
    )


def _describe_ld_extent(result: Decay, chromosome: str | None = None) -> str:
    distances = result.select_chromosome(result.table, chromosome).set_index("group")["reaches_0.2"]
    if (distances > 0).any():
        group = distances[distances > 0].idxmin()
        group_text = f" in {format_group_name(group)}, where LD decays fastest" if len(distances) > 1 else ""
        return f"Mean r² falls to 0.2 at {format_distance(distances[group], result.unit)}{group_text}."
    if distances.isna().all():
        return "Mean r² stays above 0.2 along whole chromosomes, which suggests a small sample or population structure."
    return "Mean r² is below 0.2 even between the closest markers, so they may be too sparse to tag every QTL."


def _format_decay_distance(distance: float, unit: str) -> str:
    """Format the `distance` at which a curve crosses a threshold: NaN if it never does, and 0 if it starts below."""
    if np.isnan(distance):
        return "not reached"
    return format_distance(distance, unit) if distance else "starts below"


@define_figure(
    Decay,
    "ld-reach",
    title="Extent of LD",
    subset=_get_sample_subset,
    method="""
    Distances are read from the fitted curves. Each curve starts at the lower quartile of the distances between adjacent
    markers, and its value there is the initial r². An r² of 0.2 between adjacent markers is a common guideline for
    genomic prediction. The last column is the expected r² of unlinked markers.
    """,
    table=lambda result, chromosome=None: result.select_chromosome(result.table, chromosome),
    sentence=_describe_ld_extent,
)
def tabulate_ld_extent(result: Decay, chromosome: str | None = None) -> pd.DataFrame:
    rows = result.select_chromosome(result.table, chromosome)
    distance_texts = {
        column: order_texts(rows[column].apply(_format_decay_distance, unit=result.unit), rows[column])
        for column in ("half_decay", "reaches_0.2")
    }
    headers = {"group": "Group", "lines": "Lines", "pairs": "Pairs", "r2_start": "Initial r²"}
    headers |= {"half_decay": "Half-decay distance", "reaches_0.2": "Distance to r² = 0.2", "floor": "Unlinked r²"}
    return rows.assign(**distance_texts)[list(headers)].rename(columns=headers).reset_index(drop=True)

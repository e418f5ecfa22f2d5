"""Figures of the degree of tagging and of allele frequencies."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.linkage.frequencies import Frequencies
from gpviz.linkage.tagging import Tagging
from gpviz.plots.figure import define_figure
from gpviz.plots.genome import build_genome_axis, build_position_tooltip
from gpviz.plots.layers import draw_curves, sample_rows
from gpviz.plots.linkage.layers import (
    build_log_ticks,
    compute_central_range,
    draw_confidence_bands,
    get_group_colors,
    should_show_legend,
)
from gpviz.plots.style import can_show_legend
from gpviz.structure.groups import format_group_name

_RARE_MAF_THRESHOLD = 0.1
_MIN_MARKERS_PER_CLASS = 10
_TAGGING_DEFINITION = """
    A marker's degree of tagging is the sum of its r² with every marker on its chromosome, including itself. In a sample
    of n lines, even an unlinked marker adds about 1 / (n − 1) to that sum; adjusting for sample size subtracts this.
"""


def _get_axis_label(result: Tagging) -> str:
    return "Adjusted degree of tagging" if result.is_adjusted else "Degree of tagging"


def _draw_marker_points(result: Tagging, markers: pd.DataFrame, x: str) -> hv.Scatter:
    return hv.Scatter(markers, x, ["tagging", *markers.columns.difference([x, "tagging"])]).opts(
        color="group",
        cmap=get_group_colors(result),
        size=3,
        alpha=0.3,
        line_width=0,
        show_legend=False,
        hover_tooltips=[
            ("Marker", "@marker"),
            ("Group", "@group"),
            build_position_tooltip(result.unit),
            ("MAF", "@maf{0.000}"),
            ("Tagging", "@tagging{0.0}"),
        ],
    )


def _describe_tagging_by_maf(result: Tagging) -> str:
    table = result.table
    by_rarity = table["tagging"].groupby([table["group"], table["maf"] < _RARE_MAF_THRESHOLD], observed=True)
    means = by_rarity.mean().where(by_rarity.count() >= _MIN_MARKERS_PER_CLASS).unstack().reindex(columns=[True, False])
    ratios = (means[True] / means[False])[(means > 0).all(axis=1)].to_dict()
    if not ratios:
        return result.summary()
    comparison = result.format_comparison(ratios, {group: f"{ratio:.2f}" for group, ratio in ratios.items()})
    return (
        f"The mean tagging of rare variants (MAF below {_RARE_MAF_THRESHOLD}) relative to common variants is "
        f"{comparison}.{result.omitted_groups_text}"
    )


@define_figure(
    Tagging,
    "tagging-maf",
    title="Tagging against MAF",
    method=f"""{_TAGGING_DEFINITION}
    The curve is a penalized cubic spline fitted to all markers, and is shown over the central 99% of their minor allele
    frequencies (MAF). The points are a random sample of 4,000 markers, with the 50 most and least tagged. The 95%
    confidence band treats markers as independent, so it is too narrow.
    Rare variants are usually the least tagged, so untransformed markers (Base) give
    too little weight to rare QTL. With more than 12 groups, the curves cover the central 90% and have no bands.
    """,
    sentence=_describe_tagging_by_maf,
    key="Points: markers. Curves: fitted splines, with 95% confidence bands.",
)
def draw_tagging_by_maf(result: Tagging, log: bool = True) -> hv.Overlay:
    markers, color_map = sample_rows(result.table, "tagging"), get_group_colors(result)
    minimum, maximum = markers["tagging"].min(), max(markers["tagging"].max(), 1)
    log = bool(log and minimum > 0 and maximum > 10 * minimum)  # adjusted tagging can be negative
    y_limits = (max(minimum, maximum / 1000) / 1.1, 1.1 * maximum) if log else (min(0, minimum), 1.05 * maximum)
    has_few_groups = can_show_legend(color_map)
    maf_range = {
        group: compute_central_range(maf, 0.005 if has_few_groups else 0.05)
        for group, maf in result.table.groupby("group", observed=True)["maf"]
    }
    curves = result.curves.rename(columns={"fitted": "tagging"})
    curves = curves.loc[[maf_range[row.group][0] <= row.maf <= maf_range[row.group][1] for row in curves.itertuples()]]
    curves = curves.assign(**{name: curves[name].clip(lower=y_limits[0]) for name in ("tagging", "lower", "upper")})
    return (
        _draw_marker_points(result, markers, "maf")
        * draw_confidence_bands(curves if has_few_groups else curves.head(0), "maf", "tagging", color_map)
        * draw_curves(curves, "maf", "tagging", color_map, show_legend=should_show_legend(result))
    ).opts(
        logy=log,
        yticks=[(tick, f"{tick:,g}") for tick in build_log_ticks(*y_limits)] if log else None,
        xlim=(0, 0.505),
        ylim=y_limits,
        xlabel="Minor allele frequency",
        ylabel=_get_axis_label(result),
        show_legend=should_show_legend(result),
    )


def _draw_group_histograms(result: Tagging | Frequencies, column: str, edges: FloatArray, xlabel: str) -> hv.Overlay:
    """Draw the percentage of each group's markers in each bin of `column`, as a step outline with a light fill."""
    histograms = []
    for group, values in result.table.groupby("group", observed=True)[column]:
        counts = np.histogram(values.dropna(), edges)[0]
        percentages = 100 * counts / max(int(counts.sum()), 1)
        histogram = pd.DataFrame({"x": edges[:-1], "y": 0.0, "end": edges[1:], "share": percentages})
        histograms.append(histogram.assign(markers=counts, group=group))
    bins = pd.concat(histograms, ignore_index=True)
    color_map, has_legend = get_group_colors(result), should_show_legend(result)
    tooltips = [("Group", "@group"), ("Class", "@left{0.[00]} to @right{0.[00]}"), ("Markers", "@markers{0,0}")]
    bars = hv.Rectangles(bins, ["x", "y", "end", "share"], ["group", "markers"]).opts(
        color="group",
        cmap=color_map,
        fill_alpha=0.3 / len(color_map) ** 0.7,
        line_alpha=0,
        show_legend=False,
        hover_tooltips=tooltips,
    )
    corners = pd.concat([bins, bins.assign(x=bins["end"])]).sort_index(kind="stable")
    corners["y"] = corners["share"]
    line_width = 1.8 if can_show_legend(color_map) else 0.5
    return (bars * draw_curves(corners, "x", "y", color_map, line_width=line_width, show_legend=has_legend)).opts(
        xlim=(edges[0], edges[-1]),
        ylim=(0, 1.06 * bins["share"].max()),
        xlabel=xlabel,
        ylabel="Markers (%)",
        show_legend=has_legend,
    )


def _describe_tagging_distribution(result: Tagging) -> str:
    rows = result.statistics.set_index("group").dropna(subset=["cv", "skewness"])
    if rows.empty:
        return result.summary()
    texts = {group: f"{row.cv:.2f} (skewness {row.skewness:.2f})" for group, row in rows.iterrows()}
    return f"The coefficient of variation is {result.format_comparison(rows['cv'].to_dict(), texts)}."


@define_figure(
    Tagging,
    "tagging-distribution",
    title="Distribution of tagging",
    method=f"""{_TAGGING_DEFINITION}
    A high coefficient of variation (standard deviation divided by mean) or a long right tail (skewness) means that some
    regions are overrepresented in the kinship. The LD and Cor transforms are designed to correct this.
    """,
    sentence=_describe_tagging_distribution,
)
def draw_tagging_distribution(result: Tagging) -> hv.Overlay:
    values = result.table["tagging"]
    bin_count = int(np.clip(len(values) ** 0.5, 10, 40))
    edges = np.linspace(min(0, values.min()), 1.001 * max(values.max(), 1), bin_count + 1)
    return _draw_group_histograms(result, "tagging", edges, _get_axis_label(result))


def _describe_genome_tagging(result: Tagging) -> str:
    maximum_row = result.table.loc[result.table["tagging"].idxmax()]
    group_text = f" in {format_group_name(maximum_row['group'])}" if len(result.groups) > 1 else ""
    return (
        f"The highest degree of tagging is {maximum_row['tagging']:,.1f}{group_text}, "
        f"for marker {maximum_row['marker']} on chromosome {maximum_row['chromosome']}."
    )


@define_figure(
    Tagging,
    "tagging-genome",
    title="Tagging along the genome",
    method=f"""{_TAGGING_DEFINITION}
    Peaks are regions with dense markers or little recombination, such as centromeres. A random sample of 6,000 markers
    is shown, with the 50 most and least tagged.
    """,
    sentence=_describe_genome_tagging,
)
def draw_genome_tagging(result: Tagging) -> hv.Scatter:
    sampled_markers = result.table.loc[sample_rows(result.table, "tagging", max_rows=6000).index]
    markers, ticks = build_genome_axis(sampled_markers.sort_values("chromosome"))
    return _draw_marker_points(result, markers.drop(columns="shade").sort_index(), "x").opts(
        alpha=0.7,
        xticks=ticks,
        xlabel="Chromosome",
        ylabel=_get_axis_label(result),
        padding=(0.01, 0.04),
        show_legend=should_show_legend(result),
        show_grid=False,
        height=280,
    )


@define_figure(
    Tagging,
    "tagging-statistics",
    title="Tagging statistics",
    method=f"""{_TAGGING_DEFINITION}
    Each row covers the markers that have a map position and are polymorphic in the group. CV is the coefficient of
    variation. The last column is the adjusted R² of the spline of tagging on minor allele frequency (MAF).
    """,
    table=lambda result: result.statistics,
)
def tabulate_tagging_statistics(result: Tagging) -> pd.DataFrame:
    headers = {"cv": "CV", "chance": "By chance", "adjusted_r2": "R² on MAF"}
    return result.statistics.rename(columns=lambda column: headers.get(column, column.capitalize()))


@define_figure(
    Frequencies,
    "maf-by-group",
    title="Minor allele frequency",
    method="""
    Each marker's minor allele frequency is computed from the calls of each group, and counted in classes of width
    0.025. The first class includes the markers that are fixed in the group; genetic drift fixes many markers in a small
    population.
    """,
)
def draw_maf_by_group(result: Frequencies) -> hv.Overlay:
    return _draw_group_histograms(result, "maf", np.arange(21) / 40, "Minor allele frequency")

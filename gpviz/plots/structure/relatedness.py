"""The kinship heatmap, the table of closest relatives, and the distribution of IBD."""

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.models import CustomJSHover, HoverTool

from gpviz.plots.components import BLUE_ANCHORS, COLORBAR_OPTIONS, build_color_scale, build_group_ticks, truncate_label
from gpviz.plots.figure import define_figure
from gpviz.plots.highlight import find_highlighted_rows
from gpviz.plots.style import ACCENT_COLOR, NEUTRAL_COLOR, assign_colors
from gpviz.structure.ibd import IBD
from gpviz.structure.kinship import Kinship

_MAX_HEATMAP_SIZE = 400  # cells along each side
_MAX_SEPARATE_GROUPS = 8
_IBD_BIN_COUNT = 40
_FIGURE_HEIGHT = 400


@define_figure(
    Kinship,
    "kinship",
    title="Kinship",
    table=lambda result: result.matrix.reset_index(allow_duplicates=True),
    method="""
    VanRaden's kinship (the genomic relationship matrix) is XX' divided by the sum of the marker variances, where X
    holds the centred dosages. Astle and Balding's kinship first divides each marker's contribution by 2p(1 − p), which
    gives rare alleles more weight. Both are relative to the panel, so an average pair has a kinship of about 0. Lines
    are ordered by group, with relatives adjacent. With more than 400 lines, each cell is the mean over adjacent lines.
    """,
)
def draw_kinship(result: Kinship) -> hv.Image | hv.Overlay:
    line_bins = np.array_split(result.order, min(len(result.order), _MAX_HEATMAP_SIZE))
    row_means = np.array([result.values[line_indices].mean(axis=0) for line_indices in line_bins])
    cells = np.array([row_means[:, line_indices].mean(axis=1) for line_indices in line_bins], dtype=np.float32)
    line_ids = result.table["line"].to_numpy()
    bin_labels = [
        line_ids[line_indices[0]] + (f" and {len(line_indices) - 1} more" if len(line_indices) > 1 else "")
        for line_indices in line_bins
    ]
    label_formatter = CustomJSHover(args={"labels": bin_labels}, code="return labels[Math.floor(value)] ?? ''")
    hover_tool = HoverTool(
        tooltips=[("Line", "$y{name}"), ("With", "$x{name}"), ("Value", "@image{0.000}")],
        formatters={"$x": label_formatter, "$y": label_formatter},
    )
    positions = np.repeat(np.arange(len(line_bins)) + 0.5, list(map(len, line_bins)))
    ticks = build_group_ticks(result.table["group"].iloc[result.order], positions, 0.07)
    image = hv.Image(cells[::-1], bounds=(0, 0, len(line_bins), len(line_bins))).opts(
        cmap=build_color_scale(BLUE_ANCHORS),
        clim=tuple(float(limit) for limit in np.quantile(cells, [0.002, 0.998])),
        colorbar=True,
        clabel=result.measure,
        colorbar_opts=COLORBAR_OPTIONS,
        xticks=ticks,
        yticks=ticks,
        xrotation=40 if len(ticks) > 3 else 0,
        xlabel="Lines, by group",
        ylabel="",
        invert_yaxis=True,
        show_grid=False,
        height=_FIGURE_HEIGHT,
        tools=[hover_tool],
    )
    diagonal = pd.DataFrame({"x": positions, "y": positions, "line": line_ids[result.order]})
    if (highlighted_lines := diagonal.iloc[find_highlighted_rows(diagonal)]).empty:
        return image
    points = hv.Points(highlighted_lines, ["x", "y"], "line").opts(size=0, hover_tooltips=[("Line", "@line")])
    return (image * points).opts(height=_FIGURE_HEIGHT, show_grid=False)


@define_figure(
    Kinship,
    "relatives",
    title="Each line's closest relative",
    sentence=lambda result: (
        f"The median difference between a line and its closest relative is {result.table['difference'].median():.0%} "
        "of that of an average pair. A difference near 0 indicates a likely duplicate."
    ),
    method="""
    The difference between two lines is their squared distance under the kinship K, Kᵢᵢ + Kⱼⱼ − 2Kᵢⱼ, divided by its
    mean over all pairs. Missing calls are imputed with the marker's mean, so duplicates can differ slightly.
    """,
)
def tabulate_relatives(result: Kinship) -> pd.DataFrame:
    return result.table.drop(columns="own").sort_values("difference", kind="stable")


@define_figure(
    IBD,
    "ibd",
    title="Identity by descent (IBD)",
    method="""
    For each pair of lines, Milligan's maximum-likelihood method estimates the probabilities k₁ and k₂ that they share
    one and two alleles identical by descent, using the allele frequencies of the whole panel. The relationship
    k₁/2 + k₂ is ¼ for half sibs and ½ for full sibs. Lines in a group that has drifted from the others appear more
    related to each other. Inbred lines carry one allele at each locus, so their relationship is the fraction of the
    genome that they share.
    """,
)
def draw_ibd(result: IBD) -> hv.Rectangles:
    table = result.table.dropna(subset="relationship")
    group_colors, is_across_groups = assign_colors(table["group"].cat.categories), table["group"].isna()
    if len(group_colors) <= _MAX_SEPARATE_GROUPS:
        series = {f"Within {group}": (table["group"] == group, color) for group, color in group_colors.items()}
    else:
        series = {"Within groups": (~is_across_groups, ACCENT_COLOR)}
    series["Across groups"] = is_across_groups, NEUTRAL_COLOR
    edges, histograms = np.linspace(0, 1, _IBD_BIN_COUNT + 1), []
    for label, (pair_mask, _) in series.items():
        counts = np.histogram(table["relationship"][pair_mask].clip(0, 1), edges)[0]
        bins = {"x0": edges[:-1], "x1": edges[1:], "count": counts, "percent": 100 * counts / max(int(counts.sum()), 1)}
        histograms.append(pd.DataFrame(bins).assign(pairs=label)[counts > 0])
    bars = pd.concat(histograms, ignore_index=True)
    # Each series is scaled to its own maximum, because pairs across groups are concentrated at zero.
    labels = list(bars["pairs"].unique())[::-1]
    y0 = pd.Index(labels).get_indexer(bars["pairs"])
    bars = bars.assign(y0=y0, y1=y0 + 0.88 * bars["count"] / bars.groupby("pairs")["count"].transform("max"))
    inbred_xlabel = "Fraction of the genome identical by descent"
    return hv.Rectangles(bars, ["x0", "y0", "x1", "y1"], ["pairs", "count", "percent"]).opts(
        color="pairs",
        cmap={label: color for label, (_, color) in series.items()},
        line_alpha=0,
        hover_tooltips=[
            ("Pairs", "@pairs"),
            ("Relationship", "@left{0.000} to @right{0.000}"),
            ("Count", "@count (@percent{0.0}%)"),
        ],
        xlabel=inbred_xlabel if result.is_inbred else "Relationship (¼ half sibs, ½ full sibs)",
        ylabel="Pairs, scaled within each row",
        xticks=[0, 0.25, 0.5, 0.75, 1],
        yticks=[(row_index, truncate_label(label, 24)) for row_index, label in enumerate(labels)],
        xlim=(-0.01, 1.01),
        ylim=(-0.1, len(labels)),
        show_legend=False,
        height=_FIGURE_HEIGHT,
    )

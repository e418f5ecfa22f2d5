"""Figures of diversity within groups and of Fst between groups."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.errors import Unavailable
from gpviz.plots.components import (
    BLUE_ANCHORS,
    build_color_scale,
    build_label_ticks,
    compute_figure_height,
    draw_pair_matrix,
)
from gpviz.plots.figure import define_figure
from gpviz.plots.style import assign_colors
from gpviz.structure.diversity import Diversity
from gpviz.structure.groups import format_group_name


@define_figure(
    Diversity,
    "diversity",
    title="Diversity within groups",
    method="""
    The distance between two lines is the mean of |Gᵢ − Gⱼ| over the markers called in both, where G is the dosage
    divided by the ploidy. For inbred lines it equals 1 − IBS (identity by state). Each bar is the mean distance over
    all pairs of lines in the group.
    """,
)
def draw_diversity(result: Diversity) -> hv.Rectangles:
    table = result.table.astype({"group": str})
    if table["mean_distance"].isna().all():
        raise Unavailable(
            "singleton_groups", t"Every group has only one line. Provide larger groups, or let gpviz infer them."
        )
    y, groups = np.arange(len(table)), list(table["group"])
    table = table.assign(x0=0.0, y0=y - 0.32, y1=y + 0.32)
    return hv.Rectangles(table, ["x0", "y0", "mean_distance", "y1"], ["group", "lines"]).opts(
        color="group",
        cmap=assign_colors(groups),
        line_alpha=0,
        xlabel="Mean distance between two lines (share of alleles)",
        ylabel="",
        yticks=build_label_ticks(groups),
        xlim=(0, 1.08 * table["mean_distance"].max() or 1),
        ylim=(-0.7, len(groups) - 0.3),
        invert_yaxis=True,
        show_legend=False,
        height=compute_figure_height(len(groups)),
        hover_tooltips=[("Group", "@group"), ("Lines", "@lines"), ("Mean distance", "@right{0.000}")],
    )


def _require_group_pairs(result: Diversity) -> pd.DataFrame:
    if result.pairs["fst"].isna().all():
        raise Unavailable(
            "fst_undefined",
            t"Fst needs at least two groups of several lines. Add a group column, or infer two or more groups.",
        )
    return result.pairs


def _describe_fst(result: Diversity) -> str:
    pairs = _require_group_pairs(result)
    maximum_row = pairs.loc[pairs["fst"].idxmax()]
    pair_text = f"{format_group_name(maximum_row['group'])} and {format_group_name(maximum_row['other'])}"
    if len(pairs) == 1:
        return f"Fst between {pair_text} is {maximum_row['fst']:.2f}."
    return f"Fst is {result.fst:.2f} over all groups, and is highest between {pair_text} ({maximum_row['fst']:.2f})."


@define_figure(
    Diversity,
    "fst",
    title="Fst between groups",
    table=_require_group_pairs,
    sentence=_describe_fst,
    method="""
    Weir and Cockerham's estimator divides the allele-frequency variance between groups by the total variance, after
    summing each over the markers. Fst is near 0 for samples from one population, where it can be slightly negative, and
    is 1 for groups that are fixed for different alleles.
    """,
)
def draw_fst(result: Diversity) -> hv.Overlay:
    pairs = _require_group_pairs(result).set_axis(["first", "second", "value"], axis=1)
    color_limit = max(pairs["value"].max(), 0.25)
    return draw_pair_matrix(
        pairs.assign(text=["" if np.isnan(value) else f"{value:.2f}" for value in pairs["value"]]),
        list(pd.unique(pairs[["first", "second"]].to_numpy().ravel())),
        pairs["value"] > 0.55 * color_limit,
        cmap=build_color_scale(BLUE_ANCHORS),
        clim=(0, color_limit),
        clabel="Fst",
        hover_tooltips=[("Groups", "@first and @second"), ("Fst", "@value{0.000}")],
    )


def _describe_heterozygosity(result: Diversity) -> str:
    table = result.table
    expected, observed = (
        (table[column] * table["lines"]).sum() / table["lines"].sum()
        for column in ("expected_heterozygosity", "observed_heterozygosity")
    )
    return f"Mean observed heterozygosity is {observed:.2f}. Random mating within groups would give {expected:.2f}."


@define_figure(
    Diversity,
    "heterozygosity",
    title="Heterozygosity",
    sentence=_describe_heterozygosity,
    method="""
    Expected heterozygosity is the mean of 2p(1 − p) over the markers, where p is the group's allele frequency. Observed
    heterozygosity is the probability that two alleles of one line differ. Polymorphic markers are those that
    have both alleles in the group.
    """,
)
def tabulate_heterozygosity(result: Diversity) -> pd.DataFrame:
    return result.table.round(3)

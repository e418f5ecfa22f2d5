"""Figures of one training set and of its expected reliability."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.plots.components import format_flag_columns
from gpviz.plots.figure import define_figure
from gpviz.plots.layers import draw_curves
from gpviz.plots.sampling.colors import get_method_colors
from gpviz.plots.style import LASSO_OPTIONS, NEUTRAL_COLOR, assign_colors, can_show_legend
from gpviz.sampling.design import Design
from gpviz.sampling.registry import get_method_label
from gpviz.sampling.reliability import ReliabilityCurve
from gpviz.structure.groups import format_group_name

_DENSE_PLOT_LINE_COUNT = 1000


def _build_training_table(result: Design) -> pd.DataFrame:
    return result.table.merge(result.panel[["line", "group"]], on="line")


def _draw_role_legend(color_map: dict[str, str], *, has_targets: bool, has_excluded: bool) -> hv.Points:
    """Draw points at NaN coordinates that give the legend an entry for each role and each group in `color_map`."""
    entries = [("Selected", NEUTRAL_COLOR, "circle", 1.0), ("Not selected", NEUTRAL_COLOR, "circle", 0.15)]
    if has_targets:
        entries.append(("Target", NEUTRAL_COLOR, "triangle", 0.15))
    if has_excluded:
        entries.append(("Excluded", NEUTRAL_COLOR, "square", 0.0))
    if len(color_map) > 1 and can_show_legend(color_map):
        entries += [(group, color, "circle", 1.0) for group, color in color_map.items()]
    table = pd.DataFrame(entries, columns=["key", "color", "shape", "fill"]).assign(PC1=np.nan, PC2=np.nan)
    return hv.Points(table, ["PC1", "PC2"], ["key", "shape", "fill"]).opts(
        color="key", cmap={label: color for label, color, *_ in entries}, marker="shape", fill_alpha="fill", size=8
    )


@define_figure(
    Design,
    "training-set",
    title="Lines selected for phenotyping",
    table=_build_training_table,
    method="""
    Every line is shown on the first two principal components of identity by state (IBS). Selection uses all components
    and no phenotypes. The CSV lists the selected lines.

    - **Optimized (Best)** adds the lines whose records most reduce the prediction error variance of differences between
      the target lines, then exchanges lines while that improves the set.
    - **CDmean (CD)** accepts random exchanges that increase the mean reliability of the unselected lines.
    - **Uniform (U)** selects lines that are at least a minimum distance apart. **Stratified uniform (SU)** does so
      within groups.
    - **Stratified (S)** samples at random within groups, in proportion to the logarithm of their sizes.
    - **Random (R)** samples at random from all lines.
    """,
)
def draw_training_set(result: Design) -> hv.Overlay:
    """Draw all lines without thinning, so that a lasso selection includes every line inside it."""
    panel = result.panel.sort_values("chosen", kind="stable")  # selected lines are drawn last, on top
    is_selected, is_excluded = panel["chosen"], panel["excluded"]
    is_target = panel["target"] & ~panel["target"].all()
    is_dense = len(panel) >= _DENSE_PLOT_LINE_COUNT
    roles = np.select(
        [panel["included"], is_selected, is_excluded], ["Required", "Selected", "Excluded"], "Not selected"
    )
    fill_alpha = np.where(is_selected, 1.0, np.where(is_excluded, 0, 0.15))
    lines = panel.assign(
        role=np.where(is_target, np.char.add(roles, ", target"), roles),
        shape=np.where(is_target, "triangle", np.where(is_excluded, "square", "circle")),
        size=np.where(is_selected, 9, 3 if is_dense else 6) + np.where(is_target, 2, 0),
        fill=fill_alpha,
        edge=np.where(is_selected | is_target, 0.9, 0.1 if is_dense else 0.4),
    ).astype({"group": str})
    color_map = assign_colors(panel["group"].cat.categories)
    points = hv.Points(lines, ["PC1", "PC2"], ["line", "group", "role", "shape", "size", "fill", "edge"]).opts(
        color="group",
        cmap=color_map,
        marker="shape",
        size="size",
        fill_alpha="fill",
        line_alpha="edge",
        show_legend=False,
        **LASSO_OPTIONS,
        hover_tooltips=[("Line", "@line"), ("Group", "@group"), ("Role", "@role")],
    )
    legend = _draw_role_legend(color_map, has_targets=is_target.any(), has_excluded=(is_excluded & ~is_target).any())
    return (points * legend).opts(xlabel="PC1 of IBS", ylabel="PC2 of IBS", padding=0.05)


def _describe_group_counts(result: Design) -> str:
    by_group = result.panel.groupby("group", observed=True)["chosen"]
    selected_counts, group_sizes = by_group.sum(), by_group.size()
    if len(group_sizes) == 1:
        return f"{selected_counts.sum():,} of {group_sizes.sum():,} lines are listed, in order of selection."
    group = (selected_counts / group_sizes).idxmax()
    return (
        f"The set includes lines from {np.count_nonzero(selected_counts)} of {len(group_sizes)} groups. The selected "
        f"fraction is highest in {format_group_name(group)} "
        f"({selected_counts[group]:,} of {group_sizes[group]:,} lines)."
    )


@define_figure(
    Design,
    "chosen-lines",
    title="Training-set list",
    table=_build_training_table,
    sentence=_describe_group_counts,
    method="""
    Required lines are listed first. For the **Optimized (Best)** and **Uniform (U)** methods, the other lines follow in
    order of selection.
    """,
)
def tabulate_training_set(result: Design) -> pd.DataFrame:
    table = _build_training_table(result)
    flag_columns = [column for column in ("included", "target") if not table[column].all()]
    return format_flag_columns(table[["pick", "line", "group", *flag_columns]])


@define_figure(
    ReliabilityCurve,
    "reliability",
    title="Expected reliability by training-set size",
    sentence=lambda result, size=None: result.summary(size),
    method="""
    Reliability is the expected squared correlation between GBLUP's prediction and a line's true breeding value. It is
    1 − PEV / genetic variance, where PEV is the prediction error variance, and is averaged over all target lines,
    including phenotyped ones. It depends only on the markers and the heritability. **Optimized (Best)** adds one line
    at a time, and **Random (R)** is the mean of ten random orders. The marker coverage gives the share of the
    genetic variance that the markers carry; the rest is known only from a line's own record.
    """,
)
def draw_reliability(result: ReliabilityCurve, size: int | None = None) -> hv.Overlay:
    headers = {"size": "lines", "best": get_method_label("best"), "random": get_method_label("r")}
    rows = result.table.rename(columns=headers).melt("lines", var_name="method", value_name="reliability")
    rows["point_size"] = np.where(rows["lines"] == size, 10, 2)
    color_map = get_method_colors(["best", "r"])
    tooltips = [("Method", "@method"), ("Lines", "@lines"), ("Reliability", "@reliability{0.000}")]
    points = hv.Points(rows, ["lines", "reliability"], ["method", "point_size"])
    points.opts(color="method", cmap=color_map, size="point_size", hover_tooltips=tooltips)
    return (draw_curves(rows, "lines", "reliability", color_map, label_column="method") * points).opts(
        xlabel="Training-set size (lines)",
        ylabel="Expected reliability of the targets",
        ylim=(0, min(1, max(1.12 * rows["reliability"].max(), 0.01))),
        xlim=(rows["lines"].min() - 1, 1.02 * rows["lines"].max()),
        legend_position="bottom_right",
    )

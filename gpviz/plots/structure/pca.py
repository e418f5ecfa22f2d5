"""Figures of principal components and of ancestry proportions."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.core.dataset import UNGROUPED
from gpviz.errors import InputError
from gpviz.messages import Option, format_count
from gpviz.plots.components import build_group_ticks
from gpviz.plots.figure import define_figure
from gpviz.plots.highlight import find_highlighted_rows
from gpviz.plots.style import (
    ACCENT_COLOR,
    LASSO_OPTIONS,
    NEUTRAL_COLOR,
    REFERENCE_LINE_OPTIONS,
    assign_colors,
    can_show_legend,
    iter_colors,
)
from gpviz.structure.ancestry import Ancestry
from gpviz.structure.axes import TRACY_WIDOM_5_PERCENT
from gpviz.structure.pca import PCA

_PCA_HEIGHT = 470
_MAX_SCREE_COMPONENTS = 20
_MAX_ANCESTRY_BARS = 1500
_SIGNIFICANCE_COLORS = {"Significant": ACCENT_COLOR, "Not significant": NEUTRAL_COLOR}


def _describe_pca(result: PCA, x: int = 1, y: int = 2) -> str:
    return (
        f"PC{x} explains {result.get_variance_share(x):.1%} of the variance among the {len(result.table):,} lines, "
        f"and PC{y} explains {result.get_variance_share(y):.1%}."
    )


@define_figure(
    PCA,
    "pca",
    title="Principal components of IBS",
    sentence=_describe_pca,
    method="""
    Identity by state (IBS) is (GG' + (1 − G)(1 − G)') / q, where G holds the dosages divided by the ploidy and q is the
    number of markers. The principal components (PCs) are the eigenvectors of that matrix after centring its rows and
    columns, each scaled by the square root of its eigenvalue. Lines that are close together share more alleles. Missing
    calls are imputed with the marker's mean.
    """,
)
def draw_pca(result: PCA, x: int = 1, y: int = 2) -> hv.Points:
    """Draw components `x` and `y` without thinning, so that a lasso selection includes every line inside it."""
    table = result.table.sort_values("group", kind="stable")
    if not {f"PC{x}", f"PC{y}"} <= set(table):
        component_count = table.shape[1] - 2
        raise InputError(
            "component_out_of_range",
            t"{Option('x')} and {Option('y')} must be from 1 to {component_count}, got {x} and {y}. "
            t"To plot later components, increase {Option('components')}.",
        )
    color_map = assign_colors(table["group"].cat.categories)
    scores = table[["line", "group"]].astype(str).assign(x=table[f"PC{x}"], y=table[f"PC{y}"])
    xlabel, ylabel = (f"PC{component} ({result.get_variance_share(component):.1%} of variance)" for component in (x, y))
    return hv.Points(scores, ["x", "y"], ["line", "group"]).opts(
        xlabel=xlabel,
        ylabel=ylabel,
        color="group",
        cmap=color_map,
        size=7 if len(table) < 1000 else 4,
        alpha=0.75,
        line_alpha=0,
        padding=0.05,
        height=_PCA_HEIGHT,
        show_legend=len(color_map) > 1 and can_show_legend(color_map),
        **LASSO_OPTIONS,
        hover_tooltips=[("Line", "@line"), ("Group", "@group"), (f"PC{x}", "@x{0.000}"), (f"PC{y}", "@y{0.000}")],
    )


def _draw_by_component(scree: pd.DataFrame, column: str, ylabel: str) -> hv.Overlay:
    """Draw `column` against the component number, coloured by the significance of the Tracy-Widom test."""
    rows = scree.assign(
        percent=100 * scree["share"], significance=np.where(scree["significant"], *_SIGNIFICANCE_COLORS)
    )
    tooltip_columns = [name for name in ("percent", "tracy_widom", "significance") if name != column]
    points = hv.Scatter(rows, "component", [column, *tooltip_columns]).opts(
        color="significance",
        cmap=_SIGNIFICANCE_COLORS,
        size=7,
        hover_tooltips=[("PC", "@component"), ("Variance", "@percent{0.00}%"), ("Tracy-Widom", "@tracy_widom{0.00}")],
    )
    curve = hv.Curve(rows, "component", column).opts(color=NEUTRAL_COLOR, line_width=1)
    return (curve * points).opts(xlabel="Principal component", ylabel=ylabel, xlim=(0, len(scree) + 1))


def _describe_scree(result: PCA) -> str:
    group_count = result.suggested_groups
    if group_count == 1:
        return "No eigenvalue is much larger than the next, which suggests a single group."
    return f"The eigenvalues drop steeply after PC{group_count - 1}, which suggests {group_count} groups."


@define_figure(
    PCA,
    "scree",
    title="Variance explained by each component",
    table=lambda result: result.scree,
    sentence=_describe_scree,
    method="""
    Each point is an eigenvalue divided by the sum of all eigenvalues. K distinct groups produce K − 1 large
    eigenvalues. The suggested number of groups therefore comes from the last steep drop (a ratio of 1.4 or more) among
    the first nine eigenvalues that pass the Tracy-Widom test at the 5% level. The search stops earlier at a drop whose
    preceding components explain a third of the total variance.
    """,
)
def draw_scree(result: PCA) -> hv.Overlay:
    overlay = _draw_by_component(result.scree.head(_MAX_SCREE_COMPONENTS), "percent", "Variance explained (%)")
    return overlay.opts(ylim=(0, 108 * result.get_variance_share(1)), legend_position="top_right")


def _describe_tracy_widom(result: PCA) -> str:
    significant_count = int(result.scree["significant"].sum())
    if significant_count == 0:
        return "No component is significant at the 5% level, which is consistent with a single population."
    if significant_count == len(result.scree):
        text = f"All {significant_count} tested components are significant at the 5% level."
    else:
        text = f"{format_count(significant_count, 'component is', 'components are')} significant at the 5% level."
    if significant_count >= result.suggested_groups:
        text += " Families and close relatives also produce significant components."
    return text


@define_figure(
    PCA,
    "tracy-widom",
    title="Tracy-Widom test of each component",
    table=lambda result: result.scree,
    sentence=_describe_tracy_widom,
    key="Dashed line: the critical value at the 5% level.",
    method="""
    Patterson's test compares an eigenvalue with the largest eigenvalue expected among unrelated lines. That eigenvalue
    is then removed, and the next is tested against the remaining ones. The dashed line is the critical value at the 5%
    level. Counting stops at the first component below it.
    """,
)
def draw_tracy_widom(result: PCA) -> hv.Overlay:
    overlay = _draw_by_component(result.scree, "tracy_widom", "Tracy-Widom statistic")
    critical_line = hv.HLine(TRACY_WIDOM_5_PERCENT).opts(**REFERENCE_LINE_OPTIONS)
    return (overlay * critical_line).opts(**overlay.opts.get("plot").kwargs)


@define_figure(
    PCA,
    "line-groups",
    title="Lines and their groups",
    sentence=lambda result: result.groups.summary(),
    method="""
    The groups in your data are used by default. If there are none, or if you set a number of groups, each line is
    assigned to the group of its largest ancestry proportion.
    """,
)
def tabulate_line_groups(result: PCA) -> pd.DataFrame:
    return result.table.iloc[:, :5]


def _assign_ancestry_colors(result: Ancestry) -> dict[str, str]:
    """Give each ancestry the colour of the group whose mean proportion of it exceeds 0.5, or else an unused colour."""
    group_means = result.shares.groupby(result.table["group"].array, observed=True).mean()
    group_means = group_means.drop(UNGROUPED, errors="ignore")
    group_colors = assign_colors(result.table["group"].cat.categories)
    matched_colors = {name: group_colors[means.idxmax()] for name, means in group_means.items() if means.max() > 0.5}
    used_colors = set((group_colors if can_show_legend(group_colors) else matched_colors).values())
    unused_colors = (color for color in iter_colors() if color not in used_colors)
    return {name: matched_colors.get(name) or next(unused_colors) for name in group_means}


@define_figure(
    Ancestry,
    "ancestry",
    title="Ancestry of each line",
    method="""
    Each bar is a line. Its genotypes (dosage / ploidy) are modelled as a mixture of the allele frequencies of a few
    ancestral populations, G = QF. The ancestry proportions Q sum to 1, the frequencies F lie between 0 and 1, and both
    are fitted by least squares. This is the model of STRUCTURE, fitted without MCMC. With more than 1,500 lines, an
    evenly spaced sample is shown; the CSV contains all lines.
    """,
)
def draw_ancestry(result: Ancestry) -> hv.Rectangles:
    table, shares = result.table, result.shares.to_numpy()
    group_codes, ancestry_count = table["group"].cat.codes.to_numpy(int), shares.shape[1]
    stride = 1 + (len(table) - 1) // _MAX_ANCESTRY_BARS
    line_order = np.lexsort((-shares.max(axis=1), shares.argmax(axis=1), group_codes))
    highlighted_rows = find_highlighted_rows(table.iloc[line_order])
    line_order = line_order[np.union1d(np.arange(0, len(table), stride), highlighted_rows)]
    table, shares, bar_count = table.iloc[line_order], shares[line_order], len(line_order)
    x0 = np.arange(bar_count) + group_codes[line_order] * bar_count * min(0.008, 0.1 / (group_codes.max() + 1))
    color_map = {
        name.replace("ancestry_", "Ancestry "): color for name, color in _assign_ancestry_colors(result).items()
    }
    bars = pd.DataFrame({column: np.tile(table[column].astype(str), ancestry_count) for column in ("line", "group")})
    bars = bars.assign(x0=np.tile(x0, ancestry_count), y1=shares.cumsum(axis=1).T.ravel(), share=shares.T.ravel())
    bars = bars.assign(x1=bars["x0"] + 1, y0=bars["y1"] - bars["share"], ancestry=np.repeat(list(color_map), bar_count))
    bars = bars[bars["share"] > 0]
    return hv.Rectangles(bars, ["x0", "y0", "x1", "y1"], ["line", "group", "ancestry", "share"]).opts(
        color="ancestry",
        cmap=color_map,
        line_color="ancestry",
        line_width=0.6,
        xlabel="Lines, by group",
        ylabel="Ancestry proportion",
        xticks=build_group_ticks(table["group"], x0 + 0.5, 0.06),
        padding=0,
        height=260,
        show_grid=False,
        show_legend=can_show_legend(color_map),
        tools=["xbox_select", "tap"],
        active_tools=["xbox_select"],
        hover_tooltips=[("Line", "@line"), ("Group", "@group"), ("Proportion", "@share{0%} from @ancestry")],
    )

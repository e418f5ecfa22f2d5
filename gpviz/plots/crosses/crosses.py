"""Figures of all candidate crosses, and of one cross. Each exists for a `CrossPrediction` and for a `MatingPlan`."""

from collections.abc import Sequence
from dataclasses import replace

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.crosses.mating import MatingPlan
from gpviz.crosses.prediction import CrossPrediction
from gpviz.errors import Unavailable
from gpviz.plots.components import BLUE_ANCHORS, COLORBAR_OPTIONS, build_color_scale, build_label_ticks, truncate_label
from gpviz.plots.figure import define_figure
from gpviz.plots.genome import format_chromosome_tick
from gpviz.plots.style import ACCENT_COLOR, HIGHLIGHT_COLOR, NEUTRAL_COLOR, PALETTE, REFERENCE_LINE_OPTIONS, thin_points

type CrossResult = CrossPrediction | MatingPlan
type ParentPair = Sequence[str] | None

_TOP_CROSS_COUNT = 10
_MAX_MATRIX_PARENTS = 50
_MAX_TABLE_ROWS = 5000
_MAX_CHROMOSOMES = 50
_COLUMNS = ["parent1", "parent2", "mean", "sd", "usefulness", "coancestry"]
_SELECTION_OPTIONS = {"tools": ["tap", "box_select"], "active_tools": ["tap"]}
_USEFULNESS_METHOD = """
    A cross's mean is the mean genomic estimated breeding value (GEBV) of its parents. Its standard deviation (SD) is
    that of its progeny's GEBVs, from the marker effects and the genetic map. Usefulness is the expected mean of the
    selected progeny: the mean plus the selection intensity times the SD. Predictions for parents that are unrelated to
    the training set are unreliable.
"""


def get_crosses(result: CrossResult) -> CrossPrediction:
    """Return the candidate crosses of `result`."""
    return result.crosses if isinstance(result, MatingPlan) else result


def get_criterion_subset(result: CrossResult) -> dict[str, str | None]:
    """Return the part of a figure's subset that names the trait or the index."""
    crosses = get_crosses(result)
    weights = crosses.settings["weights"]
    if weights is None:
        return {"Trait": crosses.criterion}
    return {"Trait": None, "Index": ", ".join(f"{trait} {weight:+g}" for trait, weight in weights.items())}


def format_value_label(result: CrossResult, quantity: str) -> str:
    """Return the axis label for `quantity`, with its units."""
    return f"{quantity} ({'trait' if get_crosses(result).settings['weights'] is None else 'index'} units)"


def _get_marked_crosses(result: CrossResult) -> tuple[pd.DataFrame, str]:
    if isinstance(result, MatingPlan):
        return result.table, "In the plan"
    return result.table.head(_TOP_CROSS_COUNT), "Most useful"


def _build_tooltips(crosses: CrossPrediction) -> list[tuple[str, str]]:
    variance_rows = [("SD", "@sd"), ("Usefulness", "@usefulness")] if crosses.has_variance else []
    return [("Cross", "@parent1 × @parent2"), ("Mean", "@mean"), *variance_rows, ("Coancestry", "@coancestry{0.00}")]


def _describe_crosses(result: CrossResult) -> str:
    crosses = get_crosses(result)
    return " ".join([crosses.describe_best_cross(), *map(str, crosses.warnings)])


@define_figure(
    CrossPrediction,
    "mean-sd",
    title="Mean and spread of each cross",
    table=lambda result: get_crosses(result).table,
    sentence=_describe_crosses,
    subset=get_criterion_subset,
    method=f"{_USEFULNESS_METHOD}\n    Overlapping points are thinned; the CSV contains all crosses.",
)
def draw_mean_sd(result: CrossResult) -> hv.Points:
    crosses, (marked, label) = get_crosses(result), _get_marked_crosses(result)
    x = "sd" if crosses.has_variance else "coancestry"
    others = thin_points(crosses.table[_COLUMNS], x, "mean")
    rows = pd.concat([marked[_COLUMNS].assign(role=label), others.assign(role="Other crosses")])
    rows = rows.drop_duplicates(["parent1", "parent2"])[::-1]
    return hv.Points(rows, [x, "mean"], [name for name in rows if name not in (x, "mean")]).opts(
        color="role",
        cmap={label: HIGHLIGHT_COLOR, "Other crosses": "#8DB4D2"},
        size=hv.dim("role").categorize({label: 9}, default=5),
        line_alpha=0,
        hover_tooltips=_build_tooltips(crosses),
        xlabel=format_value_label(result, "SD of progeny GEBV") if crosses.has_variance else "Parents' coancestry",
        ylabel=format_value_label(result, "Mean GEBV"),
        legend_position="bottom",
        **_SELECTION_OPTIONS,
    )


def _select_matrix_crosses(result: CrossResult) -> pd.DataFrame:
    """Return the crosses among the first `_MAX_MATRIX_PARENTS` parents to occur in the ranking."""
    crosses = get_crosses(result)
    parent_indices = pd.unique(crosses.pair_indices.ravel())[:_MAX_MATRIX_PARENTS]
    return crosses.table[np.isin(crosses.pair_indices, parent_indices).all(axis=1)]


def _describe_matrix(result: CrossResult) -> str:
    crosses = get_crosses(result)
    top_crosses = crosses.table.head(_TOP_CROSS_COUNT)
    counts = top_crosses[["parent1", "parent2"]].stack().value_counts()
    text = f"{counts.index[0]} is a parent in {counts.iloc[0]} of the {len(top_crosses)} best crosses."
    is_truncated = len(crosses.parents) > _MAX_MATRIX_PARENTS
    return f"{text} The {_MAX_MATRIX_PARENTS} parents with the best crosses are shown." if is_truncated else text


@define_figure(
    CrossPrediction,
    "cross-matrix",
    title="Usefulness of each pair of parents",
    key="Parents are in descending order of GEBV. Orange outlines mark the orange crosses of the scatter plot.",
    table=_select_matrix_crosses,
    sentence=_describe_matrix,
    subset=get_criterion_subset,
    method=_USEFULNESS_METHOD,
)
def draw_cross_matrix(result: CrossResult) -> hv.Overlay:
    crosses, cells = get_crosses(result), _select_matrix_crosses(result)[_COLUMNS]
    line_ids = pd.Index(crosses.parents["line"])
    x_ids, y_ids = (line_ids[line_ids.isin(cells[name])] for name in ("parent1", "parent2"))
    x, y = x_ids.get_indexer(cells["parent1"]), y_ids.get_indexer(cells["parent2"])
    cells, corners = cells.assign(x0=x - 0.5, y0=y - 0.5, x1=x + 0.5, y1=y + 0.5), ["x0", "y0", "x1", "y1"]
    grid = hv.Rectangles(cells, corners, _COLUMNS).opts(
        color="usefulness",
        cmap=build_color_scale(BLUE_ANCHORS),
        line_alpha=0,
        colorbar=True,
        colorbar_opts=COLORBAR_OPTIONS,
        clabel=format_value_label(result, "Usefulness" if crosses.has_variance else "Mean GEBV"),
        hover_tooltips=_build_tooltips(crosses),
        **_SELECTION_OPTIONS,
    )
    marked_cells = cells.merge(_get_marked_crosses(result)[0][["parent1", "parent2"]])[corners]
    outlines = hv.Rectangles(marked_cells, corners).opts(
        fill_alpha=0, line_color=HIGHLIGHT_COLOR, line_width=1.5, nonselection_fill_alpha=0
    )
    return (grid * outlines).opts(
        xticks=build_label_ticks(list(x_ids), 15),
        yticks=build_label_ticks(list(y_ids), 15),
        xrotation=90,
        xlim=(-0.5, len(x_ids) - 0.5),
        ylim=(-0.5, len(y_ids) - 0.5),
        xlabel="Parent 1",
        ylabel="Parent 2",
        invert_yaxis=True,
        show_grid=False,
        show_legend=False,
    )


def _select_cross(result: CrossResult, parents: ParentPair = None) -> pd.DataFrame:
    """Return the row of the cross between `parents`, or else the best cross of `result`."""
    crosses = get_crosses(result)
    return result.table.head(1) if parents is None else crosses.table.iloc[[crosses.locate_cross(parents)]]


def _get_cross_subset(result: CrossResult, parents: ParentPair = None) -> dict[str, str | None]:
    return get_criterion_subset(result) | {"Cross": " × ".join(_select_cross(result, parents).iloc[0, :2])}


def _describe_progeny(result: CrossResult, parents: ParentPair = None) -> str:
    cross = _select_cross(result, parents).iloc[0]
    text = f"The SD of the progeny's GEBVs is {cross['sd']:.3g}"
    if pd.notna(cross["true_sd"]):
        text += f", and the expected SD of their true genetic values is {cross['true_sd']:.3g}"
    return f"{text}. {get_crosses(result).describe_assumptions()}"


@define_figure(
    CrossPrediction,
    "progeny",
    title="Progeny of one cross",
    key="Dashed lines: the parents' GEBVs. Orange line: usefulness.",
    table=_select_cross,
    sentence=_describe_progeny,
    subset=_get_cross_subset,
    method=f"""{_USEFULNESS_METHOD}
    The true genetic SD adds the variance due to errors in the marker effects, from their posterior covariance under
    GBLUP. Selection on GEBV cannot use that part. Both curves are normal approximations.
    """,
)
def draw_progeny(result: CrossResult, parents: ParentPair = None) -> hv.Overlay:
    crosses, cross = get_crosses(result), _select_cross(result, parents).iloc[0]
    if not crosses.has_variance:
        raise Unavailable(crosses.warnings[0].code, t"{crosses.warnings[0]}")
    if not cross["sd"] > 0:
        raise Unavailable("no_segregation", t"No marker with an effect segregates in this cross.")
    z, layers = np.linspace(-3.5, 3.5, 141), []
    for column, label, color in (("sd", "GEBV", ACCENT_COLOR), ("true_sd", "True genetic value", PALETTE[2])):
        if pd.isna(cross[column]):
            continue
        densities = np.exp(-(z**2) / 2) / (np.sqrt(2 * np.pi) * cross[column])
        curve = hv.Curve((cross["mean"] + z * cross[column], densities), "value", "density", label=label)
        layers.append(curve.opts(color=color, line_width=2.5))
    parent_values = crosses.parents["value"].iloc[crosses.locate_parents(list(cross.iloc[:2]))]
    layers += [hv.VLine(value).opts(**REFERENCE_LINE_OPTIONS, apply_ranges=True) for value in parent_values]
    layers.append(hv.VLine(cross["usefulness"]).opts(color=HIGHLIGHT_COLOR, line_width=2))
    return hv.Overlay(layers).opts(
        xlabel=format_value_label(result, "Progeny value"), ylabel="Density", legend_position="bottom"
    )


def _compute_chromosome_values(result: CrossResult, parents: ParentPair = None) -> pd.DataFrame:
    return get_crosses(result).compute_chromosome_values(list(_select_cross(result, parents).iloc[0, :2]))


def _describe_chromosomes(result: CrossResult, parents: ParentPair = None) -> str:
    table = _compute_chromosome_values(result, parents)
    differences = np.diff(table["value"].to_numpy().reshape(-1, 2)).ravel()
    return (
        f"{table['line'][0]} has the higher value on {(differences < 0).sum()} of {len(differences)} chromosomes, and "
        f"{table['line'][1]} on {(differences > 0).sum()}."
    )


@define_figure(
    CrossPrediction,
    "chromosomes",
    title="What each parent brings",
    table=_compute_chromosome_values,
    sentence=_describe_chromosomes,
    subset=_get_cross_subset,
    method="""
    Each bar is the sum of dosage × effect over one chromosome of one parent, relative to the mean of all lines. A
    cross has the most to gain where its parents are better on different chromosomes. Of more than 50 chromosomes or
    scaffolds, those on which the parents differ most are shown.
    """,
)
def draw_chromosome_values(result: CrossResult, parents: ParentPair = None) -> hv.Overlay:
    table = _compute_chromosome_values(result, parents)
    differences = table.groupby("chromosome", sort=False)["value"].agg(np.ptp)
    table = table[table["chromosome"].isin(differences.nlargest(_MAX_CHROMOSOMES).index)]
    codes, names = pd.factorize(table["chromosome"])
    x0 = codes + np.resize([-0.38, 0], len(table))
    bars = table.assign(x0=x0, y0=0.0, x1=x0 + 0.38, y1=table["value"], parent=table["line"].map(truncate_label))
    rectangles = hv.Rectangles(bars, ["x0", "y0", "x1", "y1"], ["parent", "chromosome", "value"]).opts(
        color="parent",
        cmap=dict(zip(bars["parent"][:2], PALETTE, strict=False)),
        line_alpha=0,
        show_legend=True,
        hover_tooltips=[("Parent", "@parent"), ("Chromosome", "@chromosome"), ("Value", "@value")],
    )
    return (rectangles * hv.HLine(0).opts(color=NEUTRAL_COLOR, line_width=1)).opts(
        xticks=build_label_ticks(list(map(format_chromosome_tick, names)), 25),
        xlabel="Chromosome",
        ylabel=format_value_label(result, "Part of GEBV"),
        padding=(0.02, 0.08),
        legend_position="bottom",
    )


@define_figure(
    CrossPrediction,
    "cross-table",
    title="Crosses ranked",
    table=lambda result: get_crosses(result).table,
    sentence=lambda result: get_crosses(result).summary(),
    subset=get_criterion_subset,
    method=f"""{_USEFULNESS_METHOD}
    A trait's response is the change in its GEBV from selecting within the cross. The table shows the best
    {_MAX_TABLE_ROWS:,} crosses; the CSV contains all.
    """,
)
def tabulate_crosses(result: CrossResult) -> pd.DataFrame:
    return get_crosses(result).table.head(_MAX_TABLE_ROWS).dropna(axis=1, how="all")


CROSS_FIGURES = (draw_mean_sd, draw_cross_matrix, draw_progeny, draw_chromosome_values, tabulate_crosses)
PLAN_CROSS_FIGURES = tuple(
    replace(figure, result_type=MatingPlan, name=f"plan-{figure.name}") for figure in CROSS_FIGURES
)

"""Figures of hybrid predictions, and of their validation by the number of tested parents."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.hybrids.prediction import HybridPrediction
from gpviz.plots.components import BLUE_ANCHORS, COLORBAR_OPTIONS, build_color_scale, build_label_ticks
from gpviz.plots.figure import define_figure
from gpviz.plots.style import ACCENT_COLOR, HIGHLIGHT_COLOR, LASSO_OPTIONS, PALETTE
from gpviz.validation.parents import HybridValidation

_MAX_PARENTS_PER_AXIS = 150
_MODEL_METHOD = """
A hybrid's value is the mean, plus the general combining ability (GCA) of each parent, plus the specific combining
ability (SCA) of the pair. GCAs covary by the kinship within each pool of parents, and SCAs by the product of the two
kinships. REML estimates the variances from the tested hybrids.
"""


def _select_hybrids(result: HybridPrediction, trait: str | None = None) -> pd.DataFrame:
    return result.select_rows(result.table, trait)


def _select_parents(result: HybridPrediction, trait: str | None = None) -> pd.DataFrame:
    parents = result.select_rows(result.parents, trait)
    return parents.sort_values("gca", ascending=False, kind="stable")


@define_figure(
    HybridPrediction,
    "hybrid-matrix",
    title="Predicted value of each hybrid",
    key="Orange dots: tested hybrids. Parents are ordered by GCA, with the highest at the top left.",
    method=f"{_MODEL_METHOD}\nOf a pool with over 150 parents, the 75 at each end of the GCA ranking are drawn.",
    table=_select_hybrids,
    sentence=lambda result, trait=None: result.describe_trait(trait),
)
def draw_hybrid_matrix(result: HybridPrediction, trait: str | None = None) -> hv.Overlay:
    cells, parents = _select_hybrids(result, trait), _select_parents(result, trait)
    if parents["pool"].nunique() == 1:
        cells = pd.concat([cells, cells.rename(columns={"parent1": "parent2", "parent2": "parent1"})])
    axes = []
    for column in ("parent1", "parent2"):
        line_ids, half = list(parents["line"][parents["line"].isin(cells[column])]), _MAX_PARENTS_PER_AXIS // 2
        axes.append(pd.Index(line_ids[:half] + line_ids[half:][-half:]))
    x, y = axes[0].get_indexer(cells["parent1"]), axes[1].get_indexer(cells["parent2"])
    cells = cells.assign(x=x, y=y, x0=x - 0.5, y0=y - 0.5, x1=x + 0.5, y1=y + 0.5)[(x >= 0) & (y >= 0)]
    grid = hv.Rectangles(cells, ["x0", "y0", "x1", "y1"], ["parent1", "parent2", "prediction", "sca", "reliability"])
    grid.opts(
        color="prediction",
        cmap=build_color_scale(BLUE_ANCHORS),
        line_alpha=0,
        colorbar=True,
        colorbar_opts=COLORBAR_OPTIONS,
        clabel=result.find_trait(trait),
        hover_tooltips=[
            ("Hybrid", "@parent1 × @parent2"),
            ("Prediction", "@prediction{0,0.[000]}"),
            ("SCA", "@sca{0,0.[000]}"),
            ("Reliability", "@reliability{0.00}"),
        ],
    )
    tested = hv.Points(cells.loc[cells["observed"].notna(), ["x", "y"]], ["x", "y"]).opts(color=HIGHLIGHT_COLOR, size=3)
    return (grid * tested).opts(
        xticks=build_label_ticks(list(axes[0]), 60),
        yticks=build_label_ticks(list(axes[1]), 20),
        xrotation=90,
        xlim=(-0.5, len(axes[0]) - 0.5),
        ylim=(-0.5, len(axes[1]) - 0.5),
        xlabel="Parent 1",
        ylabel="Parent 2",
        invert_yaxis=True,
        show_grid=False,
        show_legend=False,
        height=440,
    )


def _describe_gca(result: HybridPrediction, trait: str | None = None) -> str:
    parents = _select_parents(result, trait)
    return f"GCA is highest for {parents['line'].iloc[0]} and lowest for {parents['line'].iloc[-1]}."


@define_figure(
    HybridPrediction,
    "parent-gca",
    title="General combining ability (GCA) of the parents",
    method=_MODEL_METHOD,
    table=_select_parents,
    sentence=_describe_gca,
)
def draw_parent_gca(result: HybridPrediction, trait: str | None = None) -> hv.Points:
    parents = _select_parents(result, trait).sort_values("pool", kind="stable")
    parents = parents.assign(pool="Pool " + parents["pool"].astype(str))
    return hv.Points(parents, ["gca", "reliability"], ["line", "pool", "tested_hybrids"]).opts(
        color="pool",
        cmap={"Pool 1": ACCENT_COLOR, "Pool 2": PALETTE[1]},
        size=7,
        padding=0.06,
        xlabel=f"GCA for {result.find_trait(trait)}",
        ylabel="Reliability",
        hover_tooltips=[("Line", "@line"), ("GCA", "@gca{0,0.[000]}"), ("Tested hybrids", "@tested_hybrids")],
        **LASSO_OPTIONS,
    )


def _rank_hybrids(result: HybridPrediction, trait: str | None = None) -> pd.DataFrame:
    return _select_hybrids(result, trait).sort_values("prediction", ascending=False, kind="stable")


def _describe_ranking(result: HybridPrediction, trait: str | None = None) -> str:
    top_rows = _rank_hybrids(result, trait).head(20)
    return f"Of the {len(top_rows)} highest predictions, {top_rows['observed'].isna().sum()} are of untested hybrids."


@define_figure(
    HybridPrediction,
    "hybrid-table",
    title="All hybrids",
    method=_MODEL_METHOD,
    table=_rank_hybrids,
    sentence=_describe_ranking,
)
def tabulate_hybrids(result: HybridPrediction, trait: str | None = None) -> pd.DataFrame:
    table = _rank_hybrids(result, trait).drop(columns=["line", "trait", "environment", "genotypic_value"])
    return table.rename(columns={"prediction": "Prediction", "gca1": "GCA 1", "gca2": "GCA 2", "sca": "SCA"})


@define_figure(
    HybridValidation,
    "ability-by-parents",
    title="Predictive ability by the number of tested parents",
    key="Dots: folds. Bars: their mean.",
    method="""
    Each fold holds out a share of the parents of each pool with all their hybrids, and the same share of the other
    hybrids. The test hybrids are then scored in three classes, by how many of their parents have a hybrid in the
    training set. The variances are estimated in each training set.
    """,
    table=lambda result, trait=None: result.get_trait_folds(trait),
    sentence=lambda result, trait=None: result.verdict(trait),
)
def draw_ability_by_parents(result: HybridValidation, trait: str | None = None) -> hv.Overlay:
    folds, means = result.get_trait_folds(trait), result.get_trait_means(trait)
    labels, positions = pd.Index(means["procedure"]), np.arange(len(means))
    folds = folds.assign(x=labels.get_indexer(folds["procedure"]) + np.resize(np.linspace(-0.2, 0.2, 11), len(folds)))
    bars = hv.Rectangles((positions - 0.3, 0 * positions, positions + 0.3, means["ability"].fillna(0).to_numpy()))
    points = hv.Points(folds, ["x", "ability"], ["n_test"]).opts(
        color=ACCENT_COLOR, size=5, hover_tooltips=[("Ability", "@ability{0.00}"), ("Test hybrids", "@n_test")]
    )
    return (bars.opts(color=ACCENT_COLOR, alpha=0.3, line_width=0) * points).opts(
        xticks=list(enumerate(labels)), xlabel="", ylabel="Predictive ability", show_legend=False
    )

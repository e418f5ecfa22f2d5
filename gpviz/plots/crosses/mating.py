"""The frontier of gain against diversity, and the tables of a mating plan."""

import holoviews as hv
import pandas as pd

from gpviz.crosses.mating import MatingPlan
from gpviz.plots.crosses.crosses import format_value_label, get_criterion_subset
from gpviz.plots.figure import define_figure
from gpviz.plots.style import ACCENT_COLOR, HIGHLIGHT_COLOR, NEUTRAL_COLOR, REFERENCE_LINE_OPTIONS

_PLAN_METHOD = """
    The plan maximizes the mean usefulness of its crosses, under a limit on the group coancestry of their parents.
    Group coancestry is the fraction of the expected heterozygosity of all lines that is lost, with each parent weighted
    by its number of crosses. Plans are found by simulated annealing, and the chosen one also by branch and bound.
    No plan can exceed the bound of the continuous relaxation, in which fractions of crosses are allowed.
"""


@define_figure(
    MatingPlan,
    "frontier",
    title="Gain against diversity",
    key="Dashed line: the limit on coancestry.",
    table=lambda result: result.frontier,
    sentence=lambda result: result.describe_plan(),
    subset=get_criterion_subset,
    method=_PLAN_METHOD,
)
def draw_frontier(result: MatingPlan) -> hv.Overlay:
    axes = ["coancestry", "usefulness"]
    tooltips = [("Group coancestry", "@coancestry{0.000}"), ("Mean usefulness", "@usefulness")]
    layers = [
        hv.Curve(result.frontier, *axes).opts(color=ACCENT_COLOR, line_width=1.5),
        hv.Points(result.frontier, axes, label="Best plans").opts(color=ACCENT_COLOR, size=6, hover_tooltips=tooltips),
        hv.VLine(result.max_coancestry).opts(**REFERENCE_LINE_OPTIONS),
        hv.Points([(result.max_coancestry, result.bound)], axes, label="Bound").opts(
            color=NEUTRAL_COLOR, marker="triangle", size=9
        ),
        hv.Points([(result.coancestry, result.usefulness)], axes, label="This plan").opts(
            color=HIGHLIGHT_COLOR, size=13, hover_tooltips=tooltips
        ),
    ]
    return hv.Overlay(layers).opts(
        xlabel="Group coancestry (fraction of diversity lost)",
        ylabel=format_value_label(result, "Mean usefulness" if result.crosses.has_variance else "Mean GEBV"),
        padding=0.06,
        legend_position="bottom",
    )


@define_figure(
    MatingPlan,
    "mating-plan",
    title="Mating plan",
    sentence=lambda result: result.summary(),
    subset=get_criterion_subset,
    method=_PLAN_METHOD,
)
def tabulate_plan(result: MatingPlan) -> pd.DataFrame:
    return result.table.dropna(axis=1, how="all")


def _describe_contributions(result: MatingPlan) -> str:
    parent = result.contributions.loc[result.contributions["crosses"].idxmax()]
    return f"{parent['line']} contributes the most: {parent['contribution']:.0%} of the next generation's genome."


@define_figure(
    MatingPlan,
    "contributions",
    title="Use of each parent",
    table=lambda result: result.contributions,
    sentence=_describe_contributions,
    subset=get_criterion_subset,
    method="A parent's contribution is its number of crosses divided by twice the number of crosses in the plan.",
)
def tabulate_contributions(result: MatingPlan) -> pd.DataFrame:
    return result.contributions

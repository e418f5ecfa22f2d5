"""Figures of the lesson on recurrent selection."""

import holoviews as hv

from gpviz.lessons.cycles import LINE_COUNT, MATING_PLAN, TRUNCATION, SelectionCycles
from gpviz.plots.layers import draw_curves
from gpviz.plots.lessons.common import apply_lesson_style, define_lesson_figure
from gpviz.plots.style import assign_colors

_STRATEGY_COLORS = assign_colors([TRUNCATION, MATING_PLAN])
_KEY = "Curves: means. Dots: single simulated programs."
_METHOD = f"""
Each cycle phenotypes and genotypes {LINE_COUNT} doubled haploids, and trains GBLUP on the last two cycles.
**Truncation** pairs the lines with the highest genomic estimated breeding values (GEBVs) at random. The **mating plan**
makes as many crosses, and maximizes their usefulness under the group coancestry that truncation had in that cycle.
At an even pace, that limit instead rises in equal steps to truncation's final value.
"""


def _draw_cycles(result: SelectionCycles, column: str, label: str) -> hv.Overlay:
    curves = draw_curves(result.means, "cycle", column, _STRATEGY_COLORS, "strategy", show_legend=True)
    points = hv.Points(result.table, ["cycle", column], ["strategy", "replicate"]).opts(
        color="strategy",
        cmap=_STRATEGY_COLORS,
        size=4,
        alpha=0.5,
        show_legend=False,
        hover_tooltips=[("Strategy", "@strategy"), ("Program", "@replicate"), ("Value", f"@{column}{{0.00}}")],
    )
    return apply_lesson_style(curves * points, xlabel="Cycle", ylabel=label, padding=0.04, legend_position="top")


@define_lesson_figure(
    SelectionCycles,
    "lesson-cycle-gain",
    title="True genetic gain",
    key=_KEY,
    method=_METHOD,
    sentence=lambda result: "The plan gains {:.2f} SD, and truncation {:.2f}.".format(*result.get_final_means("gain")),
)
def draw_gain(result: SelectionCycles) -> hv.Overlay:
    return _draw_cycles(result, "gain", "Gain (genetic SD of the founders)")


@define_lesson_figure(
    SelectionCycles,
    "lesson-cycle-diversity",
    title="Remaining diversity",
    key=_KEY,
    method=_METHOD,
    sentence=lambda result: "The plan keeps {:.0%}, and truncation {:.0%}.".format(
        *result.get_final_means("diversity")
    ),
)
def draw_diversity(result: SelectionCycles) -> hv.Overlay:
    return _draw_cycles(result, "diversity", "Expected heterozygosity (founders = 1)")

"""Figures of the lesson on the origin of LD: two figures of the Linkage page, with fixed axis limits."""

import holoviews as hv

from gpviz.lessons.ld import FAR_DISTANCE_BP, NEAR_DISTANCE_BP, LdOrigin
from gpviz.plots.lessons.common import apply_lesson_style, define_lesson_figure
from gpviz.plots.linkage.decay import draw_ld_decay
from gpviz.plots.linkage.tagging import draw_genome_tagging


@define_lesson_figure(
    LdOrigin,
    "lesson-decay",
    title=draw_ld_decay.title,
    method=draw_ld_decay.method,
    sentence=lambda result: (
        f"The mean r² is {result.interpolate_r2(NEAR_DISTANCE_BP):.2f} for markers 100 kb apart, "
        f"and {result.interpolate_r2(FAR_DISTANCE_BP):.2f} for markers 20 Mb apart."
    ),
)
def draw_decay(result: LdOrigin) -> hv.Overlay:
    y_max = max(0.5, 1.1 * result.table["r2"].max())
    return apply_lesson_style(draw_ld_decay.draw(result.decay), xlim=(4e4, 5e7), ylim=(0, y_max))


def _describe_tagging(result: LdOrigin) -> str:
    explanation = (
        "Crossovers are rarest in the middle of each chromosome."
        if result.generations
        else "At generation 0, this is due to sampling alone."
    )
    return f"The mean degree of tagging is {result.mean_tagging:.1f}. {explanation}"


@define_lesson_figure(
    LdOrigin,
    "lesson-tagging",
    title=draw_genome_tagging.title,
    method=draw_genome_tagging.method,
    table=lambda result: result.tagging.table,
    sentence=_describe_tagging,
)
def draw_tagging(result: LdOrigin) -> hv.Scatter:
    y_max = max(60, 1.05 * result.tagging.table["tagging"].max())
    return apply_lesson_style(draw_genome_tagging.draw(result.tagging), ylim=(0, y_max), size=4)

"""Figures of the lesson on accounting for LD."""

import holoviews as hv
import numpy as np

from gpviz.lessons.weighting import LdWeighting
from gpviz.plots.lessons.common import SCORES_METHOD, apply_lesson_style, define_lesson_figure, draw_scores
from gpviz.plots.style import HIGHLIGHT_COLOR, NEUTRAL_COLOR

_CHROMOSOME_WIDTH = 0.95  # of the unit interval that each chromosome occupies on the x axis


def _describe_qtl_tagging(result: LdWeighting) -> str:
    tagging = result.markers["tagging"]
    return (
        f"The mean degree of tagging is {tagging[result.markers['qtl']].mean():.1f} for the first trait's QTL, and "
        f"{tagging.mean():.1f} for all markers."
    )


@define_lesson_figure(
    LdWeighting,
    "lesson-qtl-tagging",
    title="QTL positions and degree of tagging",
    method="""
    A marker's degree of tagging is the sum of its r² with all markers on its chromosome. It is highest near the middle
    of each chromosome, where crossovers are rare. The quantitative trait loci (QTL) are sampled from the least tagged
    fifth of the markers (Weak), from all markers (Any), or from the most tagged fifth (Strong).
    """,
    table=lambda result: result.markers,
    sentence=_describe_qtl_tagging,
)
def draw_qtl_tagging(result: LdWeighting) -> hv.Points:
    markers = result.markers.sort_values("qtl", kind="stable")
    chromosomes = markers["chromosome"].cat
    markers = markers.assign(
        x=chromosomes.codes + markers["position"] / markers["position"].max() * _CHROMOSOME_WIDTH,
        locus_type=np.where(markers["qtl"], "QTL", "Marker"),
    )
    points = hv.Points(markers, ["x", "tagging"], ["marker", "locus_type"]).opts(
        color="locus_type",
        cmap={"Marker": NEUTRAL_COLOR, "QTL": HIGHLIGHT_COLOR},
        size=hv.dim("locus_type").categorize({"QTL": 9}, default=3),
        hover_tooltips=[("Marker", "@marker"), ("Tagging", "@tagging{0.0}")],
    )
    return apply_lesson_style(
        points,
        xticks=[(code + _CHROMOSOME_WIDTH / 2, name) for code, name in enumerate(chromosomes.categories)],
        ylim=(0, None),
        xlabel="Chromosome",
        ylabel="Degree of tagging",
        legend_position="top",
    )


@define_lesson_figure(
    LdWeighting,
    "lesson-transforms",
    title="GBLUP with and without LD weights",
    method=f"{SCORES_METHOD}\nBase uses unweighted markers. The LD transform weights the markers so that each marker's "
    "weighted degree of tagging is close to 1.",
    sentence=lambda result: (
        f"The true accuracy is {result.compute_mean('Base'):.2f} with unweighted markers (Base), and "
        f"{result.compute_mean('LD'):.2f} with LD weights."
    ),
)
def draw_transform_scores(result: LdWeighting) -> hv.Overlay:
    return draw_scores(result, "Transform")

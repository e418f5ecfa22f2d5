"""Figures of the lesson on the factors that determine accuracy."""

import holoviews as hv

from gpviz.lessons.accuracy import AccuracyFactors
from gpviz.lessons.scoring import MEASURE_LABELS, N_TRAITS
from gpviz.plots.lessons.common import (
    MEASURE_COLORS,
    SCORES_METHOD,
    apply_lesson_style,
    define_lesson_figure,
    draw_scores,
)
from gpviz.plots.style import NEUTRAL_COLOR


def _describe_learning_curve(result: AccuracyFactors) -> str:
    row = result.curve.set_index("size").loc[result.size]
    return (
        f"With {result.size} lines, the true accuracy is {row['accuracy']:.2f} and Daetwyler's formula gives "
        f"{row['expected']:.2f}. A real trial shows only the predictive ability, {row['ability']:.2f}."
    )


@define_lesson_figure(
    AccuracyFactors,
    "lesson-learning-curve",
    title="GBLUP accuracy by training-set size",
    method=f"""
    The curves are means over {N_TRAITS} simulated traits, on the same 200 test lines. Daetwyler's expected accuracy is
    √(N h² / (N h² + Me)) for N training lines and heritability h². Me, the effective number of independent chromosome
    segments, is the reciprocal of the variance of the genomic relationships. Predictive ability is about the accuracy
    times √h², because the test lines' phenotypes also contain error.
    """,
    table=lambda result: result.curve,
    sentence=_describe_learning_curve,
)
def draw_learning_curve(result: AccuracyFactors) -> hv.Overlay:
    means = result.curve
    curves = [
        hv.Curve((means["size"], means[measure]), label=label).opts(color=MEASURE_COLORS[label], line_width=3)
        for measure, label in MEASURE_LABELS.items()
    ]
    expected_curve = hv.Curve((means["size"], means["expected"]), label="Daetwyler")
    expected_curve.opts(color=NEUTRAL_COLOR, line_dash="dashed", line_width=2)
    current_means = means.loc[means["size"] == result.size, list(MEASURE_LABELS)]
    current_means = current_means.rename(columns=MEASURE_LABELS).melt(var_name="measure")
    points = hv.Scatter((result.size, current_means["value"], current_means["measure"]), "x", ["y", "measure"]).opts(
        color="measure", cmap=MEASURE_COLORS, size=13, show_legend=False, hover_tooltips=[("r", "@y{0.00}")]
    )
    return apply_lesson_style(
        hv.Overlay([*curves, expected_curve, points]),
        xlim=(0, 415),
        ylim=(-0.05, 1),
        xlabel="Training-set size (lines)",
        ylabel="Correlation",
        legend_position="top",
    )


@define_lesson_figure(
    AccuracyFactors,
    "lesson-qtl-models",
    title="Accuracy with and without QTL detection",
    method=f"{SCORES_METHOD}\nGBLUP assumes that all markers have effects of equal variance. QGBLUP first runs an "
    "association scan on the training lines, and fits a separate variance for each quantitative trait locus (QTL) that "
    "it detects.",
    sentence=lambda result: (
        f"With {result.n_qtl} QTL, the accuracy is {result.compute_mean('GBLUP'):.2f} for GBLUP and "
        f"{result.compute_mean('QGBLUP'):.2f} for QGBLUP, which detects QTL first."
    ),
)
def draw_qtl_models(result: AccuracyFactors) -> hv.Overlay:
    return draw_scores(result, "Model")

"""Figures of the lesson on validation pitfalls. Each pitfall has one figure for the wrong way and one for the right."""

from collections.abc import Callable
from typing import Any

import holoviews as hv

from gpviz.core.result import Result
from gpviz.lessons.pitfalls import RIGHT, WRONG, MarkerPitfall, PitfallPredictions, ScoringPitfall, StructurePitfall
from gpviz.plots.figure import Figure
from gpviz.plots.lessons.common import SCORES_METHOD, apply_lesson_style, define_lesson_figure, draw_scores
from gpviz.plots.lessons.training import METHOD_TICK_LABELS
from gpviz.plots.style import assign_colors

_CV_METHOD = "GBLUP is evaluated by five-fold cross-validation on 200 simulated lines."


def _draw_predictions(result: PitfallPredictions, way: str) -> hv.Points:
    # The dashboard treats a column named `line` as selectable, and these lines must not be.
    rows = result.table[result.table["way"] == way].rename(columns={"line": "name"})
    groups = list(rows["group"].unique())
    points = hv.Points(rows, ["predicted", "observed"], ["name", "group"]).opts(
        color="group",
        cmap=assign_colors(groups),
        size=7,
        alpha=0.7,
        show_legend=len(groups) > 1,
        hover_tooltips=[("Line", "@name"), ("Predicted", "@predicted{0.0}"), ("Observed", "@observed{0.0}")],
    )
    quantity = "value − group mean" if isinstance(result, StructurePitfall) and way == RIGHT else "value"
    return apply_lesson_style(
        points, xlabel=f"Predicted {quantity}", ylabel=f"Observed {quantity}", legend_position="top"
    )


def _describe_predictions(result: PitfallPredictions, way: str) -> str:
    return (
        f"The predictive ability is {result.compute_ability(way):z.2f}, "
        f"and the true accuracy is {result.compute_accuracy(way):z.2f}."
    )


def _draw_method_scores(result: ScoringPitfall, way: str) -> hv.Overlay:
    return draw_scores(result.select_way(way), "Training-set method", METHOD_TICK_LABELS)


def _describe_method_scores(result: ScoringPitfall, way: str) -> str:
    scores = result.select_way(way)
    return (
        f"The predictive ability is {scores.compute_mean('U', 'ability'):.2f} for Uniform (U), "
        f"and {scores.compute_mean('R', 'ability'):.2f} for Random (R)."
    )


def _create_figure_pair(
    result_type: type[Result],
    topic: str,
    draw: Callable[[Any, str], Any],
    describe: Callable[[Any, str], str],
    texts: dict[str, tuple[str, str]],
) -> list[Figure]:
    """Define a figure for each way in `texts`, which maps `WRONG` and `RIGHT` to a title and a method text."""

    def create_figure(way: str, title: str, method: str) -> Figure:
        return define_lesson_figure(
            result_type,
            f"lesson-{topic}-{way.lower()}",
            title=f"{way}: {title}",
            method=method,
            table=lambda result: result.table[result.table["way"] == way],
            sentence=lambda result: describe(result, way),
        )(lambda result: draw(result, way))

    return [create_figure(way, title, method) for way, (title, method) in texts.items()]


MARKER_FIGURES = _create_figure_pair(
    MarkerPitfall,
    "markers",
    _draw_predictions,
    _describe_predictions,
    {
        WRONG: (
            "select markers, then split",
            f"{_CV_METHOD} The most strongly associated of 3,000 markers are selected using **all** lines, so the test "
            "lines' phenotypes influence the selection.",
        ),
        RIGHT: (
            "split, then select markers",
            f"{_CV_METHOD} Markers are selected separately in each fold, using only its training lines. `gpviz.cv` "
            "always does this.",
        ),
    },
)
STRUCTURE_FIGURES = _create_figure_pair(
    StructurePitfall,
    "structure",
    _draw_predictions,
    _describe_predictions,
    {
        WRONG: (
            "pool the groups",
            f"{_CV_METHOD} The markers distinguish the two groups, so the correlation over all lines includes the "
            "difference between the group means.",
        ),
        RIGHT: (
            "score within the groups",
            f"{_CV_METHOD} The predictions are the same, but each group's mean is subtracted on both axes. `gpviz.cv` "
            "reports both the pooled and the within-group predictive ability.",
        ),
    },
)
SCORING_FIGURES = _create_figure_pair(
    ScoringPitfall,
    "leftovers",
    _draw_method_scores,
    _describe_method_scores,
    {
        WRONG: (
            "test on the unselected lines",
            f"{SCORES_METHOD}\nUniform (U) sampling avoids near-duplicates, so the lines that it does not select tend "
            "to have a sister line in the training set.",
        ),
        RIGHT: (
            "test every set on the same lines",
            f"{SCORES_METHOD}\nThe 60 test lines are held out before any method selects its training set, as in "
            "`gpviz.compare_designs`.",
        ),
    },
)

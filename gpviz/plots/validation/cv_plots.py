"""The plots of a cross-validation: per-fold abilities, and observed against predicted values."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.models import HoverTool

from gpviz.errors import Unavailable
from gpviz.messages import Option
from gpviz.plots.figure import define_figure
from gpviz.plots.style import (
    FIGURE_HEIGHT,
    LASSO_OPTIONS,
    NEUTRAL_COLOR,
    PALETTE,
    REFERENCE_LINE_OPTIONS,
    assign_colors,
    can_show_legend,
    thin_points,
)
from gpviz.validation.cv_notes import format_p_value
from gpviz.validation.cv_result import CrossValidation

IDENTITY_KEY = "Points: lines. Dashed line: observed equals predicted."

_MEASURE_LABELS = {"ability": "Predictive ability", "ability_within": "Within groups", "accuracy": "True accuracy"}
_BASELINE_LABEL = "Group means alone"
_MEASURE_COLORS = {**dict(zip(_MEASURE_LABELS.values(), PALETTE, strict=False)), _BASELINE_LABEL: NEUTRAL_COLOR}
_MAX_DETAILED_PROCEDURES = 6  # with more, each procedure has one box and a one-line tick label
_DETAILED_ROW_HEIGHT = 66
_MAX_POINTS = 3000
_JITTER_STEP = 0.618  # multiples of the golden ratio spread evenly over [0, 1)


def _get_compared_folds(result: CrossValidation, trait: str | None = None) -> pd.DataFrame:
    folds = result.get_trait_folds(trait)
    return folds[folds["procedure"].isin(result.get_compared_means(trait)["procedure"])]


def _build_fold_points(result: CrossValidation, trait: str | None, procedures: list[str]) -> pd.DataFrame:
    """Build one row for each fold and measure, with its correlation `r` and the `y` and `half_height` of its box."""
    folds, measures = _get_compared_folds(result, trait), ["ability"]
    if len(procedures) <= _MAX_DETAILED_PROCEDURES:
        measures += [name for name in ("ability_within", "accuracy") if folds[name].notna().any()]
    fold_names = folds.get(
        "group", folds.get("year", folds["fold"].astype(str) + " of repeat " + folds["repeat"].astype(str))
    )
    points = folds.assign(test=fold_names).melt(["procedure", "test"], measures, "measure", "r").dropna(subset="r")
    box_spacing = 0.72 / len(measures)
    offset = (points["measure"].map(measures.index) - (len(measures) - 1) / 2) * box_spacing
    y = -points["procedure"].map(procedures.index) - offset
    return points.assign(
        y=y.astype(float), half_height=0.38 * box_spacing, measure=points["measure"].map(_MEASURE_LABELS)
    )


def _build_boxes(points: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Build the rectangles of the boxplots, and the segments of their whiskers and medians."""
    boxes, segments = [], []
    for (y, half_height, measure), values in points.groupby(["y", "half_height", "measure"])["r"]:
        q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75])
        inliers = values[values.between(q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1))]
        bottom, top, color = y - half_height, y + half_height, _MEASURE_COLORS[measure]
        boxes.append((q1, bottom, q3, top, color))
        strokes = [(inliers.min(), y, q1, y, 1.2), (q3, y, inliers.max(), y, 1.2), (median, bottom, median, top, 3)]
        segments += [(*stroke, color, "solid") for stroke in strokes]
    corners = ["x0", "y0", "x1", "y1"]
    return (
        pd.DataFrame(boxes, columns=[*corners, "color"]),
        pd.DataFrame(segments, columns=[*corners, "width", "color", "dash"]),
    )


def _format_tick_label(mean: Any, *, is_multiline: bool) -> str:
    """Format the procedure of `mean`, a row of `CrossValidation.means`, with its p-value and undefined folds."""
    remarks = [format_p_value(mean.p)] if pd.notna(mean.p) else []
    if pd.notna(mean.auc):
        remarks.append(f"AUC {mean.auc:.2f}")
    if mean.undefined:
        remarks.append(f"{mean.undefined} undefined")
    name = mean.procedure.replace(", ", ",\n") if is_multiline else mean.procedure
    if not remarks:
        return name
    return f"{name}\n{', '.join(remarks)}" if is_multiline else f"{name} ({', '.join(remarks)})"


@define_figure(
    CrossValidation,
    "abilities",
    title="Predictive ability",
    key="Points: test folds. Boxes: median and interquartile range.",
    method="""
    Each point is one test fold: the correlation between the predicted and observed values of its lines. Every step
    that uses phenotypes is fitted without the test fold, and all procedures share their folds. Boxes span the
    interquartile range.

    **Within groups** is the correlation after subtracting each group's mean. **Group means alone** predicts each line
    by its group's training mean, so a predictive ability up to that line needs no markers. **True accuracy** is the
    correlation with the simulated genetic values in the tested environment.

    The p-values are from two-sided paired Dunnett tests against Base – GBLUP on Fisher's z scale. They are corrected
    for overlapping training sets and adjusted for the number of procedures. After a two-step selection, the transform
    is tested against Base, and then the model against GBLUP.
    """,
    table=_get_compared_folds,
    sentence=CrossValidation.verdict,
)
def draw_abilities(result: CrossValidation, trait: str | None = None) -> Any:
    """Draw a boxplot of the per-fold correlations for each procedure."""
    means = result.get_compared_means(trait)
    procedures = list(means["procedure"])
    points = _build_fold_points(result, trait, procedures)
    if points.empty:
        raise result.create_no_ability_error(trait)
    boxes, segments = _build_boxes(points)
    points = points.iloc[:: 1 + len(points) // _MAX_POINTS]
    jitter = np.arange(len(points)) * _JITTER_STEP % 1 - 0.5
    points = points.assign(y=points["y"] + points["half_height"] * 1.3 * jitter)
    bottom, top = 0.5 - len(procedures), 0.5
    if pd.notna(baseline := means["baseline"].iloc[0]):
        segments.loc[len(segments)] = (baseline, bottom, baseline, top, 1.5, NEUTRAL_COLOR, "dashed")
        labels = {"procedure": _BASELINE_LABEL, "test": "mean of all", "measure": _BASELINE_LABEL}
        points = pd.concat([points, pd.DataFrame([{**labels, "r": baseline, "y": top - 0.02}])])
    hover = HoverTool(tooltips=[("Procedure", "@procedure"), ("Test fold", "@test"), ("Correlation", "@r{0.000}")])
    axes = [("r", "Correlation in the test fold (r)"), ("y", "Procedure")]
    scatter = hv.Points(points, axes, ["measure", "procedure", "test"])
    overlay = (
        scatter.opts(color="measure", cmap=_MEASURE_COLORS, size=4, alpha=0.6, line_alpha=0, tools=[hover])
        * hv.Rectangles(boxes, vdims="color").opts(color="color", line_color="color", fill_alpha=0.2)
        * hv.Segments(segments, vdims=["width", "color", "dash"]).opts(
            color="color", line_width="width", line_dash="dash"
        )
    )
    is_multiline = len(procedures) <= _MAX_DETAILED_PROCEDURES
    tick_labels = [_format_tick_label(mean, is_multiline=is_multiline) for mean in means.itertuples()]
    return overlay.opts(
        yticks=[(-index, label) for index, label in enumerate(tick_labels)],
        ylim=(bottom, top),
        padding=(0.05, 0),
        ylabel="",
        height=max(FIGURE_HEIGHT, 110 + (_DETAILED_ROW_HEIGHT if is_multiline else 26) * len(procedures)),
        show_legend=points["measure"].nunique() > 1,
        legend_position="bottom",
        legend_cols=2,
        gridstyle={"ygrid_visible": False},
    )


@define_figure(
    CrossValidation,
    "years",
    title="Forward validation by year",
    method="""
    Each year's new lines are predicted from the records of all earlier years, as a breeding programme would have done.
    The line values are estimated from the earlier years alone for training, and from that year alone for testing.
    Random folds mix the years and their families, so they usually give a higher predictive ability.
    """,
    table=CrossValidation.get_trait_folds,
    sentence=CrossValidation.verdict,
)
def draw_years(result: CrossValidation, trait: str | None = None) -> Any:
    """Draw the ability of each procedure against the predicted year."""
    if result.split != "forward":
        raise Unavailable("not_forward_validation", t"This figure needs {Option('split', 'forward')}.")
    folds = result.get_trait_folds(trait).dropna(subset="ability")
    if folds.empty:
        raise result.create_no_ability_error(trait)
    years, procedures = folds.drop_duplicates("fold"), list(result.procedures["procedure"])
    offsets = (folds["procedure"].map(procedures.index) - (len(procedures) - 1) / 2) * 0.4 / len(procedures)
    tooltips = [("Procedure", "@procedure"), ("Year", "@year"), ("New lines", "@n_test"), ("r", "@ability{0.000}")]
    points = hv.Points(folds.assign(x=folds["fold"] + offsets), ["x", "ability"], ["procedure", "year", "n_test"]).opts(
        color="procedure",
        cmap=assign_colors(procedures),
        size=10,
        hover_tooltips=tooltips,
        show_legend=len(procedures) > 1 and can_show_legend(procedures),
    )
    x_range = years["fold"].min() - 0.5, years["fold"].max() + 0.5
    zero_line = hv.Curve((x_range, (0, 0)), "x", "ability").opts(**REFERENCE_LINE_OPTIONS)
    return (points * zero_line).opts(
        xticks=list(zip(years["fold"], years["year"], strict=True)),
        xlabel="Predicted year",
        ylabel="Predictive ability (r)",
        padding=(0, 0.1),
        legend_position="bottom",
    )


def _describe_calibration(result: CrossValidation, trait: str | None = None, procedure: str | None = None) -> str:
    rows = result.get_out_of_fold_predictions(trait, procedure)
    slope = result.compute_calibration_slope(trait, procedure)
    text = f"{rows['procedure'].iloc[0]} predicts each of {len(rows):,} lines without its own phenotype."
    if np.isnan(slope) or abs(slope) > 5:
        return f"{text} Its predictions hardly differ within a fold."
    return f"{text} The slope of observed on predicted values is {slope:.2f}; 1 is ideal."


@define_figure(
    CrossValidation,
    "observed",
    title="Observed against predicted",
    key=IDENTITY_KEY,
    method="""
    Each line is predicted once, in the first repeat, by a model that was trained without its fold. By default the
    procedure is the one with the highest mean predictive ability. On the dashed line, the predicted and observed
    values are equal. The slope is estimated within folds; under 1, the predictions are too widely spread.
    """,
    table=CrossValidation.get_out_of_fold_predictions,
    sentence=_describe_calibration,
)
def draw_observed(result: CrossValidation, trait: str | None = None, procedure: str | None = None) -> Any:
    """Draw the observed values against the out-of-fold predictions of `procedure`."""
    return build_prediction_scatter(result.get_out_of_fold_predictions(trait, procedure), result.find_trait(trait))


def build_prediction_scatter(rows: pd.DataFrame, trait: str) -> Any:
    """Build a scatter plot of `rows`, which has the columns `line`, `group` (categorical), `predicted`, `observed`."""
    rows = rows.dropna(subset="predicted")
    if rows.empty:
        raise Unavailable("no_predictions", t"This procedure made no predictions. Choose another.")
    groups = rows["group"].cat.categories
    rows = thin_points(rows, "predicted", "observed").sort_values("group").astype({"group": str})
    # Padding keeps the x axis from magnifying rounding error when the predictions are nearly constant.
    padding = max(0.02 * np.ptp(rows["observed"]) - np.ptp(rows["predicted"]), 0)
    x_range = rows["predicted"].min() - padding, rows["predicted"].max() + padding
    tooltips = [("Line", "@line"), ("Group", "@group"), ("Predicted", "@predicted"), ("Observed", "@observed")]
    points = hv.Points(rows, ["predicted", "observed"], ["line", "group"]).opts(
        color="group",
        cmap=assign_colors(groups),
        size=6 if len(rows) < 1000 else 3,
        alpha=0.8,
        line_alpha=0,
        hover_tooltips=tooltips,
        **LASSO_OPTIONS,
        show_legend=len(groups) > 1 and can_show_legend(groups),
    )
    identity_line = hv.Curve((x_range, x_range), "predicted", "observed").opts(**REFERENCE_LINE_OPTIONS)
    return (points * identity_line).opts(xlabel=f"Predicted {trait}", ylabel=f"Observed {trait}", padding=0.05)

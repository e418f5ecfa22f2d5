"""The plots of a design study. `trait=None` averages over traits; any other None option takes its first value."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.errors import Unavailable
from gpviz.plots.components import truncate_label
from gpviz.plots.figure import define_figure
from gpviz.plots.layers import compute_dodge_offsets, draw_curves
from gpviz.plots.sampling.colors import get_method_colors
from gpviz.plots.style import NEUTRAL_COLOR
from gpviz.plots.validation.cv_plots import IDENTITY_KEY, build_prediction_scatter
from gpviz.plots.validation.design_common import METHOD_TEXT, define_subset, select_rows
from gpviz.sampling.registry import get_method_label
from gpviz.validation.design_study_result import SIGNIFICANCE_LEVEL, DesignStudy
from gpviz.validation.design_tables import SCORING_LABELS, get_model_label, summarize_realizations

_MEASURE_LABELS = {"ability": "Predictive ability", "within_groups": "Predictive ability within groups"}
_DEFAULT_FIT_FILTERS = dict.fromkeys(("scoring", "trait", "model", "size", "method"))
_MAX_TICK_LENGTH = 26


def _compute_means(result: DesignStudy, by: list[str], trait: str | None, measure: str, **filters: Any) -> pd.DataFrame:
    """Compute the defined means of `measure`, as the column `r`, over the fits that match `filters`."""
    rows = select_rows(result.table, **filters, **({} if trait is None else {"trait": trait}))
    means = summarize_realizations(rows, by, measure).rename(columns={measure: "r"}).dropna(subset="r")
    if means.empty:
        reason = next(iter(rows["undefined"].dropna()), "too few lines")
        raise Unavailable("no_defined_ability", t"No predictive ability is defined here: {reason}.")
    return means


def _build_export_table(result: DesignStudy, trait: str | None, measure: str, **filters: Any) -> pd.DataFrame:
    """Return the plotted means with the columns that identify them. `trait` is "mean of all" for several traits."""
    means = _compute_means(result, ["scoring", "model", "size", "method"], trait, measure, **filters)
    traits = result.table["trait"].unique()
    means.insert(0, "trait", trait or (traits[0] if len(traits) == 1 else "mean of all"))
    return means.rename(columns={"r": measure})


def _select_means_by_size(
    result: DesignStudy,
    trait: str | None = None,
    model: str | None = None,
    scoring: str | None = None,
    measure: str = "ability",
    size: int | None = None,
) -> pd.DataFrame:
    return _build_export_table(result, trait, measure, scoring=scoring, model=model)


def _select_means_at_size(
    result: DesignStudy,
    trait: str | None = None,
    model: str | None = None,
    size: int | None = None,
    measure: str = "ability",
) -> pd.DataFrame:
    return _build_export_table(result, trait, measure, model=model, size=size)


def _format_caption(result: DesignStudy, finding: str, measure: str) -> str:
    return result.append_notes(finding if measure == "ability" else f"Within groups: {finding}")


def _describe_leader(
    result: DesignStudy,
    trait: str | None = None,
    model: str | None = None,
    scoring: str | None = None,
    measure: str = "ability",
    size: int | None = None,
) -> str:
    return _format_caption(result, result.select_measure(trait, measure).verdict(scoring, model, size), measure)


@define_figure(
    DesignStudy,
    "ability-by-size",
    title="Predictive ability against size",
    key="Points: means. Bars: 10th to 90th percentile of the realizations.",
    subset=define_subset("model"),
    table=_select_means_by_size,
    sentence=_describe_leader,
    method=f"{METHOD_TEXT}    The bars run from the 10th to the 90th percentile of the realizations.",
)
def draw_ability_by_size(
    result: DesignStudy,
    trait: str | None = None,
    model: str | None = None,
    scoring: str | None = None,
    measure: str = "ability",
    size: int | None = None,
) -> Any:
    """Draw the mean of `measure` against training-set size, by method. The sentence is for `size`."""
    rows = _compute_means(result, ["method", "size"], trait, measure, scoring=scoring, model=model)
    color_map, sizes = get_method_colors(rows["method"].unique()), np.unique(rows["size"])
    size_step = np.diff(sizes).min() if len(sizes) > 1 else 1
    x = rows["size"] + compute_dodge_offsets(rows["method"], 0.25 * size_step)
    labels = rows["method"].map(get_method_label)
    rows = rows.assign(x=x, x1=x, method=labels, color=labels.map(color_map))
    bars = hv.Segments(rows, ["x", "low", "x1", "high"], "color").opts(color="color", line_width=1.5, alpha=0.45)
    tooltips = [
        ("Method", "@method"),
        ("Lines", "@size"),
        ("Predictive ability", "@r{0.000} ± @se{0.000}"),
        ("Undefined", "@undefined"),
    ]
    points = hv.Points(rows, ["x", "r"], ["method", "size", "se", "undefined"])
    points.opts(color="method", cmap=color_map, size=7, hover_tooltips=tooltips)
    curves = draw_curves(rows.sort_values("size"), "x", "r", color_map, label_column="method")
    y_min, y_max = rows[["low", "r"]].min(axis=None), rows[["high", "r"]].max(axis=None)
    margin = 0.05 * (y_max - y_min) or 0.05
    return (curves * bars * points).opts(
        xticks=sizes.tolist(),
        xlim=(sizes[0] - 0.3 * size_step, sizes[-1] + 0.3 * size_step),
        ylim=(y_min - margin, y_max + margin),
        xlabel="Lines in the training set",
        ylabel=f"{_MEASURE_LABELS[measure]} (r)",
    )


def _describe_tests(savings: pd.DataFrame) -> str:
    """List the methods of `savings` that are significantly better than, similar to, and worse than random sets."""
    labels, is_significant = savings["method"].map(get_method_label), savings["p"] < SIGNIFICANCE_LEVEL
    outcomes = {
        "Better than random": is_significant & (savings["gain"] > 0),
        "Not significantly different from random": ~is_significant,
        "Worse than random": is_significant & (savings["gain"] < 0),
    }
    findings = " ".join(f"{outcome}: {'; '.join(labels[mask])}." for outcome, mask in outcomes.items() if mask.any())
    return f"Paired tests of sets of {savings['size'].iloc[0]:,} lines. {findings}"


def _describe_ranking(
    result: DesignStudy,
    trait: str | None = None,
    model: str | None = None,
    size: int | None = None,
    measure: str = "ability",
) -> str:
    study = result.select_measure(trait, measure)
    rows = select_rows(study.savings, model=model, size=size).dropna(subset="ability")
    by_scoring = rows.pivot(index="method", columns="scoring", values="ability").dropna()
    if by_scoring.shape[1] < 2 or by_scoring.empty:
        tested = rows[rows["method"] != "r"].dropna(subset="gain_se")
        finding = study.verdict(None, model, size) if tested.empty or study.is_provisional else _describe_tests(tested)
    else:
        method = (by_scoring["leftover"] - by_scoring["common"]).abs().idxmax()
        finding = (
            f"With {rows['size'].iloc[0]:,} lines, the scoring matters most for {get_method_label(method)}: "
            f"{by_scoring['leftover'][method]:.2f} on its own leftovers, and {by_scoring['common'][method]:.2f} on "
            "common test sets."
        )
    return _format_caption(result, finding, measure)


@define_figure(
    DesignStudy,
    "method-ranking",
    title="The methods at one size",
    key="Points: means. Bars: two standard errors on each side.",
    subset=define_subset("model", "size"),
    table=_select_means_at_size,
    sentence=_describe_ranking,
    method=f"""{METHOD_TEXT}
    The bars extend two standard errors each way. Each method is compared with random sampling by Dunnett's paired test
    at a significance level of {SIGNIFICANCE_LEVEL}.
    """,
)
def draw_ranking(
    result: DesignStudy,
    trait: str | None = None,
    model: str | None = None,
    size: int | None = None,
    measure: str = "ability",
) -> Any:
    """Draw the mean of `measure` for each method at one `size`, in descending order."""
    rows = _compute_means(result, ["scoring", "method"], trait, measure, model=model, size=size)
    methods = list(dict.fromkeys(rows.sort_values(["scoring", "r"], ascending=[True, False])["method"]))
    color_map, half_width = get_method_colors(rows["method"].unique()), 2 * rows["se"].fillna(0)
    y = -rows["method"].map(methods.index) - compute_dodge_offsets(rows["scoring"], 0.5)
    labels = rows["method"].map(get_method_label)
    rows = rows.assign(
        y=y,
        y1=y,
        x0=rows["r"] - half_width,
        x1=rows["r"] + half_width,
        method=labels,
        color=labels.map(color_map),
        fill=(rows["scoring"] == "common").astype(float),
        scoring=rows["scoring"].map(SCORING_LABELS),
    )
    tooltips = [("Method", "@method"), ("Scored on", "@scoring"), ("Predictive ability", "@r{0.000} ± @se{0.000}")]
    points = hv.Points(rows, ["r", "y"], ["method", "scoring", "se", "color", "fill"])
    points.opts(color="color", fill_alpha="fill", size=10, line_width=2, hover_tooltips=tooltips, show_legend=False)
    bars = hv.Segments(rows, ["x0", "y", "x1", "y1"], "color").opts(color="color", line_width=2, alpha=0.6)
    legend = hv.Points(rows.drop_duplicates("scoring").assign(r=np.nan, y=np.nan), ["r", "y"], ["scoring", "fill"])
    legend_colors = dict.fromkeys(SCORING_LABELS.values(), NEUTRAL_COLOR)
    legend.opts(color="scoring", cmap=legend_colors, fill_alpha="fill", size=9, line_width=2)
    margin = 0.06 * (rows["x1"].max() - rows["x0"].min()) or 0.05
    tick_labels = [truncate_label(get_method_label(name), _MAX_TICK_LENGTH) for name in methods]
    return (points * bars * legend).opts(
        yticks=[(-index, label) for index, label in enumerate(tick_labels)],
        xlim=(rows["x0"].min() - margin, rows["x1"].max() + margin),
        ylim=(0.5 - len(methods), 0.5),
        xlabel=f"{_MEASURE_LABELS[measure]} (r)",
        ylabel="",
        show_legend="leftover" in result.table["scoring"].to_numpy(),
        legend_position="bottom",
        legend_cols=2,
    )


def _get_predictions(result: DesignStudy, measure: str = "ability", **filters: Any) -> pd.DataFrame:
    """Return the predictions of one fit. Within groups, both values are deviations from their group's mean."""
    rows = select_rows(result.predictions(), **_DEFAULT_FIT_FILTERS | filters)
    if measure == "ability":
        return rows
    values = rows[["observed", "predicted"]]
    return rows.assign(**values - values.groupby(rows["group"], observed=True).transform("mean"))


def _describe_predictions(result: DesignStudy, measure: str = "ability", **filters: Any) -> str:
    row = select_rows(result.table, realization=1, **_DEFAULT_FIT_FILTERS | filters).iloc[0]
    text = (
        f"One set of {row['size']:,} lines by {get_method_label(row['method'])}, with {get_model_label(row['model'])}"
    )
    if np.isnan(row["ability"]):
        return f"{text}: {row['undefined']}."
    if measure != "ability" and pd.notna(row["within_groups"]):
        return f"{text}: r = {row['within_groups']:.2f} within groups, and {row['ability']:.2f} pooled."
    within_groups = f", and {row['within_groups']:.2f} within groups" if pd.notna(row["baseline"]) else ""
    return f"{text}: r = {row['ability']:.2f}{within_groups}."


@define_figure(
    DesignStudy,
    "design-observed",
    title="Observed against predicted",
    key=IDENTITY_KEY,
    subset=define_subset("model", "size", "method"),
    table=_get_predictions,
    sentence=_describe_predictions,
    method="""
    The points are the test lines of the first realization. On the dashed line, the predicted and observed values are
    equal.
    """,
)
def draw_observed(
    result: DesignStudy,
    trait: str | None = None,
    model: str | None = None,
    scoring: str | None = None,
    size: int | None = None,
    method: str | None = None,
    measure: str = "ability",
) -> Any:
    """Draw the observed against the predicted values of one fit in the first realization."""
    rows = _get_predictions(result, measure, trait=trait, model=model, scoring=scoring, size=size, method=method)
    return build_prediction_scatter(rows, rows["trait"].iloc[0] + ("" if measure == "ability" else " − group mean"))

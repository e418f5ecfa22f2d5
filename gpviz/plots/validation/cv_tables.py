"""The tables of a cross-validation: mean abilities by transform and model, by learning scheme, and with tests."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.models import HoverTool

from gpviz.errors import Unavailable
from gpviz.messages import format_count
from gpviz.plots.figure import define_figure
from gpviz.plots.style import ACCENT_COLOR, HIGHLIGHT_COLOR, NEUTRAL_COLOR
from gpviz.validation.comparison import SIGNIFICANCE_LEVEL
from gpviz.validation.cv_notes import format_p_value
from gpviz.validation.cv_result import MARGIN_LABEL, CrossValidation
from gpviz.validation.schemes import get_training_scope
from gpviz.validation.splitters import RANDOM_SPLITS

_FILL_COLORS = ("#E8F1FA", "#D3E5F5", "#BBD7EF", "#A1C8E8", "#86B8E1", "#6AA8DA")
_TEXT_COLOR = "#15202B"
_MIN_COLOR_RANGE = 0.05  # a narrower range of abilities uses only part of the colors, so that noise is not emphasized

_COMPARISON_HEADINGS = {
    "procedure": "Procedure",
    "ability": "Predictive ability",
    "se": "Standard error",
    "auc": "AUC",
    "ability_within": "Within groups",
    "accuracy": "True accuracy",
    "against": "Against",
    "difference": "Difference",
    "p": "Adjusted p",
    "identical_to": "Identical to",
    "folds": "Folds",
    "undefined": "Undefined",
    "at_boundary": "Variance at zero",
    "unconverged": "Not converged",
    "r_hat": "Maximum R-hat",
    "ess": "Minimum effective sample size",
}


def _build_heat_map(values: pd.DataFrame, texts: pd.DataFrame, height: int) -> Any:
    """Build a heat map of `values` labeled with `texts`. The maximum outside the margins is outlined."""
    row, column = np.indices(values.shape).reshape(2, -1)
    tiles = pd.DataFrame({"row": values.index[row], "column": values.columns[column], "r": values.to_numpy().ravel()})
    is_defined, is_inner = tiles["r"].notna(), (tiles["row"] != MARGIN_LABEL) & (tiles["column"] != MARGIN_LABEL)
    shortfall = (tiles["r"].max() - tiles["r"]) / max(tiles["r"].max() - tiles["r"].min(), _MIN_COLOR_RANGE)
    fill_colors = np.array(_FILL_COLORS)[np.round((1 - shortfall.fillna(1)) * (len(_FILL_COLORS) - 1)).astype(int)]
    is_maximum = tiles.index == tiles["r"].where(is_inner).round(6).fillna(-2).idxmax()
    is_filled = is_defined & is_inner
    tiles = tiles.assign(
        x=column,
        y=-row,
        x0=column - 0.47,
        x1=column + 0.47,
        y0=-row - 0.45,
        y1=-row + 0.45,
        text=texts.to_numpy().ravel(),
        fill=np.where(is_filled, fill_colors, NEUTRAL_COLOR),
        opacity=np.where(is_filled, 1, 0.14),
        edge=np.where(is_maximum & is_defined, 3, 0),
        text_color=np.where(is_filled, _TEXT_COLOR, np.where(is_defined, ACCENT_COLOR, NEUTRAL_COLOR)),
    )
    hover = HoverTool(tooltips=[("Row", "@row"), ("Column", "@column"), ("Predictive ability", "@text")])
    cells = hv.Rectangles(tiles, ["x0", "y0", "x1", "y1"], ["row", "column", "r", "text", "fill", "opacity", "edge"])
    cells.opts(fill_color="fill", fill_alpha="opacity", line_color=HIGHLIGHT_COLOR, line_width="edge", tools=[hover])
    labels = hv.Labels(tiles, ["x", "y"], ["text", "text_color"]).opts(text_color="text_color", text_font_size="10pt")
    return (cells * labels).opts(
        xticks=list(enumerate(values.columns)),
        yticks=[(-index, name) for index, name in enumerate(values.index)],
        xlim=(-0.5, values.shape[1] - 0.5),
        ylim=(0.5 - len(values), 0.5),
        xaxis="top",
        show_grid=False,
        show_legend=False,
        height=height,
    )


def _describe_grid(result: CrossValidation, trait: str | None = None) -> str:
    if result.pending_count or not result.selected_procedures:
        return result.verdict(trait)
    trait = result.find_trait(trait)
    return (
        f"{trait}: on one repeat of {result.folds} folds, {result.selected_procedures[trait]} has the highest "
        f"predictive ability of {len(result.procedures)} procedures. The best of many procedures wins partly by "
        "chance, so it is then tested on repeated folds."
    )


@define_figure(
    CrossValidation,
    "transform-by-model",
    title="Predictive ability by transform and model",
    method="""
    Each cell is the mean over the test folds. Cells and margins are averaged on Fisher's z scale. All cells share
    their folds, and the highest is outlined. A dagger (†) marks a mean that leaves out undefined folds.
    In a two-step selection this table is the first step, on one repeat. PCA equals Base under GBLUP and RKHS.
    """,
    table=lambda result, trait=None: result.grid(trait).reset_index(),
    sentence=_describe_grid,
)
def draw_grid(result: CrossValidation, trait: str | None = None) -> Any:
    """Draw `result.grid(trait)` as a heat map. An ellipsis marks a procedure that has no finished fit."""
    grid, procedures = result.grid(trait), result.procedures
    texts = grid.map(lambda r: "" if np.isnan(r) else f"{r:.3f}")
    undefined_counts = result.get_trait_means(trait).set_index("procedure")["undefined"]
    for row in procedures[procedures["scheme"] == procedures["scheme"].iloc[0]].itertuples():
        if row.procedure not in undefined_counts:
            texts.loc[row.transform_label, row.model_label] += "…"
        elif undefined_counts[row.procedure]:
            texts.loc[row.transform_label, row.model_label] += "†"
    return _build_heat_map(grid, texts, 80 + 40 * len(grid)).opts(xlabel="Model", ylabel="Transform")


def _get_scheme_means(result: CrossValidation, trait: str | None = None) -> pd.DataFrame:
    """Return the means of the first transform and model under each scheme."""
    if result.procedures["scheme"].nunique() < 2:
        raise Unavailable(
            "single_scheme",
            t"Comparing learning schemes needs two or more groups or environments. "
            t"Add a column of groups or of environments to the phenotypes, and choose all schemes.",
        )
    first, means = result.procedures.iloc[0], result.get_trait_means(trait)
    return means[(means["transform"] == first["transform"]) & (means["model"] == first["model"])]


def _describe_schemes(result: CrossValidation, trait: str | None = None) -> str:
    means = _get_scheme_means(result, trait)
    if result.pending_count or means["p"].isna().all():
        return result.verdict(trait)
    scheme_labels = result.procedures.set_index("procedure")["scheme_label"].str.lower()
    changes = [
        f"learning {scheme_labels[row.procedure]} {'raises' if row.difference > 0 else 'lowers'} the predictive "
        f"ability by {abs(row.difference):.2f}"
        for row in means[means["p"] < SIGNIFICANCE_LEVEL].itertuples()
    ]
    finding = "; ".join(changes) or "adding other records makes no significant difference"
    return f"Tested on {result.format_target()}: {finding}."


@define_figure(
    CrossValidation,
    "schemes",
    title="Predictive ability by learning scheme",
    method="""
    The test lines are always those of the target population, scored in the target environment. **Across populations**
    adds every line of the other groups to each training set. **Across environments** adds the training lines' values
    from the other environments, each with its own intercept; a test line is left out of all of them. The p-values are
    from corrected Dunnett tests against learning within the target population and environment. For simulated data,
    **true accuracy** is the correlation with the genetic values in the target environment, GxE included.
    """,
    table=_get_scheme_means,
    sentence=_describe_schemes,
)
def draw_schemes(result: CrossValidation, trait: str | None = None) -> Any:
    """Draw the mean ability of each learning scheme as a populations x environments heat map."""
    cells = {
        name: (
            "Across\npopulations" if get_training_scope(name).has_other_populations else "Within\npopulation",
            "Across environments" if get_training_scope(name).has_other_environments else "Within environment",
        )
        for name in result.procedures["scheme"]
    }
    row_labels, column_labels = (list(dict.fromkeys(labels)) for labels in zip(*cells.values(), strict=True))
    values = pd.DataFrame(np.nan, index=row_labels, columns=column_labels)
    texts = pd.DataFrame("", index=row_labels, columns=column_labels)
    for row in _get_scheme_means(result, trait).itertuples():
        values.loc[cells[row.scheme]] = row.ability
        p_text = "" if np.isnan(row.p) else f"\n{format_p_value(row.p)}"
        accuracy_text = "" if np.isnan(row.accuracy) else f"\ntrue accuracy {row.accuracy:.3f}"
        text = f"{row.ability:.3f}{p_text}{accuracy_text}"
        texts.loc[cells[row.scheme]] = "undefined" if np.isnan(row.ability) else text
    return _build_heat_map(values, texts, 340).opts(xlabel="Training records", ylabel="Training lines")


def _describe_tests(result: CrossValidation, trait: str | None = None) -> str:
    tested = result.get_trait_means(trait).dropna(subset="p")
    tested = tested[tested["identical_to"].isna()]
    if result.is_provisional:
        return result.verdict(trait)
    if result.split not in RANDOM_SPLITS:
        return "Differences are not tested, because the test is valid only for random folds."
    if tested.empty:
        return "There is nothing to test. Add a model or a transform to compare."
    differences = tested.loc[tested["p"] < SIGNIFICANCE_LEVEL, "difference"]
    gain_count, loss_count = int((differences > 0).sum()), int((differences < 0).sum())
    gains = format_count(gain_count, "gain") if gain_count else "no gain"
    losses = format_count(loss_count, "loss", "losses") if loss_count else "no loss"
    comparisons = format_count(len(tested), "comparison")
    return f"At an adjusted p under {SIGNIFICANCE_LEVEL}, the tests find {gains} and {losses} in {comparisons}."


@define_figure(
    CrossValidation,
    "comparisons",
    title="Means and tests",
    method="""
    With d the paired differences of Fisher's z over K folds and R repeats,
    T = mean(d) / (sd(d) √(1/KR + 1/(K − 1))) on K − 1 degrees of freedom. The second term corrects for overlapping
    training sets, and the standard errors include it too. The p-value is Dunnett's, two-sided, and procedures with the
    same ability in every fold count as one. The LD paper's KR − 1 degrees of freedom are an option; with them, p falls
    under 0.05 about one time in eight among equally good procedures. The **AUC** of a 0/1 trait is the probability
    that a record of 1 has a higher prediction than a record of 0.

    A fold is **undefined** if its predictions are constant or missing. **Variance at zero** counts the fits whose
    genetic or residual variance was estimated as zero. A Gibbs sampler has **not converged** if R-hat is over 1.05 or
    the effective sample size is under 100. Empty columns are hidden; the CSV has them all.
    """,
    table=CrossValidation.get_trait_means,
    sentence=_describe_tests,
)
def tabulate_comparisons(result: CrossValidation, trait: str | None = None) -> pd.DataFrame:
    """Return the means and tests in descending order of ability, without the columns that are empty or all zero."""
    means = result.get_compared_means(trait).sort_values("ability", ascending=False, kind="stable")
    if means.empty:
        raise result.create_no_ability_error(trait)
    table = means[list(_COMPARISON_HEADINGS)].round({"difference": 6, "ess": 0})
    is_empty = table.isna().all() | (table.eq(0).all() & ~table.columns.isin(["difference", "ability"]))
    return table.loc[:, ~is_empty].rename(columns=_COMPARISON_HEADINGS).reset_index(drop=True)

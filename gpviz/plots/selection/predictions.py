"""Figures of genomic estimated breeding values (GEBVs) and their reliability."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.errors import resolve_name
from gpviz.messages import format_count, pluralize
from gpviz.plots.components import format_flag_columns
from gpviz.plots.figure import define_figure
from gpviz.plots.selection.roles import CANDIDATE_ROLE, DISTANT_ROLE, OTHER_ROLE, TRAINING_ROLE, draw_lines_by_role
from gpviz.selection.prediction import Prediction
from gpviz.selection.targets import ALL_ENVIRONMENTS


def _select_trait(result: Prediction, trait: str | None = None, environment: str | None = None) -> pd.DataFrame:
    """Return the predictions of all lines for `trait` and `environment`, which default to the first."""
    trait = result.traits[0] if trait is None else resolve_name(trait, result.traits, "predicted trait")
    environment = resolve_name(environment or result.environments[0], result.environments, "predicted environment")
    return result.everyone[(result.everyone["trait"] == trait) & (result.everyone["environment"] == environment)]


def _get_fit_row(result: Prediction, rows: pd.DataFrame) -> pd.Series:
    """Return the row of `result.fits` behind `rows`, which are from `_select_trait`."""
    fits = result.fits.loc[rows["trait"].iloc[:1]]
    return fits[fits["environment"] == rows["environment"].iloc[0]].iloc[0]


def _label_trait(rows: pd.DataFrame) -> str:
    trait, environment = rows[["trait", "environment"]].iloc[0]
    return trait if environment == ALL_ENVIRONMENTS else f"{trait} in {environment}"


def _assign_roles(rows: pd.DataFrame) -> np.ndarray:
    conditions = [rows["far"], rows["candidate"], rows["observed"].notna()]
    return np.select(conditions, [DISTANT_ROLE, CANDIDATE_ROLE, TRAINING_ROLE], OTHER_ROLE)


@define_figure(
    Prediction,
    "predictions",
    title="GEBVs and their reliability",
    table=_select_trait,
    method="""
    The model is trained on every line with a value for the trait. It gives each line a genomic estimated breeding value
    (GEBV), in the units of the trait. Reliability is the expected squared correlation between the GEBV and the line's
    true genetic value, including the part that the markers miss. For a model that does not define reliability, the
    distance to the nearest training line is shown instead.
    """,
)
def draw_predictions(result: Prediction, trait: str | None = None, environment: str | None = None) -> hv.Points:
    rows = _select_trait(result, trait, environment)
    has_reliability = rows["reliability"].notna().any()
    y, ylabel = (
        ("reliability", "Reliability") if has_reliability else ("distance", "Distance to the nearest training line")
    )
    axis_labels = f"GEBV for {_label_trait(rows)}", ylabel
    tooltip_labels = {"prediction": "GEBV", "genotypic_value": "Genotypic value", y: y.capitalize()}
    return draw_lines_by_role(rows, "prediction", y, _assign_roles(rows), axis_labels, **tooltip_labels)


def _join_pc_scores(result: Prediction, trait: str | None = None, environment: str | None = None) -> pd.DataFrame:
    return _select_trait(result, trait, environment).merge(result.lines[["line", "PC1", "PC2"]], on="line")


def _describe_distant_lines(result: Prediction, trait: str | None = None, environment: str | None = None) -> str:
    rows = _select_trait(result, trait, environment)
    unphenotyped_count, distant_count = rows["observed"].isna().sum(), rows["far"].sum()
    if not unphenotyped_count:
        return "Every line is in the training set. Add genotypes of new lines to predict them."
    lines_text = format_count(unphenotyped_count, "unphenotyped line")
    if not distant_count:
        subject = "The only unphenotyped line" if unphenotyped_count == 1 else f"Each of the {lines_text}"
        return f"{subject} has a sufficiently close relative in the training set."
    return (
        f"{distant_count:,} of the {lines_text} {pluralize(distant_count, 'is', 'are')} further from the training set "
        "than training lines are from each other. Those GEBVs are less reliable."
    )


@define_figure(
    Prediction,
    "candidates-pca",
    title="Candidates among the training lines",
    table=_join_pc_scores,
    sentence=_describe_distant_lines,
    method="""
    The axes are the first two principal components of identity by state (IBS) among all lines. The flag "Far from
    training" uses all markers, not only these axes. A line is flagged if its distance to the nearest training line
    exceeds both Tukey's upper fence and the 95th percentile of the same distance among the training lines. Distances
    are scaled so that their mean over all pairs of lines is 1.
    """,
)
def draw_candidates_pca(result: Prediction, trait: str | None = None, environment: str | None = None) -> hv.Points:
    rows, axes = _join_pc_scores(result, trait, environment), ("PC1", "PC2")
    return draw_lines_by_role(rows, *axes, _assign_roles(rows), axes, prediction="GEBV", distance="Distance")


def _sort_predictions(result: Prediction, trait: str | None = None, environment: str | None = None) -> pd.DataFrame:
    rows = _select_trait(result, trait, environment)
    ungenotyped = result.ungenotyped.merge(rows[["trait", "environment"]].iloc[:1])
    rows = pd.concat([rows, ungenotyped], ignore_index=True)
    return rows.sort_values(["candidate", "prediction", "genotypic_value"], ascending=False, kind="stable")


def _list_predictions(result: Prediction, trait: str | None = None, environment: str | None = None) -> pd.DataFrame:
    """Return the sorted predictions of `environment`, by default of each environment in which `trait` is predicted."""
    trait = _select_trait(result, trait, environment)["trait"].iloc[0]
    names = [environment] if environment else result.fits.loc[[trait], "environment"]
    return pd.concat([_sort_predictions(result, trait, name) for name in names])


def _describe_prediction_range(result: Prediction, trait: str | None = None, environment: str | None = None) -> str:
    rows = _sort_predictions(result, trait, environment)
    rows = rows[rows["line"].isin(result.candidate_table["line"])]
    highest, lowest = rows.iloc[0], rows.iloc[-1]
    subject = "The candidates' GEBVs" if highest.candidate else "The GEBVs"
    return (
        f"{subject} for {_label_trait(rows)} range from {lowest.prediction:,.4g} ({lowest.line}) to "
        f"{highest.prediction:,.4g} ({highest.line}). The training mean is {_get_fit_row(result, rows)['mean']:,.4g}."
    )


@define_figure(
    Prediction,
    "prediction-table",
    title="GEBVs and genotypic values of all lines",
    table=_list_predictions,
    sentence=_describe_prediction_range,
    method="""
    `prediction` is the genomic estimated breeding value (GEBV). Candidates are listed first, in descending order of
    GEBV. `genotypic_value` adds what a tested line's own records show beyond its markers; a line without genotypes has
    only this value. `observed` is the line's record, or its BLUE from the field trial. `nearest` is the closest
    training line other than the line itself.
    """,
)
def tabulate_predictions(result: Prediction, trait: str | None = None, environment: str | None = None) -> pd.DataFrame:
    rows = _list_predictions(result, trait, environment).drop(columns="trait")
    return format_flag_columns(rows if rows["environment"].nunique() > 1 else rows.drop(columns="environment"))

"""The tables of a design study. An option that is None takes its first value in the study."""

import numpy as np
import pandas as pd

from gpviz.errors import Unavailable
from gpviz.plots.components import create_single_group_error
from gpviz.plots.figure import define_figure
from gpviz.plots.validation.design_common import METHOD_TEXT, define_subset, select_rows
from gpviz.sampling.registry import get_method_abbreviation, get_method_label
from gpviz.validation.design_study_result import DesignStudy
from gpviz.validation.design_tables import pivot_by_method, summarize_realizations


def _format_method_key(result: DesignStudy) -> str:
    """Format a sentence that spells out the method abbreviations in a table's headings; empty if there are none."""
    labels = [
        get_method_label(name)
        for name in result.table["method"].unique()
        if get_method_label(name) != get_method_abbreviation(name)
    ]
    return f" Methods: {', '.join(labels)}." if labels else ""


def _get_method_means(result: DesignStudy, size: int | None = None, measure: str = "ability") -> pd.DataFrame:
    rows = select_rows(result.means, size=size)
    if measure == "ability":
        return rows
    keys = ["scoring", "trait", "method", "size", "model"]
    return summarize_realizations(select_rows(result.table, size=rows["size"].iloc[0]), keys, measure)


def _describe_methods(result: DesignStudy, size: int | None = None, measure: str = "ability") -> str:
    rows = select_rows(result.means, size=size)
    text = f"Training sets of {rows['size'].iloc[0]:,} lines, with {rows['realizations'].max():,} realizations."
    text = text if measure == "ability" else f"Within groups: {text}"
    return result.append_notes(text + _format_method_key(result))


@define_figure(
    DesignStudy,
    "method-by-model",
    title="Predictive ability by method and model",
    subset=define_subset("size"),
    table=_get_method_means,
    sentence=_describe_methods,
    method=f"""{METHOD_TEXT}
    SE is the standard error, averaged over the methods. A dagger (†) counts the undefined realizations, which the mean
    leaves out.
    """,
)
def tabulate_methods(result: DesignStudy, size: int | None = None, measure: str = "ability") -> pd.DataFrame:
    """Return the means of `measure` at `size`, with a column for each method."""
    return result.select_measure(None, measure).by_method(select_rows(result.means, size=size)["size"].iloc[0])


def _get_group_means(
    result: DesignStudy, trait: str | None = None, scoring: str | None = None, size: int | None = None
) -> pd.DataFrame:
    if result.groups.nunique() < 2:
        raise create_single_group_error()
    return select_rows(result.group_means, scoring=scoring, trait=trait, size=size)


def _describe_groups(
    result: DesignStudy, trait: str | None = None, scoring: str | None = None, size: int | None = None
) -> str:
    rows = select_rows(result.means, scoring=scoring, trait=trait, size=size, model=None).dropna(subset="ability")
    if rows.empty:
        return "No predictive ability is defined."
    leader = rows.loc[rows["ability"].idxmax()]
    text = f"{leader['trait']}: {get_method_label(leader['method'])} reaches {leader['ability']:.2f} over all groups"
    if not np.isnan(leader["within_groups"]):
        text += f" and {leader['within_groups']:.2f} within them"
    if not np.isnan(leader["baseline"]):
        text += f"; group means alone give {leader['baseline']:.2f}"
    return f"{text}."


@define_figure(
    DesignStudy,
    "ability-in-groups",
    title="Predictive ability within each group",
    subset=define_subset("size"),
    table=_get_group_means,
    sentence=_describe_groups,
    method="""
    The models are trained on all groups together, and scored inside each group. A high pooled predictive ability with
    low values here means that the model mostly predicts the differences between groups. A dagger (†) counts the
    realizations left out of a mean, usually because the group had fewer than five test lines.
    """,
)
def tabulate_groups(
    result: DesignStudy, trait: str | None = None, scoring: str | None = None, size: int | None = None
) -> pd.DataFrame:
    """Return the mean ability inside each group, with a column for each method."""
    return pivot_by_method(_get_group_means(result, trait, scoring, size), ["model", "group"])


def _get_detected_qtl(
    result: DesignStudy, trait: str | None = None, scoring: str | None = None, size: int | None = None
) -> pd.DataFrame:
    keys = ["scoring", "trait", "size"]
    first_fit = select_rows(result.table, scoring=scoring, trait=trait, size=size).iloc[0]
    rows = result.qtl[(result.qtl[keys] == first_fit[keys]).all(axis=1)]
    if rows.empty:
        trait, size = first_fit["trait"], first_fit["size"]
        raise Unavailable("no_qtl_detected", t"No set of {size:,} lines detected a QTL for {trait}. Try a larger size.")
    return rows


def _describe_qtl(
    result: DesignStudy, trait: str | None = None, scoring: str | None = None, size: int | None = None
) -> str:
    rows = _get_detected_qtl(result, trait, scoring, size)
    leader = rows.loc[rows["share"].idxmax()]
    return (
        f"{leader['trait']}: sets of {leader['size']:,} lines detected {rows['marker'].nunique():,} QTL in all. "
        f"The one at {leader['marker']} was found in {leader['share']:.0%} of the sets by "
        f"{get_method_label(leader['method'])}."
    )


@define_figure(
    DesignStudy,
    "qtl-detection",
    title="How often each QTL is detected (%)",
    subset=define_subset("size"),
    table=_get_detected_qtl,
    sentence=_describe_qtl,
    method="""
    Each training set is scanned with its own phenotypes alone, leaving the tested chromosome out of the kinship, at a
    genome-wide significance level of 0.01 (Li and Ji). Peaks within 2 Mb or 20 cM of the most often found marker count
    as one QTL. The numbers are the percentage of training sets in which it was found; the CSV adds positions.
    """,
)
def tabulate_qtl_detection(
    result: DesignStudy, trait: str | None = None, scoring: str | None = None, size: int | None = None
) -> pd.DataFrame:
    """Return the percentage of training sets that detected each QTL, with a column for each method."""
    rows = _get_detected_qtl(result, trait, scoring, size)
    methods = select_rows(result.table, scoring=rows["scoring"].iloc[0], size=rows["size"].iloc[0])["method"].unique()
    shares = rows.pivot(index="marker", columns="method", values="share").reindex(columns=methods).fillna(0)
    shares = shares.loc[shares.sum(axis=1).sort_values(ascending=False, kind="stable").index]
    chromosomes = rows.groupby("marker")["chromosome"].first().reindex(shares.index).rename("Chr.")
    percentages = (100 * shares).round().rename(columns=get_method_abbreviation)
    return pd.concat([chromosomes, percentages], axis=1).rename_axis("Marker")

"""`gpviz.check_samples`: lines and plots that may be mislabelled, contaminated or mistyped."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import stdtrit

from gpviz.core.dataset import Dataset
from gpviz.core.names import NameSelection, resolve_names
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import InputError, Unavailable
from gpviz.messages import format_count
from gpviz.prepare.duplicates import find_duplicates
from gpviz.prepare.parentage import count_conflicts
from gpviz.prepare.quality import compute_line_quality
lazy from gpviz.prepare.stage_one import compute_studentized_residuals

CHECK_LABELS = {
    "call-rate": "low call rate",
    "heterozygosity": "unusual heterozygosity",
    "duplicate": "near-duplicate",
    "pedigree": "pedigree conflict",
    "plot": "outlying plot",
}
"""What each check flags, by the name of the check."""

MAX_CONFLICT_RATE = 0.05
"""The fraction of the informative markers at which genotyping errors may contradict a correct pedigree."""

_FLAG_COLUMNS = ["check", "line", "related_line", "trait", "plot", "value", "detail"]
_MAX_ROBUST_Z = 5
_MAD_TO_SD = 1.4826
_MIN_MISSING_EXCESS, _MIN_HETEROZYGOSITY_EXCESS = 0.1, 0.05  # Smaller differences do no harm, however unusual.
_MIN_GROUP_SIZE = 10
_MIN_CONFLICT_COUNT = 4
_PLOT_ALPHA = 0.05  # The probability of flagging any plot of a trait whose errors are normal.

type _Flag = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SampleChecks(Result):
    """The lines and plots that a sample check flagged, with the statistics behind the checks.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per flag.

        - `check`: "call-rate", "heterozygosity", "duplicate", "pedigree" or "plot"
        - `line`: the flagged line, or the line in the flagged plot
        - `related_line`: for a duplicate, the line that it copies
        - `trait`: for a plot, the trait
        - `plot`: for a plot, its number among the phenotype records, from 1
        - `value`: the call rate, heterozygosity, distance, conflict rate or studentized residual
        - `detail`: the finding in words
    lines : pandas.DataFrame
        One row per line, with `line`, its `missing` and `heterozygous` fractions, the `nearest` line and its
        `distance`, and the `conflict_rate` with its parents. A statistic that was not computed is missing.
    plots : pandas.DataFrame
        One row per replicated record, with `trait`, `plot`, `line`, `value` and the studentized `residual`.
    duplicate_distance : float
        The distance up to which two lines are near-duplicates.
    skipped : dict
        The reason why a check could not be made, by its name.

    Examples
    --------
    >>> list(gpviz.check_samples(gpviz.example("wheat")).table)[:3]
    ['check', 'line', 'related_line']
    """

    lines: pd.DataFrame
    plots: pd.DataFrame
    duplicate_distance: float
    skipped: dict[str, str]

    def select_flags(self, *checks: str) -> pd.DataFrame:
        """Return the rows of `table` that belong to `checks`."""
        return self.table[self.table["check"].isin(checks)]

    def summary(self) -> str:
        if self.table.empty:
            return "The sample checks flag no line or plot."
        counts = self.table["check"].value_counts(sort=False)
        findings = ", ".join(f"{CHECK_LABELS[check]} ({count:,})" for check, count in counts.items())
        return f"The sample checks raise {format_count(len(self.table), 'flag')}: {findings}."

    def as_dict(self) -> dict[str, Any]:
        """Return the flags and the skipped checks as JSON-compatible values."""
        records = self.table.astype(object).to_dict("records")
        flags = [{name: value for name, value in record.items() if pd.notna(value)} for record in records]
        return {"flags": flags, "skipped": self.skipped}


@record_provenance
def check_samples(data: Dataset, *, checks: NameSelection = None) -> SampleChecks:
    """Flag lines with a low call rate, unusual heterozygosity, a duplicate or a pedigree conflict, and outlying plots.

    Nothing is dropped; see `exclude_samples`. [Preparing data](methods/preparing.md) gives the rules.

    Parameters
    ----------
    data : Dataset
        The dataset to check, including any second batch.
    checks : str or list of str, optional
        Any of "call-rate", "heterozygosity", "duplicate", "pedigree" and "plot". By default, all.

    Returns
    -------
    SampleChecks
        One row per flag.

    Raises
    ------
    InputError
        `unknown_name` for an unknown check.

    Examples
    --------
    >>> dosages = gpviz.simulate().genotypes.to_frame()
    >>> dosages.loc["Twin"] = dosages.iloc[0]
    >>> gpviz.check_samples(gpviz.load(dosages), checks="duplicate").table["line"].tolist()
    ['Twin']
    """
    names = resolve_names(checks, CHECK_LABELS, "sample check")
    lines = compute_line_quality(data.genotypes).assign(nearest=None, distance=np.nan, conflict_rate=np.nan)
    flags = [flag for flag in _check_line_quality(lines, data.groups) if flag["check"] in names]
    skipped, duplicate_distance = {}, np.nan
    if "duplicate" in names:
        try:
            duplicates, duplicate_distance = find_duplicates(data)
        except InputError as error:  # For example, the distances of very many lines do not fit in memory.
            skipped["duplicate"] = str(error)
        else:
            lines = lines.assign(nearest=duplicates["nearest"], distance=duplicates["distance"])
            flags += _check_duplicates(duplicates, data)
    if "pedigree" in names:
        if data.pedigree is None:
            skipped["pedigree"] = "There is no pedigree."
        elif (conflicts := count_conflicts(data.genotypes, data.pedigree).query("informative > 0")).empty:
            skipped["pedigree"] = "No line has the genotyped parents that the check needs."
        else:
            lines = lines.assign(conflict_rate=conflicts["conflicts"] / conflicts["informative"])
            flags += _check_conflicts(conflicts, data.pedigree)
    plots = _compute_plot_residuals(data, data.traits if "plot" in names else [])
    if "plot" in names and plots.empty:
        skipped["plot"] = "No trait has replicated records."
    flags += _check_plots(plots, data)
    return SampleChecks(
        table=pd.DataFrame(flags, columns=_FLAG_COLUMNS).astype({"plot": "Int64", "value": float}),
        lines=lines.reset_index(),
        plots=plots,
        duplicate_distance=duplicate_distance,
        skipped=skipped,
    )


def _compute_robust_bounds(values: pd.Series, groups: pd.Series | None, min_excess: float) -> tuple[Any, Any]:
    """Return the median that each of `values` is compared with, and the largest deviation that is not an outlier.

    A line is compared with its group if that is large enough, and otherwise with all lines.
    """
    median = pd.Series(values.median(), values.index)
    spread = pd.Series((values - median).abs().median(), values.index)
    if groups is not None:
        is_large = values.groupby(groups, observed=True).transform("size") >= _MIN_GROUP_SIZE
        median = median.mask(is_large, values.groupby(groups, observed=True).transform("median"))
        spread = spread.mask(is_large, (values - median).abs().groupby(groups, observed=True).transform("median"))
    return median, (_MAX_ROBUST_Z * _MAD_TO_SD * spread).clip(lower=min_excess)


def _check_line_quality(lines: pd.DataFrame, groups: pd.Series | None) -> list[_Flag]:
    flags = []
    for check, label, values, min_excess in (
        ("call-rate", "Call rate", 1 - lines["missing"], _MIN_MISSING_EXCESS),
        ("heterozygosity", "Heterozygosity", lines["heterozygous"], _MIN_HETEROZYGOSITY_EXCESS),
    ):
        median, bound = _compute_robust_bounds(values, groups, min_excess)
        deviations = median - values if check == "call-rate" else (values - median).abs()
        for line_id in deviations[deviations > bound].sort_values(ascending=False).index:
            detail = f"{label} {values[line_id]:.1%}; the median is {median[line_id]:.1%}"
            flags.append({"check": check, "line": line_id, "value": values[line_id], "detail": detail})
    return flags


def _check_duplicates(duplicates: pd.DataFrame, data: Dataset) -> list[_Flag]:
    flags, is_phenotyped = [], pd.Series(data.phenotyped, data.line_ids)
    for row in duplicates.dropna(subset="original").sort_values("original_distance").itertuples():
        role = "the training line " if is_phenotyped[row.original] else ""
        distance = row.original_distance
        detail = f"At a distance of {distance:.4f} from" if distance else "The same calls as"
        detail = f"{detail} {role}'{row.original}'"
        flags.append(
            {"check": "duplicate", "line": row.Index, "related_line": row.original, "value": distance, "detail": detail}
        )
    return flags


def _check_conflicts(conflicts: pd.DataFrame, pedigree: pd.DataFrame) -> list[_Flag]:
    rates, flags = conflicts["conflicts"] / conflicts["informative"], []
    is_flagged = (rates > MAX_CONFLICT_RATE) & (conflicts["conflicts"] >= _MIN_CONFLICT_COUNT)
    for line_id, rate in rates[is_flagged].sort_values(ascending=False).items():
        parents = " × ".join(f"'{parent}'" for parent in pedigree.loc[line_id, ["parent1", "parent2"]].dropna())
        detail = f"Conflicts with {parents} at {rate:.1%} of {conflicts.loc[line_id, 'informative']:,} markers"
        flags.append({"check": "pedigree", "line": line_id, "value": rate, "detail": detail})
    return flags


def _compute_plot_residuals(data: Dataset, traits: Sequence[str]) -> pd.DataFrame:
    tables = []
    for trait in traits:
        assert data.phenotypes is not None
        layout, values = data.phenotypes.layout, data.phenotypes.values[trait]
        if layout["line"][values.notna()].duplicated().any():
            try:
                residuals = compute_studentized_residuals(data, trait).dropna()
            except Unavailable:  # A constant trait has no outliers.
                continue
            rows = layout.index.get_indexer(residuals.index)
            columns = {"line": layout["line"].to_numpy()[rows], "value": values.to_numpy()[rows]}
            tables.append(pd.DataFrame({"trait": trait, "plot": rows + 1, **columns, "residual": residuals.to_numpy()}))
    if not tables:
        return pd.DataFrame(columns=["trait", "plot", "line", "value", "residual"])
    return pd.concat(tables, ignore_index=True)


def compute_residual_limit(plots: pd.DataFrame) -> float:
    """Return the Bonferroni bound on the absolute studentized residual for `plots`, the records of one trait."""
    degrees_of_freedom = max(len(plots) - plots["line"].nunique() - 1, 1)
    return -float(stdtrit(degrees_of_freedom, _PLOT_ALPHA / (2 * len(plots))))


def _check_plots(plots: pd.DataFrame, data: Dataset) -> list[_Flag]:
    flags = []
    for trait, records in plots.groupby("trait", sort=False):
        assert data.phenotypes is not None
        design = data.phenotypes.layout.filter(["environment", "block", "row", "column"])
        outliers = records[records["residual"].abs() > compute_residual_limit(records)]
        outliers = outliers.sort_values("residual", key=abs, ascending=False)
        for row, labels in zip(outliers.itertuples(), design.to_numpy()[outliers["plot"] - 1], strict=True):
            pairs = zip(design.columns, labels, strict=True)
            position = [f"{name} {str(label).removesuffix('.0')}" for name, label in pairs if pd.notna(label)]
            detail = ", ".join([f"{trait} = {row.value:g}", *position]) + f"; studentized residual {row.residual:.1f}"
            flags.append(
                {
                    "check": "plot",
                    "line": row.line,
                    "trait": trait,
                    "plot": row.plot,
                    "value": row.residual,
                    "detail": detail,
                }
            )
    return flags

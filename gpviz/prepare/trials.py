"""The public functions of the field-trial model, which derive one value for each line from phenotype records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpviz.core.dataset import UNGROUPED, Dataset
from gpviz.core.labels import sort_naturally
from gpviz.core.names import resolve_names, to_name_list
from gpviz.core.phenotypes import RESPONSES, Phenotypes
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import Unavailable, resolve_name
from gpviz.messages import format_items
from gpviz.prepare.blues import BlueFit, fit_blues
from gpviz.prepare.line_means import compute_line_means
from gpviz.prepare.stage_one import (
    estimate_lines,
    mark_records,
    prepare_inputs,
    require_phenotypes,
    resolve_environments,
    select_records,
)
from gpviz.prepare.trial_model import ADJUSTED_MEAN, BLUP, CENTERED_RECORD, RECORD, TrialFit, fit_trial
from gpviz.runtime.executors import map_tasks

_NOT_FITTED = "no comparison possible"
_BLUP_DESCRIPTIONS = {
    RECORD: "Each line has one record, which is used as it is.",
    CENTERED_RECORD: "Each line has one record, which is adjusted for its environment's mean.",
    ADJUSTED_MEAN: "The estimated genetic variance is 0, so all BLUPs would be equal. Means adjusted for environments "
    "and blocks are used instead; expect little predictive ability.",
}
_BLUE_DESCRIPTIONS = {
    RECORD: _BLUP_DESCRIPTIONS[RECORD],
    CENTERED_RECORD: "Each line has one record, so the genomic model fits any environments, blocks and covariates.",
    ADJUSTED_MEAN: "The estimated genetic variance is 0; expect little predictive ability.",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trial(Result):
    """The result of `trial`.

    One model is fitted for each trait, and for each group and environment if requested. Every table identifies the
    fit by the `key_columns`. Lines without genotypes, such as checks, are included.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each fit and line.

        - `line`: the line ID
        - `group`: the group, with `by_group` only
        - `environment`: the environment, with `environment` or `by_environment` only
        - `trait`: the trait
        - `value`: the line's BLUP on the trait's scale, or the substitute that `overview` names
        - `standard_error`: the square root of the prediction error variance (PEV)
        - `reliability`: 1 - PEV / genetic variance
        - `records`: the number of the line's records
        - `blue`: the line's BLUE, or its only record. Lines are comparable if shared lines connect their environments.
        - `blue_standard_error`: the BLUE's standard error, without the part that all lines have in common
    overview : pandas.DataFrame
        One row for each fit, as in the LD paper's Table 1: `years` (if recorded), the counts of `lines` and `records`,
        the records' `min`, `max`, `mean` and `sd`, and the lines' mean `reliability` and `reliability_sd`. The column
        `values` is "BLUP", "record", "centred record", "adjusted mean" or "no comparison possible". `cohorts` counts
        the sets of environments or blocks that share too few lines to be compared without markers.
    components : pandas.DataFrame
        One row for each fit and `term`, with its `variance` and its `share` of the total.
    fits : pandas.DataFrame
        One row for each fit: the restricted `log_likelihood`, `converged`, and the AR1 `row_correlation` and
        `column_correlation`.
    records : pandas.DataFrame
        The fitted records: the layout columns, `value`, its `error_variance` in the model of the BLUEs and, with
        `spatial`, the field effect `trend`.
    response : str
        The values that models are trained on, and that the figures show: "blue" or "blup".
    key_columns : list of str
        Those of "group", "environment" and "trait" that identify a fit.

    Examples
    --------
    >>> result = gpviz.trial(gpviz.simulate(n_lines=50, n_markers=100, n_traits=1, blocks=2))
    >>> result.components["term"].tolist()
    ['line', 'block', 'residual']
    """

    overview: pd.DataFrame
    components: pd.DataFrame
    fits: pd.DataFrame
    records: pd.DataFrame
    response: str

    @property
    def key_columns(self) -> list[str]:
        """The columns that identify a fit."""
        return [name for name in ("group", "environment", "trait") if name in self.overview]

    def describe_fit(self, row: pd.Series) -> str:
        """Describe the records and line values of one fit, given its `row` of `overview`."""
        blup_description = f"Their mean reliability is {row['reliability']:.2f}."
        counts = f"{', '.join(row[self.key_columns])}: {row['records']:,} records of {row['lines']:,} lines."
        descriptions = _BLUE_DESCRIPTIONS if self.response == "blue" else _BLUP_DESCRIPTIONS
        sentences = [counts, descriptions.get(row["values"], blup_description)]
        if self.response == "blue" and row["cohorts"] > 1 and row["values"] != CENTERED_RECORD:
            sentences.append(f"The genomic model compares {row['cohorts']} cohorts that share few lines.")
        return " ".join(sentences)

    def summary(self) -> str:
        """Return the description of the only fit, or the range of mean reliability over the fits."""
        warning = "" if self.fits["converged"].all() else " REML did not converge, so the variances are approximate."
        if len(self.overview) == 1:
            return self.describe_fit(self.overview.iloc[0]) + warning
        fitted = self.overview[self.overview["values"].isin([BLUP, ADJUSTED_MEAN])]
        if fitted.empty:
            return "Each line has one record in each row of this summary, so no reliability can be estimated."
        labels, reliability = fitted[self.key_columns].agg(", ".join, axis=1), fitted["reliability"]
        min_row, max_row = reliability.idxmin(), reliability.idxmax()
        minimum, maximum = (f"{reliability[row]:.2f} ({labels[row]})" for row in (min_row, max_row))
        if len(zero_labels := labels[fitted["values"] == ADJUSTED_MEAN]):
            names = format_items(zero_labels, 3)
            warning = f" The genetic variance is 0 for {names}.{warning}"
        extent = f"is {minimum}" if min_row == max_row else f"ranges from {minimum} to {maximum}"
        return f"Mean reliability {extent}.{warning}"


def line_values(
    data: Dataset, trait: str | None = None, *, environment: str | None = None, response: str | None = None
) -> pd.Series:
    """Return the value of each genotyped line that models are trained on.

    The value is the line's BLUE from `trial`, or its only record. Where environments share few lines, and for
    covariates that do not vary within lines, the effects that GBLUP estimates for them are subtracted.

    Parameters
    ----------
    data : Dataset
        Genotypes and phenotypes.
    trait : str, default None
        The trait. None means the first.
    environment : str, default None
        The environment whose records are used. None means all.
    response : str, default None
        "blue", or "blup" for the LD paper's shrunken values. None means `data.response`.

    Returns
    -------
    pandas.Series
        The values, indexed by line ID and named after the trait; NaN for a line without records.

    Raises
    ------
    InputError
        `unknown_name` for an unknown trait, environment or response; `aliased_covariate`.
    Unavailable
        `no_phenotypes`; `no_environments` if `environment` is given but none is recorded; `empty_trait`,
        `constant_trait` or `lines_not_comparable` if the records do not distinguish the lines;
        `constant_line_values` or `too_few_line_values` if that holds among the genotyped lines.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=50, n_markers=100, blocks=2)
    >>> int(gpviz.line_values(data, "trait1").count())
    50
    """
    trait = data.find_trait(trait)
    estimates = estimate_lines(data.override_settings(response), trait, environments=environment)
    values = compute_line_means(data.genotypes, estimates).rename(trait)
    if values.nunique() < 2:
        data.require_line_records()
        code, cause = (
            ("constant_line_values", t"is the same in all")
            if values.count() > 1
            else ("too_few_line_values", t"is known for fewer than two")
        )
        raise Unavailable(
            code, t"The trait '{trait}' {cause} genotyped lines. Choose another, or check that the IDs match."
        )
    return values


@record_provenance
def trial(
    data: Dataset,
    *,
    traits: str | Sequence[str] | None = None,
    environment: str | None = None,
    by_environment: bool = False,
    by_group: bool = False,
    spatial: bool = False,
    response: str | None = None,
) -> Trial:
    """Estimate line BLUEs, BLUPs, reliabilities and variance components from plot or plant records.

    Environments and covariates are fixed effects. Lines, blocks, years and the interactions that the layout supports
    are random. For the BLUEs, lines are fixed too, and each environment has its own error variance.

    Parameters
    ----------
    data : Dataset
        A dataset with phenotypes.
    traits : str or sequence of str, default None
        The traits to fit. None means all.
    environment : str, default None
        The environment whose records are used. None means all.
    by_environment : bool, default False
        Whether to fit each environment separately.
    by_group : bool, default False
        Whether to fit each of your own groups separately.
    spatial : bool, default False
        Whether to add an AR1 x AR1 term over the rows and columns of each field. A trait that was passed to
        `remove_field_trend` always has it.
    response : str, default None
        The values that the summary and figures show: "blue" or "blup". None means `data.response`.

    Returns
    -------
    Trial
        The line values, variance components and diagnostics of each fit.

    Raises
    ------
    InputError
        `unknown_name` for an unknown trait or environment; `aliased_covariate` if a covariate cannot be estimated.
    Unavailable
        `no_phenotypes`; `no_environments`; `no_user_groups` if `by_group` is set without your own groups. If no fit
        is possible: `empty_trait`, `constant_trait` or `lines_not_comparable`, and with `spatial`,
        `no_field_positions`, `irregular_field_grid` or `no_replicated_lines`.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=50, n_markers=100, n_traits=1, environments=2, blocks=2)
    >>> gpviz.trial(data, by_environment=True).overview["records"].tolist()
    [100, 100]
    """
    if by_group and data.user_groups is None:
        raise Unavailable(
            "no_user_groups",
            t"Fitting each group separately needs your own groups. Add a table of groups, or name its column.",
        )
    groups = data.user_groups if by_group else None
    return fit_trials(
        require_phenotypes(data), traits, environment, by_environment, groups, spatial, response or data.response
    )


class _Subset(NamedTuple):
    """The records of one fit, and its values of the key columns."""

    key: dict[str, str]
    records: pd.DataFrame


class _Fits(NamedTuple):
    """The fits of one subset with random and with fixed lines."""

    blup: TrialFit
    blue: BlueFit


def fit_trials(
    phenotypes: Phenotypes,
    traits: str | Sequence[str] | None = None,
    environment: str | None = None,
    by_environment: bool = False,
    groups: pd.Series | None = None,
    spatial: bool = False,
    response: str = RESPONSES[0],
) -> Trial:
    """Run `trial` on `phenotypes` alone. If `groups`, labels by line ID, is given, each group is fitted separately."""
    trait_names = resolve_names(traits or None, phenotypes.traits, "trait")
    response = resolve_name(response, RESPONSES, "response")
    environments: Sequence[str | None] = resolve_environments(phenotypes, environment)
    if by_environment and environment is None:
        environments = phenotypes.environments()
    subsets = list(_iter_subsets(phenotypes, trait_names, environments or [None], groups))
    outcomes = map_tasks(_try_fit_subset, (phenotypes, spatial, response), subsets, "Fitting the trial model")
    attempts = [(*subset, outcome) for subset, outcome in zip(subsets, outcomes, strict=True)]
    fitted = [(key, records, fits) for key, records, fits in attempts if isinstance(fits, _Fits)]
    if not fitted:
        raise outcomes[0]
    return Trial(
        table=_concatenate_tables([(key, _tabulate_lines(fits)) for key, _, fits in fitted]),
        overview=pd.DataFrame([key | _summarize_fit(records, fits) for key, records, fits in attempts if len(records)]),
        components=_concatenate_tables([(key, _tabulate_components(fits.blup)) for key, _, fits in fitted]),
        fits=pd.DataFrame([key | _get_diagnostics(fits.blup) for key, _, fits in fitted]),
        records=_concatenate_tables([(key, _tabulate_records(records, fits)) for key, records, fits in fitted]),
        response=response,
    )


def _iter_subsets(
    phenotypes: Phenotypes, traits: Sequence[str], environments: Sequence[str | None], groups: pd.Series | None
) -> Iterator[_Subset]:
    selections = {
        (environment, trait): select_records(
            phenotypes, trait, mark_records(phenotypes, trait, to_name_list(environment))
        )
        for environment, trait in product(environments, traits)
    }
    labels = None if groups is None else phenotypes.layout["line"].map(groups.dropna().astype(str)).fillna(UNGROUPED)
    group_names: list[Any] = [None] if labels is None else list(sort_naturally(labels.unique()))
    for group, environment, trait in product(group_names, environments, traits):
        key = {"group": group, "environment": environment, "trait": trait}
        records = selections[environment, trait]
        if labels is not None:
            records = records[labels[records.index] == group]
        yield _Subset({column: value for column, value in key.items() if value is not None}, records)


def _try_fit_subset(settings: tuple[Phenotypes, bool, str], subset: _Subset) -> Any:
    """Return the `_Fits` of `subset`, or the `Unavailable` error that prevents them."""
    (phenotypes, spatial, response), (key, records) = settings, subset
    try:
        inputs = prepare_inputs(phenotypes, key["trait"], records, to_name_list(key.get("environment")), spatial)
        blup_fit, blue_fit = fit_trial(*inputs), fit_blues(*inputs)
        if response == "blue" and not blup_fit.components:  # single records are adjusted for their blocks too
            blup_fit = fit_trial(records.assign(environment=blue_fit.record_cohorts), False, inputs.covariates)
    except Unavailable as error:
        return error
    return _Fits(blup_fit, blue_fit)


def _tabulate_lines(fits: _Fits) -> pd.DataFrame:
    lines = fits.blup.lines
    return lines.join(fits.blue.lines).loc[sort_naturally(lines.index)].reset_index(names="line")


def _tabulate_records(records: pd.DataFrame, fits: _Fits) -> pd.DataFrame:
    records = records.assign(error_variance=fits.blue.error_variances)
    return records if fits.blup.trend is None else records.assign(trend=fits.blup.trend)


def _concatenate_tables(keyed_tables: Sequence[tuple[dict[str, str], pd.DataFrame]]) -> pd.DataFrame:
    """Concatenate the tables, with the key columns after `line` and before all others."""
    combined = pd.concat([table.assign(**key) for key, table in keyed_tables], ignore_index=True)
    leading_columns = [*combined.columns.intersection(["line"]), *keyed_tables[0][0]]
    return combined[list(dict.fromkeys([*leading_columns, *combined.columns]))]


def _summarize_fit(records: pd.DataFrame, fits: _Fits | Unavailable) -> dict[str, Any]:
    """Return the row of `Trial.overview`, without its key."""
    reliability = fits.blup.lines["reliability"] if isinstance(fits, _Fits) else pd.Series(np.nan)
    row = {"years": " ".join(sort_naturally(map(str, records["year"].dropna().unique())))} if "year" in records else {}
    return {
        **row,
        "lines": records["line"].nunique(),
        "records": len(records),
        **records["value"].agg(["min", "max", "mean", "std"]).rename({"std": "sd"}),
        "reliability": reliability.mean(),
        "reliability_sd": round(reliability.std(), 10),
        "values": fits.blup.value_type if isinstance(fits, _Fits) else _NOT_FITTED,
        "cohorts": int(fits.blue.record_cohorts.max()) + 1 if isinstance(fits, _Fits) else 0,
    }


def _tabulate_components(fit: TrialFit) -> pd.DataFrame:
    variances = pd.Series(fit.variances, dtype=float)
    return pd.DataFrame({"variance": variances, "share": variances / variances.sum()}).reset_index(names="term")


def _get_diagnostics(fit: TrialFit) -> dict[str, Any]:
    correlations = dict(zip(("row_correlation", "column_correlation"), fit.correlations, strict=True))
    return {"log_likelihood": fit.log_likelihood, "converged": fit.converged, **correlations}


@record_provenance
def remove_field_trend(data: Dataset, *, traits: str | Sequence[str] | None = None) -> Dataset:
    """Add the AR1 x AR1 term to the trial model of all later analyses.

    The records are unchanged. Line values and their errors are those of `trial` with `spatial=True`.

    Parameters
    ----------
    data : Dataset
        A dataset whose phenotypes have field rows and columns.
    traits : str or sequence of str, default None
        The traits to correct. None means all.

    Returns
    -------
    Dataset
        A copy with the spatial model, and the note `field_trend_removed` on its receipt.

    Raises
    ------
    Unavailable
        `no_field_positions`, `irregular_field_grid`, `no_replicated_lines`, and the other errors of `trial`.

    Examples
    --------
    >>> corrected = gpviz.remove_field_trend(gpviz.simulate(n_lines=60, n_markers=200, blocks=2))
    >>> corrected.receipt.notes[-1].code
    'field_trend_removed'
    """
    phenotypes = require_phenotypes(data)
    corrected_traits = trial(data, traits=traits, spatial=True).fits["trait"].tolist()
    spatial_traits = tuple(name for name in data.traits if name in {*phenotypes.spatial_traits, *corrected_traits})
    receipt = data.receipt.add_note(
        "field_trend_removed", "Field trend", t"An AR1 × AR1 trend is fitted for {corrected_traits:items}."
    )
    return replace(data, phenotypes=replace(phenotypes, spatial_traits=spatial_traits), receipt=receipt)

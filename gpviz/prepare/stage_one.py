"""Stage 1 of the two-stage analysis: from phenotype records to line values with error variances."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray
from gpviz.core.dataset import Dataset
from gpviz.core.names import NameSelection, resolve_names, to_name_list
from gpviz.core.phenotypes import Phenotypes
from gpviz.errors import Unavailable, resolve_name
from gpviz.prepare.blues import fit_blues
from gpviz.prepare.covariates import build_covariate_design, require_estimable_covariates
from gpviz.prepare.line_estimates import LineEstimates
from gpviz.prepare.trial_model import encode_levels, fit_trial, supports_field_term
from gpviz.runtime.cache import cached


class TrialInputs(NamedTuple):
    """The arguments of `fit_trial` and `fit_blues`."""

    records: pd.DataFrame  # the layout columns, `value`, and `standard_error` or `weight` if the trait has them
    spatial: bool
    covariates: pd.DataFrame


def require_phenotypes(data: Dataset) -> Phenotypes:
    """Return the phenotypes of `data`, or raise `no_phenotypes`."""
    data.find_trait()
    assert data.phenotypes is not None
    return data.phenotypes


def resolve_environments(phenotypes: Phenotypes, selection: NameSelection) -> list[str]:
    """Return the environments that `selection` names. None gives an empty list."""
    names = to_name_list(selection)
    if names and "environment" not in phenotypes.layout:
        name = names[0]
        raise Unavailable(
            "no_environments", t"The phenotypes have no environments, so none is named '{name}'. Name their column."
        )
    choices = phenotypes.environments() if names else []
    return [resolve_name(name, choices, "environment") for name in names]


def mark_records(
    phenotypes: Phenotypes, trait: str, environments: Sequence[str] = (), years: Sequence[str] = ()
) -> BoolArray:
    """Return a mask of the records that have `trait` in `environments` and `years`. An empty sequence means all."""
    mask = phenotypes.values[trait].notna().to_numpy()
    for column, labels in (("environment", environments), ("year", years)):
        if labels:
            mask = mask & phenotypes.layout[column].astype(str).isin(labels).to_numpy()
    return mask


def select_records(phenotypes: Phenotypes, trait: str, mask: BoolArray) -> pd.DataFrame:
    """Return the `records` of `TrialInputs` for the rows in `mask`."""
    records = phenotypes.layout[mask].assign(value=phenotypes.values[trait][mask])
    for column, table in (("standard_error", phenotypes.standard_errors), ("weight", phenotypes.weights)):
        if table is not None and trait in table:
            records[column] = table[trait][mask]
    return records


@cached
def validate_covariates(phenotypes: Phenotypes) -> None:
    """Raise `aliased_covariate` unless all records together can estimate the effect of each covariate."""
    if phenotypes.covariates is not None:
        environment_index = encode_levels(phenotypes.layout, ("environment", "year"))
        require_estimable_covariates(phenotypes.covariates, phenotypes.layout["line"], environment_index)


def prepare_inputs(
    phenotypes: Phenotypes, trait: str, records: pd.DataFrame, environments: Sequence[str] = (), spatial: bool = False
) -> TrialInputs:
    """Check that `records`, from `select_records`, vary, and add their covariates and the choice of a spatial term."""
    if records["value"].nunique() < 2:
        environment = ", ".join(environments)
        location = t" in '{environment}'" if environments else t""
        code, cause = (
            ("empty_trait", t"has no values")
            if records.empty
            else ("constant_trait", t"has the same value in every record")
        )
        raise Unavailable(code, t"The trait '{trait}' {cause}{location}. Choose another trait, or check its column.")
    spatial = spatial or (trait in phenotypes.spatial_traits and supports_field_term(records))
    if phenotypes.covariates is None:
        return TrialInputs(records, spatial, pd.DataFrame(index=records.index))
    validate_covariates(phenotypes)
    environment_index = encode_levels(records, ("environment", "year"))
    design = build_covariate_design(phenotypes.covariates.loc[records.index], records["line"], environment_index)
    return TrialInputs(records, spatial, design)


def select_inputs(
    phenotypes: Phenotypes, trait: str, environments: Sequence[str] = (), years: Sequence[str] = ()
) -> TrialInputs:
    """Return the inputs of the trial model for `trait` in `environments` and `years`."""
    records = select_records(phenotypes, trait, mark_records(phenotypes, trait, environments, years))
    return prepare_inputs(phenotypes, trait, records, environments)


def estimate_lines(
    data: Dataset, trait: str | None = None, *, environments: NameSelection = None, years: NameSelection = None
) -> LineEstimates:
    """Estimate the line values of `trait`, as `data.response` specifies, from the given `environments` and `years`.

    None selects all. No other record affects the result.
    """
    trait, phenotypes = data.find_trait(trait), require_phenotypes(data)
    year_names = [] if years is None else resolve_names(years, phenotypes.years(), "year")
    return _estimate_lines(phenotypes, trait, resolve_environments(phenotypes, environments), year_names, data.response)


@cached
def _estimate_lines(
    phenotypes: Phenotypes, trait: str, environments: list[str], years: list[str], response: str
) -> LineEstimates:
    inputs = select_inputs(phenotypes, trait, environments, years)
    if response == "blue":
        return fit_blues(*inputs).estimates
    lines = fit_trial(*inputs).lines
    table = lines[["value", "records"]].reset_index().assign(cohort=0, error_variance=np.nan, weight=1.0)
    return LineEstimates(table, pd.DataFrame(index=table.index), response)


def compute_studentized_residuals(data: Dataset, trait: str) -> pd.Series:
    """Compute the externally studentized stage-1 residual of each record of `trait`; NaN without replication.

    The result is indexed like `data.phenotypes.layout`.
    """
    inputs = select_inputs(require_phenotypes(data), data.find_trait(trait))
    return pd.Series(fit_blues(*inputs).studentized_residuals, inputs.records.index)

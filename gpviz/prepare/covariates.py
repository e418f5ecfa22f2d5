"""The numeric design of the covariates and factors of phenotype records."""

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.labels import sort_naturally
from gpviz.errors import InputError
from gpviz.messages import Option
from gpviz.mixed.design import sum_by_level

_RANK_TOLERANCE = 1e-6  # on the norm of a column's residual, relative to its norm about the mean


def compute_level_means(values: FloatArray, level_index: IntArray) -> FloatArray:
    """Average the rows of `values`, a vector or columns, that have the same `level_index`."""
    counts = np.bincount(level_index)
    return (sum_by_level(values, level_index, len(counts)).T / counts).T


def center_by_level(values: FloatArray, level_index: IntArray) -> FloatArray:
    """Subtract from each row of `values` the mean of its level."""
    return values - compute_level_means(values, level_index)[level_index]


def find_independent_columns(columns: FloatArray, residuals: FloatArray) -> BoolArray:
    """Mark the `columns` whose `residuals` on other effects are not a linear combination of the earlier ones."""
    min_norms = _RANK_TOLERANCE * np.linalg.norm(columns - columns.mean(axis=0), axis=0)
    is_independent, basis = np.ptp(columns, axis=0) > 1e-12 * np.abs(columns).max(axis=0), np.empty((len(columns), 0))
    for index in np.flatnonzero(is_independent):
        residual = residuals[:, index] - basis @ (basis.T @ residuals[:, index])
        is_independent[index] = (norm := np.linalg.norm(residual)) > min_norms[index]
        if is_independent[index]:
            basis = np.column_stack([basis, residual / norm])
    return is_independent


def select_estimable_columns(design: pd.DataFrame, level_index: IntArray) -> pd.DataFrame:
    """Keep the columns of `design` that are not aliased with earlier ones and an intercept for each level."""
    columns = design.to_numpy(dtype=float)
    return design.loc[:, find_independent_columns(columns, center_by_level(columns, level_index))]


def build_covariate_design(covariates: pd.DataFrame, line_ids: pd.Series, environment_index: IntArray) -> pd.DataFrame:
    """Build the estimable design columns of `covariates`, labelled by covariate and level.

    A missing value is that of the line's other records if the covariate never varies within a line. Otherwise it is
    the environment's mean, or a level of its own in a factor.
    """
    columns = {}
    for name, values in covariates.items():
        if values.isna().any() and (by_line := values.groupby(line_ids)).nunique().max() <= 1:
            values = by_line.transform("first")
        if pd.api.types.is_float_dtype(values):
            values = values.fillna(values.groupby(environment_index).transform("mean"))
            columns[name, ""] = values.fillna(values.mean()).fillna(0)
        else:
            labels = values.astype(object).fillna("").astype(str)
            columns |= {(name, level): labels == level for level in sort_naturally(labels.unique())[1:]}
    return select_estimable_columns(pd.DataFrame(columns, covariates.index, dtype=float), environment_index)


def require_estimable_covariates(covariates: pd.DataFrame, line_ids: pd.Series, environment_index: IntArray) -> None:
    """Raise `aliased_covariate` for the first of `covariates` whose effect cannot be estimated."""
    estimable = [name for name, _ in build_covariate_design(covariates, line_ids, environment_index).columns]
    for index, (covariate, values) in enumerate(covariates.items()):
        labels = pd.factorize(values)[0]
        if not pd.api.types.is_float_dtype(values) and np.array_equal(labels, pd.factorize(line_ids)[0]):
            cause = t"has a level for each line"
        elif covariate in estimable:
            continue
        elif values.nunique() < 2:
            cause = t"has the same value in every record"
        elif build_covariate_design(covariates[[covariate]], line_ids, environment_index).empty:
            cause = t"is aliased with the environments"
        else:
            earlier_covariates = list(covariates.columns[:index])
            cause = t"is aliased with {earlier_covariates:items}"
        raise InputError(
            "aliased_covariate",
            t"The covariate '{covariate}' {cause}, so its effect cannot be estimated. "
            t"Remove it from {Option('covariates')}.",
        )

"""Phenotype records in long form, as mixed models and prediction models take them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.environment_links import EnvironmentLinks


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """A random effect for each group of lines.

    Attributes
    ----------
    codes : ndarray of int
        The group of every line of the features, phenotyped or not; -1 for none.
    is_genetic : bool
        Whether the effect is part of the GEBV. If False it is environmental, and is fitted but not predicted.
    """

    codes: IntArray
    is_genetic: bool

    def build_incidence_matrix(self) -> FloatArray:
        """Build Z, lines x groups. The row of a line without a group is zero."""
        return (self.codes[:, None] == np.arange(self.codes.max() + 1)).astype(float)


@dataclass(frozen=True, eq=False)
class Records:
    """The phenotypes of one training set, with one row for each record. A missing value is an absent row.

    A model receives no other phenotypes, so test values cannot leak into a fit.

    Attributes
    ----------
    line : ndarray of int
        The index of each record's line in the features or kernel. A line may have several records.
    y : ndarray of float
        The phenotypic values, without NaN.
    environment : ndarray of int or None
        The code of each record's environment. Each code has its own intercept; predictions are for the lowest.
    seed : int
        The only source of randomness for a fit to these records.
    weights : ndarray of float or None
        Positive weights. A record's residual variance is inversely proportional to its weight.
    fixed_design : ndarray of float or None
        Records x covariates: the fixed effects in addition to the intercepts.
    error_variances : ndarray of float or None
        The known stage-1 error variance of each record. Set it with `with_error_variances`.
    group_term : GroupTerm or None
        The random effect of the lines' groups.
    environment_links : EnvironmentLinks or None
        What lines without genotypes show about the intercepts of `environment`.
    targets : ndarray of int or None
        For a model of several environments or traits, the codes of `environment` whose mean it predicts.
    has_several_traits : bool
        Whether the codes of `environment` include different traits, whose errors may come from the same plots.
    """

    line: IntArray
    y: FloatArray
    environment: IntArray | None = None
    seed: int = 0
    weights: FloatArray | None = None
    fixed_design: FloatArray | None = None
    error_variances: FloatArray | None = None
    group_term: GroupTerm | None = None
    environment_links: EnvironmentLinks | None = None
    targets: IntArray | None = None
    has_several_traits: bool = False

    @classmethod
    def from_values(cls, values: pd.Series | FloatArray, seed: int = 0) -> Self:
        """Create records from one value for each line of the features, skipping NaN."""
        y = np.asarray(values, dtype=float)
        line_indices = np.flatnonzero(~np.isnan(y))
        return cls(line_indices, y[line_indices], seed=seed)

    def with_error_variances(self, error_variances: FloatArray) -> Self:
        """Return a copy with the known `error_variances`, and with initial `weights` unless all are equal.

        The optimal weight is 1 / (non-marker variance + error variance). The initial weights take the median error
        variance for the first term, so they do not depend on `y` and all training folds share them.
        """
        median_variance = np.median(error_variances)
        is_constant = np.ptp(error_variances) <= 1e-9 * median_variance
        weights = None if is_constant else 2 * median_variance / (median_variance + error_variances)
        return replace(self, error_variances=error_variances, weights=weights)

    @property
    def has_two_stage_terms(self) -> bool:
        """Whether the model of these records has a non-marker term, a group term or environment links."""
        return any(term is not None for term in (self.error_variances, self.group_term, self.environment_links))

    def __len__(self) -> int:
        return len(self.y)

    def select_lines(self, line_indices: IntArray, seed: int | None = None) -> Self:
        """Return the records of the lines at `line_indices`, with a new `seed` if one is given."""
        return replace(self.select_rows(np.isin(self.line, line_indices)), seed=self.seed if seed is None else seed)

    def select_rows(self, rows: BoolArray | IntArray) -> Self:
        """Return the records at `rows`, which is a mask or an array of row indices."""
        return replace(
            self,
            line=self.line[rows],
            y=self.y[rows],
            environment=None if self.environment is None else self.environment[rows],
            weights=None if self.weights is None else self.weights[rows],
            fixed_design=None if self.fixed_design is None else self.fixed_design[rows],
            error_variances=None if self.error_variances is None else self.error_variances[rows],
        )

    def index_environments(self) -> IntArray:
        """Return the index of each record's intercept: the rank of its environment code."""
        if self.environment is None:
            return np.zeros(len(self), dtype=np.intp)
        return np.unique(self.environment, return_inverse=True)[1]

    def _build_intercepts(self) -> FloatArray:
        if self.environment is None:
            return np.ones((len(self), 1))
        return (self.environment[:, None] == np.unique(self.environment)).astype(float)

    def build_design_matrix(self) -> FloatArray:
        """Build X: one indicator column for each environment, the predicted one first, then `fixed_design`."""
        intercepts = self._build_intercepts()
        return intercepts if self.fixed_design is None else np.column_stack([intercepts, self.fixed_design])

    def center_by_environment(self) -> FloatArray:
        """Return `y` with each environment's mean shifted to that of the first, for models without fixed effects."""
        intercepts = self._build_intercepts()
        means = self.y @ intercepts / intercepts.sum(axis=0)
        return self.y - intercepts @ (means - means[0])

    def line_means(self) -> tuple[IntArray, FloatArray]:
        """Return the distinct line indices, and each line's weighted mean of `center_by_environment()`."""
        line_indices, level_index = np.unique(self.line, return_inverse=True)
        weights = self.get_weights()
        totals = np.bincount(level_index, weights * self.center_by_environment())
        return line_indices, totals / np.bincount(level_index, weights)

    def get_weights(self) -> FloatArray:
        """Return `weights`, or ones if it is None."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def unusable_reason(self) -> str | None:
        """The reason why no model can be fitted to these records, or None if they are usable."""
        if len(self) < 3 or len(self) < self.build_design_matrix().shape[1] + 2:
            return "too few training lines"
        is_constant = np.ptp(self.center_by_environment()) <= 1e-13 * np.abs(self.y).max()
        return "constant training values" if is_constant else None

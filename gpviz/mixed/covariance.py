"""Covariance structures: how the parameters of a random term or of the residual give its covariance matrix.

A term's effects have covariance G ⊗ K, where K is its kernel among levels and G is strata x strata. A stratum is a
trait or an environment. A new structure implements `StratumCovariance`; the average-information solver then fits it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray


class StratumCovariance(ABC):
    """A parametrization of G. Solvers pass parameters for standardized values, whose total variance is 1."""

    n_strata: int

    @property
    def entries(self) -> tuple[IntArray, IntArray]:
        """The row and column indices of the elements of the upper triangle of G that may be nonzero."""
        return np.arange(self.n_strata), np.arange(self.n_strata)

    @abstractmethod
    def get_start(self, variance: float) -> FloatArray:
        """Return initial parameters that give each stratum about this `variance`."""

    @abstractmethod
    def get_bounds(self, min_variance: float) -> tuple[FloatArray, FloatArray]:
        """Return the lower and upper bounds of the parameters, with variances of at least `min_variance`."""

    @abstractmethod
    def compute_entries(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the values of `entries` at `parameters`, and their entries x parameters Jacobian."""


@dataclass(frozen=True)
class DiagonalCovariance(StratumCovariance):
    """One variance for each stratum, and no correlation between strata."""

    n_strata: int

    def get_start(self, variance: float) -> FloatArray:
        return np.full(self.n_strata, variance)

    def get_bounds(self, min_variance: float) -> tuple[FloatArray, FloatArray]:
        return np.full(self.n_strata, min_variance), np.full(self.n_strata, np.inf)

    def compute_entries(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        return parameters, np.eye(self.n_strata)


class ScalarCovariance(DiagonalCovariance):
    """One variance."""

    def __init__(self) -> None:
        super().__init__(n_strata=1)


class KnownVariance(StratumCovariance):
    """A variance that is fixed at 1 in the units of `y`. As a residual, it makes var(e) equal to 1 / weight."""

    n_strata = 1

    def get_start(self, variance: float) -> FloatArray:
        return np.empty(0)

    def get_bounds(self, min_variance: float) -> tuple[FloatArray, FloatArray]:
        return np.empty(0), np.empty(0)

    def compute_entries(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        return np.ones(1), np.empty((1, 0))


@dataclass(frozen=True)
class BivariateCovariance(StratumCovariance):
    """The unstructured covariance of two strata. Its parameters are two variances and their correlation.

    The correlation is bounded by ±`max_correlation`. `min_variance` is positive because the Jacobian needs that.
    """

    max_correlation: float = 1.0
    min_variance: float = 1e-6
    n_strata = 2

    @property
    def entries(self) -> tuple[IntArray, IntArray]:
        return np.array([0, 1, 0]), np.array([0, 1, 1])

    def get_start(self, variance: float) -> FloatArray:
        return np.array([variance, variance, 0])

    def get_bounds(self, min_variance: float) -> tuple[FloatArray, FloatArray]:
        floor = max(min_variance, self.min_variance)
        return np.array([floor, floor, -self.max_correlation]), np.array([np.inf, np.inf, self.max_correlation])

    def compute_entries(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        first_variance, second_variance, correlation = parameters
        sd_product = np.sqrt(first_variance * second_variance)
        covariance, jacobian = correlation * sd_product, np.eye(3)
        jacobian[2] = covariance / first_variance / 2, covariance / second_variance / 2, sd_product
        return np.array([first_variance, second_variance, covariance]), jacobian


@dataclass(frozen=True)
class FeatureVariances:
    """One variance for each column of a `LowRankKernel`'s factor F: the covariance is F diag(d) F'."""

    n_strata: ClassVar[int] = 1


@dataclass(frozen=True, eq=False)
class AR1Covariance:
    """One variance, with a correlation of a^(rows apart) x b^(columns apart) within a field and 0 between fields.

    The levels are the cells of each field's full grid, empty plots included, which keeps the precision sparse.
    """

    grids: tuple[tuple[IntArray, IntArray], ...]  # the ascending row and column positions of each field
    n_strata: ClassVar[int] = 1

    @property
    def n_levels(self) -> int:
        """The number of grid cells in all fields."""
        return sum(len(rows) * len(columns) for rows, columns in self.grids)


@dataclass(frozen=True)
class FactorAnalytic:
    """G = LL' + diag(psi), with `rank` columns in L. None selects the rank by AIC; `n_strata` - 1 is unstructured.

    G is positive semi-definite by construction. `StratifiedSolver` describes the models that may contain it.
    With a finite `prior_scale`, the likelihood is penalized so that strata with few records resemble the others: for
    standardized values, each column of L, and psi, has a t prior with that scale around its own mean.
    """

    n_strata: int
    rank: int | None = None
    prior_scale: float = np.inf


type Covariance = StratumCovariance | FeatureVariances | AR1Covariance | FactorAnalytic

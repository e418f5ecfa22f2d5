"""What the two factor-analytic solvers share: the standardized problem, its parameters and their conversion to a fit.

The covariance of two records, of lines i and j in strata s and t, is G[s, t] K[i, j], plus (MM')[s, t] if i = j, plus
a diagonal term. G = LL' + diag(psi). The diagonal term is the known error variance plus a variance for each stratum.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
lazy from scipy import sparse

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.kernels.storage import Kernel, subset_kernel
from gpviz.mixed.covariance import DiagonalCovariance, FactorAnalytic, KnownVariance
from gpviz.mixed.design import require_degrees_of_freedom
from gpviz.mixed.model import RESIDUAL, Capability, MixedModel
from gpviz.mixed.projector import Projector
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.solvers.base import Solver, SolverHints, get_kernel
from gpviz.mixed.variance_component import VarianceComponent

MAX_RANK = 6
"""The highest rank that AIC can select."""

_PRIOR_DEGREES_OF_FREEDOM = 3  # heavy tails let one stratum differ strongly from the others


class Penalty(NamedTuple):
    """A penalty on `Factors.to_vector`."""

    value: float
    gradient: FloatArray
    weights: FloatArray  # (1 + rank) x strata: the precisions of the normal prior that has the same gradient


class Factors(NamedTuple):
    """The matrix `loadings` `loadings`' + diag(`specific`)."""

    loadings: FloatArray  # strata x rank
    specific: FloatArray

    @classmethod
    def from_vector(cls, vector: FloatArray, n_strata: int) -> Self:
        """Invert `to_vector`."""
        return cls(vector[n_strata:].reshape(-1, n_strata).T, vector[:n_strata])

    @property
    def rank(self) -> int:
        return self.loadings.shape[1]

    def to_vector(self) -> FloatArray:
        """Return the specific variances, and then the loadings of each factor."""
        return np.concatenate([self.specific, self.loadings.T.ravel()])

    def build_matrix(self) -> FloatArray:
        """Build the strata x strata covariance matrix."""
        return self.loadings @ self.loadings.T + np.diag(self.specific)

    def compute_penalty(self, precision: float) -> Penalty:
        """Compute the negative log density of a t prior on `specific` and each factor, around their means."""
        columns = self.to_vector().reshape(-1, len(self.specific))
        deviations = columns - columns.mean(axis=1, keepdims=True)
        ratios = precision * deviations**2 / _PRIOR_DEGREES_OF_FREEDOM
        weights = precision * (1 + 1 / _PRIOR_DEGREES_OF_FREEDOM) / (1 + ratios)
        slopes = weights * deviations
        value = (_PRIOR_DEGREES_OF_FREEDOM + 1) / 2 * float(np.log1p(ratios).sum())
        return Penalty(value, (slopes - slopes.mean(axis=1, keepdims=True)).ravel(), weights)

    def count_added_parameters(self) -> int:
        """Count the identifiable parameters that one more factor would add; 0 at `MAX_RANK` or if unstructured."""
        n_strata, rank = self.loadings.shape
        free_count = n_strata * (n_strata - 1) // 2 - (n_strata * rank - rank * (rank - 1) // 2)
        return max(min(n_strata - rank, free_count), 0) if rank < MAX_RANK else 0

    def add_factor(self, gradient: FloatArray) -> Factors:
        """Return a start with one more factor, along the direction in which the likelihood's `gradient` is largest."""
        direction = np.linalg.eigh(gradient - np.diag(gradient.diagonal().clip(0)))[1][:, -1]
        loadings = 0.2 * np.tanh(direction * np.sqrt(len(direction)))
        return Factors(np.column_stack([self.loadings, loadings]), np.maximum(self.specific - loadings**2, 0))


type Parameters = tuple[Factors, Factors]
"""The genetic covariance, and the line's non-marker factors with each stratum's residual variance."""


class StratifiedSolution(NamedTuple):
    """The estimates of a solver, for the standardized problem."""

    parameters: Parameters
    dual_coefficients: FloatArray
    log_likelihood: float  # on the scale of the records
    converged: bool


@dataclass(frozen=True, eq=False)
class StratifiedProblem:
    """A factor-analytic model with unit variance in each stratum, and a kernel with a mean diagonal of 1."""

    model: MixedModel
    kernel: Kernel  # among the lines that have records; not yet divided by `kernel_scale`
    kernel_scale: float
    line: IntArray  # indexes `kernel`
    stratum: IntArray
    stratum_sds: FloatArray
    y: FloatArray
    known_variances: FloatArray  # for each record; 0 if unknown
    residual_scales: FloatArray  # for each record, the multiplier of its stratum's residual variance

    @classmethod
    def from_model(cls, model: MixedModel) -> Self:
        """Standardize a `model` that `StratifiedSolver` supports."""
        records, term = model.records, model.terms[0]
        stratum, n_strata = model.get_stratum_index(term), term.covariance.n_strata
        levels, line = np.unique(records.line, return_inverse=True)
        environment = records.index_environments()
        require_degrees_of_freedom(len(records), int(environment.max()) + 1)
        y = records.y - (np.bincount(environment, records.y) / np.bincount(environment))[environment]
        counts = np.bincount(stratum, minlength=n_strata)
        sds = np.sqrt(np.bincount(stratum, y**2, n_strata) / np.maximum(counts - 1, 1))
        is_varying = sds > 1e-12 * np.bincount(stratum, np.abs(records.y), n_strata) / np.maximum(counts, 1)
        sds = np.where(is_varying, sds, np.median(sds[is_varying]) if is_varying.any() else 1)
        variances = 1 / records.get_weights()
        if isinstance(model.residual.covariance, KnownVariance):
            known_variances, scales = variances / sds[stratum] ** 2, np.ones(len(y))
        else:
            known_variances, scales = np.zeros(len(y)), variances / variances.mean()
        kernel = subset_kernel(get_kernel(term), levels)
        kernel_scale = float(kernel.diagonal().mean()) or 1.0
        return cls(model, kernel, kernel_scale, line, stratum, sds, y / sds[stratum], known_variances, scales)

    @property
    def n_strata(self) -> int:
        return len(self.stratum_sds)

    @cached_property
    def ranks(self) -> list[int | None]:
        """The requested rank of each term, or None for selection by AIC."""
        return [term.covariance.rank for term in self.model.terms if isinstance(term.covariance, FactorAnalytic)]

    @cached_property
    def prior_precisions(self) -> list[float]:
        """The precision of each term's prior, for `Factors.compute_penalty`; 0 for none."""
        covariances = [term.covariance for term in self.model.terms]
        return [covariance.prior_scale**-2 for covariance in covariances if isinstance(covariance, FactorAnalytic)]

    @cached_property
    def _cell_incidence(self) -> sparse.csc_array:
        record_count, cells = len(self.y), self.line * self.n_strata + self.stratum
        shape = len(self.kernel) * self.n_strata, record_count
        return sparse.csc_array((np.ones(record_count, np.float32), cells, np.arange(record_count + 1)), shape)

    def sum_by_cell(self, values: FloatArray) -> FloatArray:
        """Sum `values`, which has one row for each record, into an array of lines x strata x further axes."""
        return (self._cell_incidence @ values).reshape(len(self.kernel), self.n_strata, *values.shape[1:])

    def sum_by_line(self, values: FloatArray) -> FloatArray:
        """Sum `values`, which has one row for each record, into an array of lines x further axes."""
        record_count, line_count = len(self.y), len(self.kernel)
        incidence = sparse.csc_array((np.ones(record_count), self.line, np.arange(record_count + 1)))
        return (incidence @ values.reshape(record_count, -1)).reshape(line_count, *values.shape[1:])

    def create_start(self, line_rank: int) -> Parameters:
        """Create initial parameters with a positive genetic correlation, and at least the requested ranks."""
        ones, rng = np.ones(self.n_strata), np.random.default_rng(0)
        genetic_rank, line_rank = (
            default if rank is None else rank for rank, default in zip(self.ranks, (1, line_rank), strict=True)
        )
        genetic, line = (rng.normal(0, 0.1, (self.n_strata, rank)) for rank in (genetic_rank, line_rank))
        genetic[:, :1], line[:, :1] = 0.5, 0.25
        return Factors(genetic, 0.15 * ones), Factors(line, 0.5 * ones)

    def compute_diagonal(self, line_factors: Factors) -> FloatArray:
        """Compute the variance of each record that is independent of all other records."""
        return self.known_variances + self.residual_scales * line_factors.specific[self.stratum]

    def create_components(self, parameters: Parameters) -> dict[str, VarianceComponent]:
        """Create the variance components in the units of the records."""
        (genetic_term, line_term), (genetic, line) = self.model.terms, parameters
        shares = np.bincount(self.stratum, minlength=self.n_strata) / len(self.y)

        def create_component(factors: Factors, kernel: Kernel | None, scale: float) -> VarianceComponent:
            sds = self.stratum_sds / np.sqrt(scale)
            matrix = factors.build_matrix() * np.outer(sds, sds)
            record_variance = scale * float(matrix.diagonal() @ shares)
            return VarianceComponent(matrix, kernel, record_variance, loadings=factors.loadings * sds[:, None])

        if isinstance(self.model.residual.covariance, KnownVariance):
            residual = VarianceComponent(np.ones((1, 1)), None, float((1 / self.model.records.get_weights()).mean()))
        else:
            mean_variance = float((1 / self.model.records.get_weights()).mean())
            residual = create_component(line._replace(loadings=line.loadings[:, :0]), None, mean_variance)
            line = line._replace(specific=np.zeros(self.n_strata))
        return {
            genetic_term.name: create_component(genetic, genetic_term.kernel, self.kernel_scale),
            line_term.name: create_component(line, None, 1),
            RESIDUAL: replace(residual, loadings=None),
        }


class StratifiedSolver(Solver):
    """A solver of models with two `FactorAnalytic` terms on the lines: one with a kernel, and one without.

    The residual is `KnownVariance` or `DiagonalCovariance`. All three have the same strata.
    """

    capabilities = frozenset(Capability) - {
        Capability.UNASSIGNED_RECORDS,
        Capability.STRATUM_COVARIANCE,
        Capability.FEATURE_VARIANCES,
        Capability.AR1_COVARIANCE,
    }

    def supports_model(self, model: MixedModel) -> bool:
        terms, residual = model.terms, model.residual
        if not (super().supports_model(model) and [term.kernel is None for term in terms] == [False, True]):
            return False
        stratum_index = model.get_stratum_index(terms[0])
        is_diagonal = isinstance(residual.covariance, DiagonalCovariance) and np.array_equal(
            model.get_stratum_index(residual), stratum_index
        )
        return (
            all(isinstance(term.covariance, FactorAnalytic) and term.level_index is None for term in terms)
            and np.array_equal(model.get_stratum_index(terms[1]), stratum_index)
            and residual.level_index is None
            and (is_diagonal or isinstance(residual.covariance, KnownVariance))
        )

    def _fit_model(self, model: MixedModel, hints: SolverHints) -> MixedModelFit:
        problem = StratifiedProblem.from_model(model)
        solution = self._solve_problem(problem)
        dual_coefficients = solution.dual_coefficients / problem.stratum_sds[problem.stratum]
        projector = Projector(model, problem.create_components(solution.parameters), dual_coefficients)
        return MixedModelFit(model, self.name, projector, solution.log_likelihood, solution.converged)

    @abstractmethod
    def _solve_problem(self, problem: StratifiedProblem) -> StratifiedSolution:
        """Estimate the parameters of `problem`, and any rank that is None."""

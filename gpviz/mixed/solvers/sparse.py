"""REML for many records and many levels without kernels, by the sparse mixed-model equations.

With var(e) = s I, var(u_k) = s g_k K_k, W = [X Z_1 ...] and C = W'W + diag(0, K_1⁻¹ / g_1, ...), the residual variance
s is profiled out, unless it is known, which leaves

    deviance = (n - p) log(y'Py) + log|C| + sum(log|g_k K_k|),    y'Py = e'e + sum(u_k' K_k⁻¹ u_k / g_k).

Newton steps use the average-information matrix. The gradient is a finite difference: one more factorization for
each parameter costs no more than the elements of C⁻¹ that the exact traces need.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.mixed.design import require_degrees_of_freedom, scale_rows
from gpviz.mixed.model import RESIDUAL, Capability, MixedModel, RandomTerm
from gpviz.mixed.optimization import compute_bounded_step
from gpviz.mixed.projector import Projector
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.solvers.base import Solver, SolverHints
from gpviz.mixed.solvers.sparse_equations import SparseEquations
from gpviz.mixed.solvers.sparse_factor import SparseFactorization
from gpviz.mixed.variance_component import VarianceComponent

# The parameters are log(g + _RATIO_OFFSET), which is nearly logarithmic and yet reaches g = 0, and atanh(rho).
_RATIO_OFFSET = 0.05
_MIN_RATIO, _MAX_RATIO, _MAX_CORRELATION = 1e-9, 1e6, 0.995
_DIFFERENCE_STEP = 2e-6
_MAX_STEP = 1.5
_RIDGE = 1e-6  # a variance of zero leaves no information on its correlations
_TOLERANCE = 1e-6  # on the deviance
_STALLED_TOLERANCE = 1e-2  # on the deviance, if rounding error stops the line search
_MAX_ITERATIONS = 100


class SparseSolver(Solver):
    """The solver for field trials, whose terms have independent or AR1 x AR1 levels."""

    name = "sparse"
    capabilities = frozenset(
        {
            Capability.WEIGHTS,
            Capability.COVARIATES,
            Capability.ENVIRONMENTS,
            Capability.MULTIPLE_TERMS,
            Capability.IDENTITY_KERNEL,
            Capability.REPEATED_LEVELS,
            Capability.UNASSIGNED_RECORDS,
            Capability.AR1_COVARIANCE,
            Capability.KNOWN_RESIDUAL,
        }
    )

    def _fit_model(self, model: MixedModel, hints: SolverHints) -> MixedModelFit:
        equations = _Equations(model)
        state, converged = _minimize_deviance(equations)
        log_likelihood = equations.log_jacobian - state.deviance / 2
        return MixedModelFit(model, self.name, _SparseProjector(model, equations, state), log_likelihood, converged)


@dataclass(frozen=True, eq=False)
class _State:
    """The equations, solved at one value of the parameters."""

    parameters: FloatArray
    factorization: SparseFactorization
    residuals: FloatArray  # Py
    quadratic: float  # y'Py
    deviance: float


class _Equations(SparseEquations):
    """The deviance and its derivatives as functions of the parameters."""

    def __init__(self, model: MixedModel) -> None:
        # A known residual variance is s = 1 / mean(weights), which keeps the ratios g free of the unit of y.
        records, self.known_variance, self.weight_scale = model.records, None, 1.0
        if Capability.KNOWN_RESIDUAL in model.required_capabilities:
            weights = np.ones(len(records)) if records.weights is None else records.weights
            self.known_variance = self.weight_scale = 1 / float(weights.mean())
            model = replace(model, records=replace(records, weights=weights * self.weight_scale))
        super().__init__(model)
        if self.df < 1:
            require_degrees_of_freedom(len(records), self.n_fixed)
        self._cross_product = (self.design.T @ self.design).tocsr()
        self._rhs = self.design.T @ self.y[:, None]

    def get_residual_variance(self, quadratic: float) -> float:
        """Return s: its known value, or its estimate from y'Py."""
        return self.known_variance or quadratic / self.df

    def unpack_parameters(self, parameters: FloatArray) -> tuple[FloatArray, list[FloatArray]]:
        """Return each term's variance ratio g, and each term's correlations."""
        n_terms = len(self.terms)
        offsets = np.cumsum([term.n_correlations for term in self.terms])[:-1]
        return np.exp(parameters[:n_terms]) - _RATIO_OFFSET, np.split(np.tanh(parameters[n_terms:]), offsets)

    def compute_state(self, parameters: FloatArray) -> _State:
        """Factorize and solve the equations at `parameters`."""
        blocks, deviance = [], 0.0
        for term, ratio, correlations in zip(self.terms, *self.unpack_parameters(parameters), strict=True):
            precision, log_determinant = term.build_precision(correlations)
            blocks.append(precision / ratio)
            deviance += log_determinant + precision.shape[0] * np.log(ratio)
        prior = self.build_prior(blocks, np.zeros(self.n_fixed))
        factorization = self.factorize_matrix(self._cross_product + prior)
        solution = factorization.solve_system(self._rhs)[:, 0]
        residuals = self.y - self.design @ solution
        quadratic = max(residuals @ residuals + solution @ (prior @ solution), 1e-300)
        variance = self.get_residual_variance(quadratic)
        deviance += self.df * np.log(2 * np.pi * variance) + quadratic / variance + factorization.log_determinant
        return _State(parameters, factorization, residuals, quadratic, deviance)

    def _multiply_covariance(self, parameters: FloatArray, values: FloatArray) -> FloatArray:
        """Return sum(g_k Z_k K_k Z_k') `values`."""
        products = [
            ratio * (term.design @ term.multiply_kernel(correlations, term.design.T @ values))
            for term, ratio, correlations in zip(self.terms, *self.unpack_parameters(parameters), strict=True)
        ]
        return np.sum(products, axis=0)

    def compute_derivatives(self, state: _State) -> tuple[FloatArray, FloatArray]:
        """Compute the gradient of the deviance, and the average information that approximates its Hessian."""
        perturbed = state.parameters + _DIFFERENCE_STEP * np.eye(len(state.parameters))
        gradient = (
            np.array([self.compute_state(point).deviance - state.deviance for point in perturbed]) / _DIFFERENCE_STEP
        )
        baseline = self._multiply_covariance(state.parameters, state.residuals)
        differences = [self._multiply_covariance(point, state.residuals) - baseline for point in perturbed]
        working_variates = np.column_stack(differences) / _DIFFERENCE_STEP
        projected_variates = working_variates - self.design @ state.factorization.solve_system(
            self.design.T @ working_variates
        )
        information = working_variates.T @ projected_variates
        if self.known_variance is None:
            scale_products = working_variates.T @ state.residuals
            information -= np.outer(scale_products, scale_products) / state.quadratic
        return gradient, information / self.get_residual_variance(state.quadratic)


def _minimize_deviance(equations: _Equations) -> tuple[_State, bool]:
    """Return the last state of a bounded Newton search with backtracking, and whether it converged."""
    counts = [len(equations.terms), sum(term.n_correlations for term in equations.terms)]
    lower = np.repeat([np.log(_RATIO_OFFSET + _MIN_RATIO), -np.arctanh(_MAX_CORRELATION)], counts)
    upper = np.repeat([np.log(_MAX_RATIO), np.arctanh(_MAX_CORRELATION)], counts)
    state = equations.compute_state(np.repeat([np.log(0.5), 0.5], counts))
    for _ in range(_MAX_ITERATIONS):
        gradient, information = equations.compute_derivatives(state)
        step_bounds = np.maximum(lower - state.parameters, -_MAX_STEP), np.minimum(upper - state.parameters, _MAX_STEP)
        step = compute_bounded_step(-gradient, information + _RIDGE * np.eye(len(gradient)), 0, *step_bounds)
        for step_length in 0.4 ** np.arange(10):
            is_converged = -step_length * (gradient @ step) < _TOLERANCE
            candidate = equations.compute_state(state.parameters + step_length * step)
            if candidate.deviance < state.deviance:
                state = candidate
                break
            if is_converged:
                break
        if is_converged or state is not candidate:
            return state, bool(is_converged or -(gradient @ step) < _STALLED_TOLERANCE)
    return state, False


class _SparseProjector(Projector):
    """The dense projector, with prediction error variances from the diagonal of C⁻¹."""

    def __init__(self, model: MixedModel, equations: _Equations, state: _State) -> None:
        self._residual_variance = residual_variance = equations.get_residual_variance(state.quadratic)
        ratios, correlations = equations.unpack_parameters(state.parameters)
        variances = np.where(ratios < 100 * _MIN_RATIO, 0, ratios * residual_variance)
        components = {
            term.name: VarianceComponent(
                np.array([[variance]]),
                sparse_term.create_kernel(term_correlations),
                variance * sparse_term.compute_scale(term_correlations, equations.fixed_design),
            )
            for term, sparse_term, variance, term_correlations in zip(
                model.terms, equations.terms, variances, correlations, strict=True
            )
        }
        components[RESIDUAL] = VarianceComponent(
            np.array([[residual_variance / equations.weight_scale]]), None, residual_variance
        )
        super().__init__(model, components, scale_rows(state.residuals, equations.row_scales) / residual_variance)
        self._factorization, self._term_indices = state.factorization, equations.term_indices

    def compute_blup_variances(self, term: RandomTerm) -> FloatArray:
        inverse_diagonal = self._factorization.compute_inverse_diagonal(
            self._term_indices[self.model.terms.index(term)]
        )
        pev = self._residual_variance * inverse_diagonal
        return np.maximum(self.compute_prior_variances(term) - pev[:, None], 0)

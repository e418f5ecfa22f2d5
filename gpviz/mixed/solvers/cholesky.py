"""REML for one kernel and thousands of records, where seven Cholesky factors cost less than one eigendecomposition.

The factors are in single precision, which suffices for a log determinant. Quadratic forms and the final
solution are refined against the double-precision kernel.

The factorized matrix is SKS + lambda I, or for a low-rank kernel the smaller C = F'SF + lambda I. With b = F'Sy and
q columns in F,

    lambda y'Py = y'Sy - b'C⁻¹b,    sum log(s + lambda) = log|C| + (df - q) log(lambda).
"""

from typing import NamedTuple

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.kernels.storage import LowRankKernel
from gpviz.mixed.design import project_kernel
from gpviz.mixed.likelihood import compute_profile_likelihood, compute_ratio_derivatives
from gpviz.mixed.model import Capability, MixedModel, RandomTerm
from gpviz.mixed.optimization import maximize_on_grid
from gpviz.mixed.projector import Projector
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.solvers.base import Solver, SolverHints, build_record_kernel, create_components
from gpviz.mixed.solvers.lapack import factorize_in_place, solve_triangular
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import check_cancelled, track_progress

NODE_SPACING = 0.25  # in log(lambda)
NODES = range(-22, 29)  # heritabilities from 0.996 to 0.001
_PROBE_COUNT = 63
_LEVELS_PER_CHUNK = 1024


class CholeskySolver(Solver):
    """A local search in lambda. It declines if a variance is too near zero for single precision."""

    name = "cholesky"
    capabilities = frozenset(
        {
            Capability.WEIGHTS,
            Capability.COVARIATES,
            Capability.ENVIRONMENTS,
            Capability.DENSE_KERNEL,
            Capability.LOW_RANK_KERNEL,
        }
    )

    def _fit_model(self, model: MixedModel, hints: SolverHints) -> MixedModelFit:
        try:
            system = ShiftedSystem(model)
            node = system.find_best_node()
            if not NODES[1] < node < NODES[-2]:
                self._decline_model(["variance_near_zero"])
            solution = system.solve_at_node(node, refinement_count=2)
        except np.linalg.LinAlgError:
            self._decline_model(["variance_near_zero"])
        log_likelihood = solution.log_likelihood + model.design.log_jacobian
        return MixedModelFit(model, self.name, _CholeskyProjector(model, system, solution), log_likelihood)


class _Solution(NamedTuple):
    ratio: float  # lambda / kernel scale
    variance: float  # vg
    log_likelihood: float
    coefficients: FloatArray  # the solution of the factorized system


class ShiftedSystem:
    """The projected kernel or Gram matrix at unit scale, the standardized response, and the latest factor."""

    def __init__(self, model: MixedModel) -> None:
        self.design, kernel = model.design, build_record_kernel(model)
        n_records = len(kernel)
        self.features = kernel.factor if isinstance(kernel, LowRankKernel) else None
        size = n_records if self.features is None else self.features.shape[1]
        require_memory(16 * size**2, f"A mixed model on {n_records:,} lines")
        if isinstance(kernel, LowRankKernel):
            self.matrix = kernel.compute_projected_gram(self.design.basis)
            trace = float(np.trace(self.matrix))
            self.scale = trace / self.design.df if trace > 1e-11 * np.trace(kernel.gram) else 0.0
        else:
            self.matrix, self.scale = project_kernel(kernel, self.design.basis)
        residuals = self.design.compute_residuals(model.records.y)
        self.y_scale = float(np.sqrt(np.mean(residuals**2)))
        if not (self.scale and self.y_scale):
            raise np.linalg.LinAlgError("the projected kernel or response is zero")
        self.matrix /= self.scale
        self.y = residuals / self.y_scale
        self.rhs = self.y if self.features is None else self.y @ self.features / np.sqrt(self.scale)
        self._matrix_float32 = self.matrix.astype(np.float32).T
        self.factor = np.empty_like(self._matrix_float32)
        self._log_likelihoods: dict[int, float] = {}

    def _solve_factorized(self, rhs: FloatArray) -> FloatArray:
        return solve_triangular(self.factor, solve_triangular(self.factor, rhs), transposed=True).astype(float)

    def solve_at_node(self, node: float, refinement_count: int = 0) -> _Solution:
        """Factorize at the lambda of `node`, and solve with `refinement_count` steps of iterative refinement."""
        check_cancelled()
        ratio, matrix, rhs, df = float(np.exp(NODE_SPACING * node)), self.matrix, self.rhs, self.design.df
        self.factor[:] = self._matrix_float32
        np.fill_diagonal(self.factor, matrix.diagonal() + ratio)
        factorize_in_place(self.factor)
        coefficients = self._solve_factorized(rhs)
        for _ in range(refinement_count):
            coefficients += self._solve_factorized(rhs - matrix @ coefficients - ratio * coefficients)
        # The error of this form is quadratic in the error of the coefficients.
        quadratic = float(coefficients @ (2 * rhs - matrix @ coefficients - ratio * coefficients))
        log_determinant = 2 * np.log(self.factor.diagonal().astype(float)).sum() + df * np.log(self.scale)
        if self.features is None:
            log_determinant -= self.design.basis.shape[1] * np.log1p(ratio)
        else:
            log_determinant += (df - len(matrix)) * np.log(ratio)
            quadratic = (len(self.y) - quadratic) / ratio
        quadratic *= self.y_scale**2 / self.scale
        log_likelihood = float(compute_profile_likelihood(quadratic, log_determinant, df))
        return _Solution(ratio, quadratic / df, log_likelihood, coefficients)

    def find_best_node(self) -> float:
        """Find the fractional node of the nearest maximum of the likelihood."""
        return maximize_on_grid(self._evaluate_node, [self.find_start_node()], NODES, half_width=2)

    def find_start_node(self) -> int:
        """Find a node near a maximum of the likelihood, by Newton's method."""
        start_node = 0
        while start_node not in self._log_likelihoods:
            self._evaluate_node(start_node)
            node_step = round(self._estimate_newton_step(np.exp(NODE_SPACING * start_node)) / NODE_SPACING)
            start_node = min(max(start_node + node_step, NODES[0]), NODES[-1])
            if abs(node_step) <= 2:
                break
        return start_node

    def _evaluate_node(self, node: int) -> float:
        if node not in self._log_likelihoods:
            self._log_likelihoods[node] = self.solve_at_node(node).log_likelihood
        return self._log_likelihoods[node]

    def _estimate_newton_step(self, ratio: float) -> float:
        """Estimate Newton's step in log(lambda) with stochastic traces. It only sets the start of the exact search."""
        n, factor = len(self.y), self.factor
        nullity = n - len(self.rhs)
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(self.rhs), _PROBE_COUNT))
        whitened = solve_triangular(factor, np.column_stack([self.rhs, probes]))
        solved = solve_triangular(factor, whitened, transposed=True)
        # Quadratic forms in the first, second and third powers of the inverse.
        first_forms, second_forms = (np.square(columns).sum(axis=0, dtype=float) for columns in (whitened, solved))
        third_form = np.square(solve_triangular(factor, solved[:, 0])).sum(dtype=float)
        quadratic = max(n - first_forms[0], 1e-9) if nullity else first_forms[0]
        first_moment, second_moment = np.array([ratio * second_forms[0], ratio**2 * third_form]) / quadratic
        if nullity:
            first_moment, second_moment = 1 - first_moment, 1 - first_moment - second_moment
        traces = nullity + ratio * first_forms[1:].mean(), nullity + ratio**2 * second_forms[1:].mean()
        slope, curvature = compute_ratio_derivatives(n, first_moment, second_moment, *traces)
        return float(np.clip(slope / max(-curvature, 1e-9), -1.5, 1.5))


class _CholeskyProjector(Projector):
    """P in terms of the final factor."""

    def __init__(self, model: MixedModel, system: ShiftedSystem, solution: _Solution) -> None:
        design, coefficients = system.design, solution.coefficients
        if system.features is not None:
            coefficients = (system.y - system.features @ coefficients / np.sqrt(system.scale)) / solution.ratio
        coefficients = coefficients - design.basis @ (design.basis.T @ coefficients)
        dual_coefficients = design.scale_records(coefficients) * system.y_scale / (system.scale * solution.variance)
        self._ratio, self._variance = solution.ratio * system.scale, solution.variance
        super().__init__(model, create_components(model, self._variance, self._ratio, system.scale), dual_coefficients)
        self._is_low_rank = system.features is not None
        self._factor = system.factor
        self._factor *= np.float32(np.sqrt(system.scale))

    def whiten_columns(self, columns: FloatArray) -> FloatArray:
        if self._is_low_rank:
            return super().whiten_columns(columns)
        return solve_triangular(self._factor, self.model.design.compute_residuals(columns)) / np.sqrt(self._variance)

    def compute_blup_variances(self, term: RandomTerm) -> FloatArray:
        if not (self._is_low_rank and isinstance(term.kernel, LowRankKernel)):
            return super().compute_blup_variances(term)
        chunks = np.split(term.kernel.factor, range(_LEVELS_PER_CHUNK, len(term.kernel), _LEVELS_PER_CHUNK))
        sums = [
            np.square(solve_triangular(self._factor, chunk.T)).sum(axis=0, dtype=float)
            for chunk in track_progress(chunks, "Reliabilities")
        ]
        pev = self._variance * self._ratio * np.concatenate(sums)
        return self.compute_prior_variances(term) - pev[:, None]

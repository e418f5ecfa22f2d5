"""The factor-analytic model with a truncated kernel, whose equations conjugate gradients solve in few iterations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from gpviz.core.arrays import FloatArray
from gpviz.kernels.storage import Kernel, LowRankKernel
from gpviz.mixed.solvers.stratified import Parameters, StratifiedProblem
from gpviz.runtime.progress import check_cancelled

type LinearOperator = Callable[[FloatArray], FloatArray]

_MAX_ITERATIONS = 300


class TruncatedKernel(NamedTuple):
    """FF' + `remainder` I: a kernel whose trailing eigenvalues are replaced by their mean."""

    factor: FloatArray  # F, lines x rank, in float32 and with orthogonal columns
    eigenvalues: FloatArray  # of FF'
    remainder: float


def truncate_kernel(kernel: Kernel, scale: float, rank: int) -> TruncatedKernel:
    """Approximate `kernel` / `scale` by its Rayleigh-Ritz projection on a subspace of dimension `rank`."""
    line_count = len(kernel)
    if line_count <= 2 * rank:
        values, vectors = np.linalg.eigh(kernel[:])
        values, vectors = values[-rank:], vectors[:, -rank:]
    else:
        rows = np.random.default_rng(0).choice(line_count, rank, replace=False)
        sample = kernel.factor[rows] @ kernel.factor.T if isinstance(kernel, LowRankKernel) else kernel[rows]
        check_cancelled()
        basis = np.linalg.qr(kernel @ sample.T)[0]
        check_cancelled()
        values, rotation = np.linalg.eigh(basis.T @ (kernel @ basis))
        vectors = basis @ rotation
    remainder = max(float(kernel.diagonal().sum() - values.sum()), 0) / max(line_count - len(values), 1)
    values = np.maximum(values - remainder, 0).astype(float) / scale
    return TruncatedKernel((vectors * np.sqrt(values)).astype(np.float32), values, remainder / scale)


def run_conjugate_gradients(
    multiply: LinearOperator, precondition: LinearOperator, rhs: FloatArray, start: FloatArray | None, tolerance: float
) -> tuple[FloatArray, bool]:
    """Solve a system for each index of the last axis of `rhs`, and return the solutions and whether all converged.

    `precondition` may be inexact or singular. `tolerance` bounds the preconditioned norm of the residual, relative to
    that of `rhs`.
    """

    def compute_products(first: FloatArray, second: FloatArray) -> FloatArray:
        return np.einsum("ij,ij->j", first.reshape(-1, rhs.shape[-1]), second.reshape(-1, rhs.shape[-1]))

    solution, residual = (np.zeros_like(rhs), rhs) if start is None else (start, rhs - multiply(start))
    direction = precondition(residual)
    norms = compute_products(residual, direction)
    max_norms = tolerance**2 * (norms if start is None else compute_products(rhs, precondition(rhs))) + 1e-25
    for _ in range(_MAX_ITERATIONS):
        if (norms <= max_norms).all():
            return solution, True
        check_cancelled()
        product = multiply(direction)
        curvatures = np.maximum(compute_products(direction, product), 1e-30)
        step_sizes = (norms > max_norms) * compute_products(residual, direction) / curvatures
        solution, residual = solution + step_sizes * direction, residual - step_sizes * product
        preconditioned = precondition(residual)
        norms = compute_products(residual, preconditioned)
        direction = preconditioned - compute_products(preconditioned, product) / curvatures * direction
    return solution, False


def build_sparse_design(problem: StratifiedProblem) -> sparse.csr_array:
    """Build the fixed effects of the standardized records, with columns of unit norm."""
    records = problem.model.records
    rows = np.arange(len(records))
    design = sparse.csr_array((np.ones(len(rows)), (rows, records.index_environments())))
    if records.fixed_design is not None:
        design = sparse.hstack([design, sparse.csr_array(records.fixed_design)], format="csr")
    design = sparse.diags_array(1 / problem.stratum_sds[problem.stratum]) @ design
    return design @ sparse.diags_array(1 / np.sqrt(design.power(2).sum(axis=0).clip(1e-300)))


class TruncatedSystem:
    """V = G ⊗ FF' + B at given parameters. B has one block for each line, which is diagonal plus low-rank.

    The unknowns are the standardized effects of the columns of F, rank x strata. If all lines had the same block,
    their equations would be diagonal in the eigenvectors of G times the mean of B⁻¹. That is the preconditioner.
    """

    def __init__(
        self, problem: StratifiedProblem, kernel: TruncatedKernel, design: sparse.csr_array, parameters: Parameters
    ) -> None:
        genetic, line = parameters
        self._problem, self._kernel, self._design = problem, kernel, design
        self.diagonal = problem.compute_diagonal(line) + kernel.remainder * genetic.specific[problem.stratum]
        loadings = np.hstack([np.sqrt(kernel.remainder) * genetic.loadings, line.loadings])[problem.stratum]
        # By the Woodbury identity, B⁻¹ = diag(1 / `diagonal`) - HH'.
        (record_count, rank), line_count = loadings.shape, len(problem.kernel)
        scaled = loadings / self.diagonal[:, None]
        cores = np.eye(rank) + problem.sum_by_line(scaled[:, :, None] * loadings[:, None])
        entries = np.matvec(np.linalg.inv(np.linalg.cholesky(cores))[problem.line], scaled)
        columns = problem.line[:, None] * rank + np.arange(rank)
        self._block_factor = sparse.csr_array(
            (entries.ravel(), columns.ravel(), np.arange(record_count + 1) * rank), (record_count, line_count * rank)
        )
        self._block_factor_transpose = self._block_factor.T
        self._design_transpose = design.T
        self._fixed_inverse = np.linalg.pinv(self._compute_precision(design), rcond=1e-10, hermitian=True)
        incidence = sparse.csr_array(
            (np.ones(record_count), problem.stratum, np.arange(record_count + 1)), (record_count, problem.n_strata)
        )
        values, vectors = np.linalg.eigh(genetic.build_matrix())
        self.genetic_root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
        mean_precision = self._compute_precision(incidence) / line_count
        values, self._rotation = np.linalg.eigh(self.genetic_root @ mean_precision @ self.genetic_root)
        self._shrinkage = 1 / (1 + np.outer(kernel.eigenvalues, values.clip(0)))[:, :, None]

    def _compute_precision(self, columns: sparse.csr_array) -> FloatArray:
        """Compute `columns`' B⁻¹ `columns`."""
        product = (self._block_factor_transpose @ columns.tocsc()).toarray()
        return (columns.T @ (sparse.diags_array(1 / self.diagonal) @ columns)).toarray() - product.T @ product

    def _solve_blocks(self, values: FloatArray) -> FloatArray:
        return values / self.diagonal[:, None] - self._block_factor @ (self._block_factor_transpose @ values)

    def _project_blocks(self, values: FloatArray) -> FloatArray:
        """Apply the REML projector of B."""
        solved = self._solve_blocks(values)
        return solved - self._solve_blocks(self._design @ (self._fixed_inverse @ (self._design_transpose @ solved)))

    def expand_effects(self, effects: FloatArray) -> FloatArray:
        """Map standardized `effects`, rank x strata x systems, to the records."""
        problem, scaled = self._problem, (self.genetic_root @ effects).astype(np.float32)
        cells = (self._kernel.factor @ scaled.reshape(len(scaled), -1)).reshape(-1, effects.shape[2])
        return cells.take(problem.line * problem.n_strata + problem.stratum, axis=0).astype(float)

    def _reduce_records(self, values: FloatArray) -> FloatArray:
        """Apply the transpose of `expand_effects`."""
        cells = self._problem.sum_by_cell(values.astype(np.float32))
        return self.genetic_root @ (self._kernel.factor.T @ cells.reshape(len(cells), -1)).reshape(-1, *cells.shape[1:])

    def apply_projector(
        self, values: FloatArray, tolerance: float, start: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return P `values`, records x systems, and the effects, which can be the `start` of a similar system."""
        effects, _ = run_conjugate_gradients(
            lambda effects: effects + self._reduce_records(self._project_blocks(self.expand_effects(effects))),
            lambda residual: self._rotation @ (self._shrinkage * (self._rotation.T @ residual)),
            self._reduce_records(self._project_blocks(values)),
            start,
            tolerance,
        )
        return self._project_blocks(values - self.expand_effects(effects)), effects

"""REML for many large training sets from one inverse of the kernel of all their levels at each of a few lambdas.

The identities are those of `shared`, and the grid is that of `cholesky`. Cross-validation folds have similar lambdas,
so five single-precision inverses serve all of them, for a fraction of the cost of an eigendecomposition.
A set's dual coefficients are refined in double precision at each node, and interpolated to its own lambda.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.kernels.storage import scale_kernel, subset_dense_kernel
from gpviz.mixed.design import WeightedDesign, project_kernel, project_out
from gpviz.mixed.likelihood import compute_profile_likelihood
from gpviz.mixed.model import MixedModel
from gpviz.mixed.projector import Projector
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.solvers.base import create_components, get_kernel
from gpviz.mixed.solvers.cholesky import NODE_SPACING, NODES, ShiftedSystem
from gpviz.mixed.solvers.lapack import factorize_in_place, invert_from_factor, solve_triangular
from gpviz.mixed.solvers.shared import compute_kernel_scales, pool_records
from gpviz.runtime.executors import call_in_parallel, map_tasks
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import check_cancelled

SOLVER_NAME = "shared-cholesky"
_STENCIL = np.arange(-2, 3)  # the offsets of the nodes that are interpolated
_SEARCH_OFFSETS = np.linspace(-1.5, 1.5, 301)  # where the interpolation is accurate enough to locate a maximum
_GATHER_ROWS = 64
_SETS_PER_CHUNK = 25  # the sets whose factors of P_hh are held at once


class _NodeSolutions(NamedTuple):
    """The solutions of all sets at one lambda, for vg = 1 on the unit scale of the kernel."""

    log_likelihoods: FloatArray
    quadratics: FloatArray  # y'Py
    coefficients: FloatArray  # Py, of shape (sets, pooled records)


class _Maximum(NamedTuple):
    """The maximum of one set's likelihood, at `offset` nodes from the centre of its stencil."""

    central_node: int
    offset: float


def fit_shared_cholesky(models: Sequence[MixedModel]) -> dict[int, MixedModelFit]:
    """Fit `models`, which are one group of `group_compatible_models`, and return the fits by index.

    A model is left out if a variance is too near zero for single precision, or if it cannot share the fixed effects.
    """
    try:
        setup_steps: list[Callable[[], Any]] = [
            lambda: ShiftedSystem(models[0]).find_start_node(),
            lambda: _PooledSystem(models),
        ]
        start_node, system = call_in_parallel(setup_steps)
        return _fit_from_node(models, system, start_node) if _is_interior(start_node) else {}
    except np.linalg.LinAlgError:
        return {}


def _is_interior(node: float) -> bool:
    return NODES[1] < round(node) < NODES[-2]


def _find_maxima(system: _PooledSystem, start_node: int) -> tuple[dict[int, _Maximum], dict[int, _NodeSolutions]]:
    """Move each set's stencil from `start_node` until it covers a maximum. Return the maxima, and the solved nodes."""
    central_nodes = dict.fromkeys(range(len(system.responses)), start_node)
    maxima: dict[int, _Maximum] = {}
    solutions: dict[int, _NodeSolutions] = {}
    for _ in NODES:
        nodes = sorted(set(np.add.outer(list(central_nodes.values()), _STENCIL).ravel().tolist()) - solutions.keys())
        solutions.update(zip(nodes, map_tasks(_PooledSystem.solve_at_node, system, nodes, "Folds"), strict=True))
        next_nodes = {}
        for index, node in central_nodes.items():
            likelihoods = [solutions[neighbor].log_likelihoods[index] for neighbor in (node + _STENCIL).tolist()]
            slopes = np.polyval(np.polyder(np.polyfit(_STENCIL, likelihoods, len(_STENCIL) - 1)), _SEARCH_OFFSETS)
            if slopes[0] > 0 >= slopes[-1]:
                crossing = (slopes <= 0).argmax() + np.array([0, -1])
                maxima[index] = _Maximum(node, float(np.interp(0, slopes[crossing], _SEARCH_OFFSETS[crossing])))
            elif _is_interior(next_node := node + (1 if slopes[-1] > 0 else -1)):
                next_nodes[index] = next_node
        if not (central_nodes := next_nodes):
            break
    return maxima, solutions


def _fit_from_node(models: Sequence[MixedModel], system: _PooledSystem, start_node: int) -> dict[int, MixedModelFit]:
    maxima, solutions = _find_maxima(system, start_node)
    fits = {}
    for index, (central_node, offset) in sorted(maxima.items()):
        model, rows, node = models[index], system.row_indices[index], central_node + offset
        if not _is_interior(node):
            continue
        lagrange_weights = np.linalg.solve(np.vander(_STENCIL).T, np.vander([offset], len(_STENCIL))[0])
        stencil_solutions = [solutions[neighbor] for neighbor in (central_node + _STENCIL).tolist()]
        log_likelihood, quadratic, coefficients = (
            lagrange_weights @ [values[index] for values in field] for field in zip(*stencil_solutions, strict=True)
        )
        variance = float(quadratic) / model.design.df / system.scale
        ratio = system.scale * float(np.exp(NODE_SPACING * node))
        components = create_components(model, variance, ratio, system.kernel_scales[index])
        dual_coefficients = model.design.scale_records(coefficients[rows]) / (system.scale * variance)
        log_likelihood += np.linalg.slogdet(system.basis[rows].T @ system.basis[rows])[1] / 2
        projector = Projector(model, components, dual_coefficients)
        fits[index] = MixedModelFit(model, SOLVER_NAME, projector, float(log_likelihood) + model.design.log_jacobian)
    return fits


class _PooledSystem:
    """The projected kernel of the levels of all sets at unit scale, and each set's response with zeros elsewhere."""

    def __init__(self, models: Sequence[MixedModel]) -> None:
        pooled, self.row_indices = pool_records(models)
        design = WeightedDesign.from_records(pooled)
        self.basis = design.basis
        if any(model.design.basis.shape[1] != self.basis.shape[1] for model in models):
            raise np.linalg.LinAlgError("a covariate is aliased in a subset")
        require_memory(32 * len(pooled) ** 2, f"A mixed model on {len(pooled):,} lines")
        kernel = scale_kernel(subset_dense_kernel(get_kernel(models[0].terms[0]), pooled.line), design.row_scales)
        self.kernel_scales = compute_kernel_scales(kernel, models, self.row_indices)
        self.matrix, self.scale = project_kernel(kernel, self.basis)
        self.matrix /= self.scale
        self.degrees_of_freedom = np.array([model.design.df for model in models])
        self.set_bases = [model.design.basis for model in models]
        self.responses = np.zeros((len(models), len(pooled)))
        for response, model, rows in zip(self.responses, models, self.row_indices, strict=True):
            response[rows] = model.design.compute_residuals(model.records.y)
        self.omitted_rows = [np.delete(np.arange(len(pooled)), rows) for rows in self.row_indices]

    def solve_at_node(self, node: int) -> _NodeSolutions:
        """Solve every set at the lambda of `node`."""
        ratio = float(np.exp(NODE_SPACING * node))
        projector, pooled_log_determinant = self._compute_projector(ratio)
        set_count = len(self.responses)
        log_determinants, coefficients = np.empty(set_count), np.empty(self.responses.shape)
        for start in range(0, set_count, _SETS_PER_CHUNK):
            chunk = slice(start, start + _SETS_PER_CHUNK)
            responses, omitted_rows = self.responses[chunk], self.omitted_rows[chunk]
            factors = [_factorize_submatrix(projector, rows) for rows in omitted_rows]
            log_determinants[chunk] = [2 * np.log(factor.diagonal(), dtype=float).sum() for factor in factors]
            estimates = self._project_for_sets(projector, chunk, factors, responses)
            residuals = responses - estimates @ self.matrix - ratio * estimates
            coefficients[chunk] = estimates + self._project_for_sets(projector, chunk, factors, residuals)
        quadratics = np.vecdot(coefficients, self.responses)
        log_determinants += pooled_log_determinant
        log_likelihoods = compute_profile_likelihood(quadratics, log_determinants, self.degrees_of_freedom)
        return _NodeSolutions(log_likelihoods, quadratics, coefficients)

    def _compute_projector(self, ratio: float) -> tuple[FloatArray, float]:
        """Compute the float32 P of all levels, and their sum of log(s + `ratio`)."""
        check_cancelled()
        projector = self.matrix.astype(np.float32)
        np.fill_diagonal(projector, self.matrix.diagonal() + ratio)
        factorize_in_place(projector.T)
        log_determinant = 2 * np.log(projector.diagonal(), dtype=float).sum() - self.basis.shape[1] * np.log1p(ratio)
        check_cancelled()
        invert_from_factor(projector.T)
        scaled_basis = (self.basis / np.sqrt(1 + ratio)).astype(np.float32)
        for rows in np.array_split(np.arange(len(projector)), 1 + len(projector) // 64):
            projector[rows[0] : rows[-1] + 1] -= np.dot(scaled_basis[rows], scaled_basis.T)
        return projector, log_determinant

    def _project_for_sets(
        self, projector: FloatArray, chunk: slice, factors: list[FloatArray], values: FloatArray
    ) -> FloatArray:
        """Multiply each row of `values` by the P of its set in `chunk`. `factors` are those of the sets' P_hh."""
        completed = self._remove_null_space(chunk, values).astype(np.float32)
        for row, product, omitted, factor in zip(
            completed, completed @ projector, self.omitted_rows[chunk], factors, strict=True
        ):
            if len(omitted):
                row[omitted] = -solve_triangular(factor, solve_triangular(factor, product[omitted]), transposed=True)
        return self._remove_null_space(chunk, completed @ projector)

    def _remove_null_space(self, chunk: slice, values: FloatArray) -> FloatArray:
        """Project each set's fixed effects and omitted levels out of its row of `values`, in double precision."""
        projected = np.zeros(values.shape)
        for index, (rows, basis) in enumerate(zip(self.row_indices[chunk], self.set_bases[chunk], strict=True)):
            projected[index, rows] = project_out(basis, values[index, rows])
        return projected


def _factorize_submatrix(matrix: FloatArray, indices: IntArray) -> FloatArray:
    """Return the Cholesky factor, in the lower triangle, of the symmetric `matrix` at the ascending `indices`."""
    check_cancelled()
    factor = np.zeros((len(indices), len(indices)), matrix.dtype, order="F")
    for start in range(0, len(indices), _GATHER_ROWS):
        columns, first_index = slice(start, start + _GATHER_ROWS), indices[start]
        factor[start:, columns] = matrix[indices[columns], first_index:].take(indices[start:] - first_index, axis=1).T
    if len(indices):
        factorize_in_place(factor)
    return factor

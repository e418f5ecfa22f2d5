"""REML for many training sets from one eigendecomposition of the kernel of all their levels.

Let P be the REML projector of all levels, h those that a set omits, and y the set's values with zeros at h.
Omitting a level is equivalent to giving it a fixed effect of its own, so that

    sum log(s + lambda) of the set = that of all levels + log|P_hh| + a constant
    y'Py of the set                = y'Py - (Py)_h' P_hh⁻¹ (Py)_h.

P is built once for each lambda of a fixed grid. A set then costs one Cholesky factorization of size h.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.kernels.storage import scale_kernel, subset_dense_kernel
from gpviz.mixed.design import WeightedDesign
from gpviz.mixed.likelihood import (
    RATIO_NODES,
    compute_node_ratio,
    compute_profile_likelihood,
    compute_ratio_derivatives,
    find_best_ratio,
)
from gpviz.mixed.model import Capability, MixedModel
from gpviz.mixed.projector import Projector
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.solvers.base import MIN_VARIANCE, Solver, SolverHints, create_components, get_kernel
from gpviz.mixed.spectrum import Spectrum, decompose_kernel
from gpviz.runtime.progress import check_cancelled

_MAX_ITERATIONS = 8
_STEP_TOLERANCE = 0.01  # in log(lambda)
_MAX_STACK_SIZE = 2**18  # elements of a stack of P_hh, so that it stays in the CPU cache
_INTERIOR_RATIOS = compute_node_ratio(RATIO_NODES[1]), compute_node_ratio(RATIO_NODES[-2])


class SharedSolver(Solver):
    """The solver for cross-validation folds. It declines if the kernel fits a response perfectly."""

    name = "shared"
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
        return self.fit_batch([model])[0]

    def fit_batch(self, models: Sequence[MixedModel]) -> list[MixedModelFit]:
        """Fit `models`, which are one group of `group_compatible_models`."""
        for model in models:
            self._require_support(model)
        pooled, row_indices = pool_records(models)
        design = WeightedDesign.from_records(pooled)
        if any(model.design.basis.shape[1] != design.basis.shape[1] for model in models):
            self._decline_model(["covariate_aliased_in_subset"])
        kernel = subset_dense_kernel(get_kernel(models[0].terms[0]), pooled.line)
        spectrum = decompose_kernel(kernel, design=design)
        scales = compute_kernel_scales(scale_kernel(kernel, design.row_scales), models, row_indices)
        responses, is_omitted = np.zeros((len(models), len(pooled))), np.ones((len(models), len(pooled)), dtype=bool)
        for index, (model, rows) in enumerate(zip(models, row_indices, strict=True)):
            responses[index, rows], is_omitted[index, rows] = model.design.compute_residuals(model.records.y), False
        omitted_rows = [mask.nonzero()[0] for mask in is_omitted]
        # The constant in the module's docstring is -log|B'B|, B being the set's rows of the pooled fixed basis.
        constants = (np.linalg.slogdet((design.basis.T * ~is_omitted[:, None]) @ design.basis)[1] / 2).tolist()
        stacks = _stack_sets(omitted_rows, len(pooled))

        @cache
        def evaluate_node(node: int) -> list[float]:
            check_cancelled()
            return _compute_likelihoods(spectrum, spectrum.scale * compute_node_ratio(node), responses, stacks).tolist()

        def get_likelihood(set_index: int, node: int) -> float:
            return evaluate_node(node)[set_index]

        fits = []
        for index, (model, rotated) in enumerate(zip(models, responses @ spectrum.vectors, strict=True)):
            check_cancelled()
            try:
                ratio = spectrum.scale * find_best_ratio(partial(get_likelihood, index))
                solution = _refine_ratio(spectrum, ratio, rotated, omitted_rows[index])
            except np.linalg.LinAlgError:
                self._decline_model(["perfect_fit"])
            coefficients = (spectrum.vectors @ solution.coefficients)[row_indices[index]] / solution.variance
            components = create_components(model, solution.variance, solution.ratio, scales[index])
            projector = Projector(model, components, model.design.scale_records(coefficients))
            log_likelihood = solution.log_likelihood + constants[index] + model.design.log_jacobian
            fits.append(MixedModelFit(model, self.name, projector, log_likelihood))
        return fits


def group_compatible_models(models: Sequence[MixedModel]) -> list[list[int]]:
    """Group the indices of `models` that have one kernel, and equal weights and fixed effects at common levels."""
    groups: dict[tuple[int, bool, bool, int], list[tuple[list[int], FloatArray]]] = defaultdict(list)
    for index, model in enumerate(models):
        term, attributes = model.terms[0], _stack_attributes(model.records)
        level_index = model.get_level_index(term)
        candidates = groups[
            id(term.kernel), model.records.weights is None, model.records.environment is None, attributes.shape[1]
        ]
        for indices, level_attributes in candidates:
            if not attributes.size or _is_consistent(level_attributes[level_index], attributes):
                indices.append(index)
                break
        else:
            level_attributes = np.full((model.count_levels(term), attributes.shape[1]), np.nan)
            candidates.append(([index], level_attributes))
        level_attributes[level_index] = attributes
    return [indices for candidates in groups.values() for indices, _ in candidates]


def _is_consistent(existing: FloatArray, attributes: FloatArray) -> bool:
    """Return True if `attributes` equals `existing` wherever that is not NaN."""
    return bool(((existing == attributes) | np.isnan(existing)).all())


def _stack_attributes(records: Records) -> FloatArray:
    """Return the weights, environments and covariates of `records` as columns, of which there may be none."""
    columns = [values for values in (records.weights, records.environment, records.fixed_design) if values is not None]
    return np.column_stack(columns) if columns else np.empty((len(records), 0))


def pool_records(models: Sequence[MixedModel]) -> tuple[Records, list[IntArray]]:
    """Return one record without a response for each level in `models`, and each model's rows of those records."""
    level_indices = [model.get_level_index(model.terms[0]) for model in models]
    levels, first_rows = np.unique(np.concatenate(level_indices), return_index=True)
    fields: dict[str, Any] = {
        name: np.concatenate([getattr(model.records, name) for model in models])[first_rows]
        for name in ("weights", "environment", "fixed_design")
        if getattr(models[0].records, name) is not None
    }
    pooled = Records(levels, np.zeros(len(levels)), **fields)
    return pooled, [np.searchsorted(levels, level_index) for level_index in level_indices]


def compute_kernel_scales(
    kernel: FloatArray, models: Sequence[MixedModel], row_indices: Sequence[IntArray]
) -> list[float]:
    """Compute tr(SKS) / df for each model's rows of the scaled `kernel`."""
    bases, diagonal = np.zeros((len(models), models[0].design.basis.shape[1], len(kernel))), kernel.diagonal()
    for basis, model, rows in zip(bases, models, row_indices, strict=True):
        basis[:, rows] = model.design.basis.T
    fixed_traces = ((bases.reshape(-1, len(kernel)) @ kernel).reshape(bases.shape) * bases).sum(axis=(1, 2))
    return [
        max(float(diagonal[rows].sum() - fixed_trace) / model.design.df, 0)
        for model, rows, fixed_trace in zip(models, row_indices, fixed_traces, strict=True)
    ]


def _stack_sets(omitted_rows: Sequence[IntArray], n: int) -> list[tuple[IntArray, IntArray]]:
    """Group the sets that omit equally many rows. Return each group's set indices, and its rows followed by `n`."""
    indices_by_size = defaultdict(list)
    for index, rows in enumerate(omitted_rows):
        indices_by_size[len(rows)].append(index)
    stacks = []
    for size, indices in indices_by_size.items():
        chunk_size = max(_MAX_STACK_SIZE // (size + 1) ** 2, 1)
        for start in range(0, len(indices), chunk_size):
            chunk = np.array(indices[start : start + chunk_size])
            rows = np.column_stack([[omitted_rows[index] for index in chunk], np.full(len(chunk), n)])
            stacks.append((chunk, rows.astype(int)))
    return stacks


def _compute_likelihoods(
    spectrum: Spectrum, ratio: float, responses: FloatArray, stacks: Sequence[tuple[IntArray, IntArray]]
) -> FloatArray:
    """Compute the log likelihood of each set at `ratio`, up to a constant that depends on the set."""
    n, shifted = responses.shape[1], spectrum.values + ratio
    factor = np.zeros((n + 1, len(shifted)))
    np.multiply(spectrum.vectors, shifted**-0.5, out=factor[:n])
    projector = factor @ factor.T
    projected = responses @ projector[:n]
    projected[:, n] = np.einsum("ij,ij->i", projected[:, :n], responses)
    log_likelihoods = np.empty(len(responses))
    for set_indices, rows in stacks:
        # With Py as the last row, the last pivot is the set's own y'Py.
        bordered = projector.take(rows[:, :, None] * (n + 1) + rows[:, None, :])
        bordered[:, -1] = projected[set_indices[:, None], rows]
        pivots = np.linalg.cholesky(bordered).diagonal(axis1=1, axis2=2) ** 2
        log_determinants = np.log(pivots[:, :-1]).sum(axis=1) + np.log(shifted).sum()
        df = spectrum.df - (rows.shape[1] - 1)
        log_likelihoods[set_indices] = compute_profile_likelihood(pivots[:, -1], log_determinants, df)
    return log_likelihoods


class _Solution(NamedTuple):
    ratio: float  # lambda
    variance: float  # vg
    log_likelihood: float  # without the set's constant
    coefficients: FloatArray  # Py for vg = 1, in the eigenvector basis


def _refine_ratio(spectrum: Spectrum, ratio: float, rotated: FloatArray, omitted_rows: IntArray) -> _Solution:
    """Apply Newton's method to one set's likelihood from the grid estimate `ratio`. One step usually suffices."""
    df, omitted_vectors = spectrum.df - len(omitted_rows), spectrum.vectors[omitted_rows]
    for remaining_count in reversed(range(_MAX_ITERATIONS)):
        shrinkage = ratio / (spectrum.values + ratio)
        scales = np.sqrt(shrinkage)
        scaled_vectors = omitted_vectors * scales
        factor = np.linalg.cholesky(scaled_vectors @ scaled_vectors.T)
        # In the eigenvector basis, the set's lambda P is diag(scales) (I - Q'Q) diag(scales).
        Q = np.linalg.inv(factor) @ scaled_vectors
        whitened = _project_out_rows(Q, rotated * scales)
        first_order = _project_out_rows(Q, whitened * shrinkage)
        second_order = _project_out_rows(Q, first_order * shrinkage)
        quadratic, leverage = float(whitened @ whitened), np.einsum("ij,ij->j", Q, Q)
        Q *= scales
        gram = Q @ Q.T
        moments = float(whitened @ first_order) / quadratic, first_order @ first_order / quadratic
        traces = shrinkage @ (1 - leverage), shrinkage**2 @ (1 - 2 * leverage) + np.vdot(gram, gram)
        slope, curvature = compute_ratio_derivatives(df, *moments, *traces)
        is_interior = _INTERIOR_RATIOS[0] < ratio / spectrum.scale < _INTERIOR_RATIOS[1]
        step = min(max(-slope / curvature, -0.5), 0.5) if is_interior and curvature < 0 else 0.0
        if abs(step) < _STEP_TOLERANCE or not remaining_count:
            break
        ratio *= math.exp(step)
    log_determinant = 2 * np.log(factor.diagonal()).sum() - np.log(shrinkage).sum()
    log_likelihood = float(compute_profile_likelihood(quadratic, log_determinant, df)) + step * slope / 4
    # The last step is small, so it is applied through the power series of P in lambda.
    relative_step = math.expm1(step)
    coefficients = scales * (whitened - relative_step * first_order + relative_step**2 * second_order) / ratio
    variance = max(float(rotated @ coefficients) / df, MIN_VARIANCE)
    return _Solution(ratio * (1 + relative_step), variance, log_likelihood, coefficients)


def _project_out_rows(orthonormal_rows: FloatArray, vector: FloatArray) -> FloatArray:
    return vector - orthonormal_rows @ vector @ orthonormal_rows

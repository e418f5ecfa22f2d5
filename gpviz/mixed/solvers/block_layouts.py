"""Conversion of a `MixedModel` to the `BlockSystem` with the smallest blocks that its structure allows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.kernels.storage import LowRankKernel, scale_kernel
from gpviz.mixed.covariance import FeatureVariances, StratumCovariance
from gpviz.mixed.design import WeightedDesign, create_intercept_basis
from gpviz.mixed.model import Capability, MixedModel, RandomTerm, Residual
from gpviz.mixed.solvers.base import SolverHints, get_kernel
from gpviz.mixed.solvers.block_system import BlockSystem
from gpviz.mixed.variance_component import expand_kernel
from gpviz.runtime.memory import require_memory


@dataclass(frozen=True, eq=False)
class BlockLayout:
    """A model in block form.

    The system has one matrix for each of the `entries` of each kernel term's covariance, and then of the residual's.
    A kernel term is any term without `FeatureVariances`.
    """

    system: BlockSystem
    kernel_scales: dict[str, float]  # by term: the variance among records that its kernel implies for G = 1
    to_records: Callable[[FloatArray], FloatArray]  # converts an array in the shape of `system.y` to the scaled records
    eigenvalues: FloatArray | None = None  # of the only kernel, if the blocks are its scalar contrasts


def build_layout(model: MixedModel, hints: SolverHints) -> BlockLayout:
    """Build the cheapest layout of `model`."""
    terms = [term for term in model.terms if not isinstance(term.covariance, FeatureVariances)]
    capabilities = model.required_capabilities
    if len(terms) == 1 and terms[0].kernel is not None and Capability.UNASSIGNED_RECORDS not in capabilities:
        if terms[0].covariance.n_strata == 1 and Capability.STRUCTURED_RESIDUAL not in capabilities:
            return _build_rotated_layout(model, terms[0], hints)
        if _has_kronecker_structure(model):
            return _build_kronecker_layout(model, hints)
    return _build_record_layout(model, terms)


def build_feature_columns(model: MixedModel, term: RandomTerm) -> FloatArray:
    """Build the scaled records x features matrix of a `term` with `FeatureVariances`."""
    assert isinstance(term.kernel, LowRankKernel)
    level_index = model.get_level_index(term)
    return model.design.scale_records(term.kernel.factor[level_index] * (level_index >= 0)[:, None])


def _stack_features(model: MixedModel) -> FloatArray | None:
    terms = [term for term in model.terms if isinstance(term.covariance, FeatureVariances)]
    return np.hstack([build_feature_columns(model, term) for term in terms]) if terms else None


def _list_entries(term: RandomTerm | Residual) -> list[tuple[int, int]]:
    assert isinstance(term.covariance, StratumCovariance)
    return list(zip(*term.covariance.entries, strict=True))


def _build_rotated_layout(model: MixedModel, term: RandomTerm, hints: SolverHints) -> BlockLayout:
    """Rotate by the eigenvectors of the only kernel, which makes it and the residual diagonal."""
    n_records = len(model.records)
    require_memory(24 * n_records**2, f"A mixed model on {n_records:,} records")
    spectrum = hints.get_spectrum(get_kernel(term), model.get_level_index(term), model.design).complete_basis()
    U, features = spectrum.vectors, _stack_features(model)
    system = BlockSystem(
        y=(model.design.compute_residuals(model.records.y) @ U)[:, None],
        design=np.empty((spectrum.df, 1, 0)),
        matrices=[spectrum.values[:, None], np.ones((spectrum.df, 1))],
        features=None if features is None else (U.T @ features)[:, None],
    )
    return BlockLayout(system, {term.name: spectrum.values.mean()}, lambda values: U @ values[:, 0], spectrum.values)


def _has_kronecker_structure(model: MixedModel) -> bool:
    """Return True if the records are cells of a levels x strata table, with one intercept for each stratum."""
    records, term, residual = model.records, model.terms[0], model.residual
    if len(model.terms) > 1 or records.weights is not None or records.fixed_design is not None:
        return False
    level_index, stratum_index = model.get_level_index(term), model.get_stratum_index(term)
    n_strata = term.covariance.n_strata
    return (
        residual.level_index is not None
        and residual.covariance.n_strata == n_strata == stratum_index.max() + 1
        and np.array_equal(residual.level_index, level_index)
        and np.array_equal(model.get_stratum_index(residual), stratum_index)
        and np.array_equal(records.index_environments(), stratum_index)
        and np.bincount(level_index * n_strata + stratum_index).max() == 1
    )


def _build_kronecker_layout(model: MixedModel, hints: SolverHints) -> BlockLayout:
    """Rotate the levels x strata table by the eigenvectors of the kernel, so that each contrast is one block.

    An empty cell gets a fixed effect of its own, which removes it from the restricted likelihood.
    """
    term, n_strata = model.terms[0], model.residual.covariance.n_strata
    levels, rows = np.unique(model.get_level_index(term), return_inverse=True)
    cells = rows, model.get_stratum_index(term)
    table = np.full((len(levels), n_strata), np.nan)
    table[cells] = model.design.compute_residuals(model.records.y)
    empty_rows, empty_strata = np.nonzero(np.isnan(table))
    require_memory(40 * table.size * len(empty_rows), f"A mixed model with {len(empty_rows):,} missing values")
    intercept = WeightedDesign(create_intercept_basis(len(levels)))
    spectrum = hints.get_spectrum(get_kernel(term), levels, intercept).complete_basis()
    U, design = spectrum.vectors, np.zeros((spectrum.df, n_strata, len(empty_rows)))
    design[:, empty_strata, np.arange(len(empty_rows))] = U[empty_rows].T
    matrices = [
        eigenvalues[:, None, None] * _build_entry_mask(np.arange(n_strata), *entry)
        for eigenvalues, source in ((spectrum.values, term), (np.ones(spectrum.df), model.residual))
        for entry in _list_entries(source)
    ]
    system = BlockSystem(U.T @ np.nan_to_num(table), design, matrices)
    return BlockLayout(system, {term.name: spectrum.values.mean()}, lambda values: (U @ values)[cells])


def _build_record_layout(model: MixedModel, terms: Sequence[RandomTerm]) -> BlockLayout:
    """Keep the records as they are: in one dense block, or in scalar blocks if every matrix is diagonal."""
    design, residual, n_records = model.design, model.residual, len(model.records)
    is_diagonal = not terms and residual.level_index is None
    if not is_diagonal:
        n_matrices = sum(len(_list_entries(term)) for term in terms)
        require_memory(8 * (n_matrices + 7) * n_records**2, f"A mixed model on {n_records:,} records")
    shape = (n_records, 1) if is_diagonal else (1, n_records)
    matrices, kernel_scales = [], {}
    for term in terms:
        kernel = scale_kernel(expand_kernel(term.kernel, model.get_level_index(term)), design.row_scales)
        scale = float(np.trace(kernel) - np.vdot(design.basis, kernel @ design.basis)) / design.df
        kernel_scales[term.name] = scale if scale > 1e-10 * np.trace(kernel) / n_records else 0.0
        matrices += _split_by_entry(kernel, model, term)
    if residual.level_index is None:
        strata = model.get_stratum_index(residual)
        matrices += [((strata == i) & (strata == j)).reshape(shape).astype(float) for i, j in _list_entries(residual)]
    else:
        matrices += _split_by_entry(expand_kernel(None, residual.level_index), model, residual)
    features = _stack_features(model)
    system = BlockSystem(
        y=design.compute_residuals(model.records.y).reshape(shape),
        design=design.basis.reshape(*shape, -1),
        matrices=matrices,
        features=None if features is None else features.reshape(*shape, -1),
    )
    return BlockLayout(system, kernel_scales, np.ravel)


def _split_by_entry(kernel: FloatArray, model: MixedModel, term: RandomTerm | Residual) -> list[FloatArray]:
    """Return the part of the records x records `kernel` that each entry of G multiplies, as one block."""
    if term.covariance.n_strata == 1:
        return [kernel[None]]
    return [kernel[None] * _build_entry_mask(model.get_stratum_index(term), *entry) for entry in _list_entries(term)]


def _build_entry_mask(stratum_index: IntArray, first_stratum: int, second_stratum: int) -> FloatArray:
    mask = np.outer(stratum_index == first_stratum, stratum_index == second_stratum)
    return mask | mask.T

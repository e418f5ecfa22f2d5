"""The variances of the BLUPs of a `MultivariateFit`: exact for few records, and approximate for many."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.kernels.storage import Kernel, LowRankKernel, subset_dense_kernel, subset_kernel
from gpviz.mixed.design import compute_fixed_basis, sum_by_level
from gpviz.mixed.known_covariance import KnownCovariance
from gpviz.mixed.multivariate import MultivariateFit, add_group_effects
from gpviz.mixed.solvers.truncated import truncate_kernel
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import check_cancelled, track_progress

MAX_DENSE_RECORDS = 3000
"""The number of records up to which `compute_blup_moments` is exact."""

_KERNEL_RANK = 800
_MEAN_FIELD_ITERATIONS = 3
_VALUES_PER_CHUNK = 2**22


class BlupMoments(NamedTuple):
    """Lines x targets moments of u and r, each combined over the strata with a target's weights."""

    prior_variance: FloatArray  # var(u)
    gebv_variance: FloatArray  # var(û)
    cross_covariance: FloatArray  # cov(û, r)
    nonmarker_variance: FloatArray  # var(r̂)


def compute_blup_moments(fit: MultivariateFit, kernel: Kernel, weights: FloatArray) -> BlupMoments:
    """Compute the moments for each column of `weights`, strata x targets."""
    is_small = len(fit.records) <= MAX_DENSE_RECORDS
    return (compute_exact_moments if is_small else compute_approximate_moments)(fit, kernel, weights)


def _compute_prior_variances(fit: MultivariateFit, kernel: Kernel, weights: FloatArray) -> FloatArray:
    return np.outer(kernel.diagonal(), np.sum(weights * (fit.genetic_covariance @ weights), axis=0))


def compute_exact_moments(fit: MultivariateFit, kernel: Kernel, weights: FloatArray) -> BlupMoments:
    """Compute the moments from the dense REML projector."""
    records, G, R = fit.records, fit.genetic_covariance, fit.nonmarker_covariance
    lines, stratum, line_count = records.line, records.index_environments(), len(kernel)
    require_memory(32 * len(lines) * (len(lines) + line_count), f"The reliabilities of {len(lines):,} records")
    record_kernel, kernel = add_group_effects(kernel, records, fit.group_ratio)
    first, second = np.nonzero(lines[:, None] == lines)
    covariance = subset_dense_kernel(record_kernel, lines) * G[np.ix_(stratum, stratum)]
    covariance[first, second] += R[stratum[first], stratum[second]]
    covariance.flat[:: len(lines) + 1] += fit.error_variances
    basis = compute_fixed_basis(records.build_design_matrix())
    projector = KnownCovariance(covariance, basis, np.empty((len(lines), 0))).build_projector()
    kernel_rows = kernel.factor[lines] @ kernel.factor.T if isinstance(kernel, LowRankKernel) else kernel[lines]
    genetic, nonmarker, record_indices = G @ weights, (R @ weights)[stratum], np.arange(len(lines))
    incidence = sparse.csr_array((np.ones(len(lines)), (stratum, record_indices)))
    gebv_variances, own_products = np.zeros((line_count, weights.shape[1])), np.zeros(nonmarker.shape)
    for index in track_progress(range(len(G)), "Reliabilities"):
        product = projector[stratum == index].T @ kernel_rows[stratum == index]
        own_products += np.outer(product[record_indices, lines], genetic[index])
        product *= kernel_rows
        gebv_variances += (incidence @ product).T @ genetic * genetic[index]
    own_projector = sparse.csr_array((projector[first, second], (first, second)))
    return BlupMoments(
        _compute_prior_variances(fit, kernel, weights),
        gebv_variances,
        sum_by_level(own_products * nonmarker, lines, line_count),
        sum_by_level((own_projector @ nonmarker) * nonmarker, lines, line_count),
    )


def compute_approximate_moments(fit: MultivariateFit, kernel: Kernel, weights: FloatArray) -> BlupMoments:
    """Compute the moments with each line's own records, but with the average pattern of records for all other lines.

    The other lines' records then leave an error covariance that is diagonal in one basis of the strata. The average
    pattern is their mean precision, corrected by expectation propagation for the diminishing return of a record.
    """
    kernel = add_group_effects(kernel, fit.records, fit.group_ratio)[1]
    stratum, spectrum = fit.records.index_environments(), _LineSpectrum(kernel, np.unique(fit.records.line))
    sds = np.sqrt(
        fit.nonmarker_covariance.diagonal() + np.bincount(stratum, fit.error_variances) / np.bincount(stratum)
    )
    values, vectors = np.linalg.eigh(fit.genetic_covariance / np.outer(sds, sds))
    root, mean_errors = sds[:, None] * vectors * np.sqrt(values.clip(0)), np.zeros(len(sds))
    for _ in range(_MEAN_FIELD_ITERATIONS):
        precision, mean_covariance = np.zeros((len(sds),) * 2), (root * mean_errors) @ root.T
        for _, strata, blocks in _iter_line_blocks(fit):
            pairs = strata[:, :, None], strata[:, None]
            np.add.at(precision, pairs, np.linalg.inv(blocks + mean_covariance[pairs]) / len(spectrum.recorded_lines))
        ratios, rotation = np.linalg.eigh(root.T @ np.linalg.solve(np.linalg.inv(precision) - mean_covariance, root))
        root = root @ rotation
        errors = spectrum.compute_error_variances(ratios.clip(0))
        mean_errors = errors[spectrum.recorded_lines].mean(axis=0)
    prior_variances, target_root = _compute_prior_variances(fit, kernel, weights), root.T @ weights
    gebv_variances, nonmarker = prior_variances - errors @ target_root**2, fit.nonmarker_covariance @ weights
    cross_covariances, nonmarker_variances = np.zeros((2, *gebv_variances.shape))
    for lines, strata, blocks in _iter_line_blocks(fit):
        scaled_root = root[strata] * errors[lines, None]
        inverse, genetic = np.linalg.inv(blocks + scaled_root @ root[strata].mT), scaled_root @ target_root
        solved = inverse @ nonmarker[strata]
        gebv_variances[lines] += np.sum(genetic * (inverse @ genetic), axis=1)
        cross_covariances[lines] = np.sum(genetic * solved, axis=1)
        nonmarker_variances[lines] = np.sum(nonmarker[strata] * solved, axis=1)
    return BlupMoments(prior_variances, gebv_variances.clip(0), cross_covariances, nonmarker_variances)


class _LineSpectrum:
    """The leading eigenvalues of the kernel among `recorded_lines`, and every line's covariance with their vectors."""

    def __init__(self, kernel: Kernel, recorded_lines: IntArray) -> None:
        recorded_kernel = subset_kernel(kernel, recorded_lines)
        if isinstance(recorded_kernel, np.ndarray):
            recorded_kernel = recorded_kernel.astype(np.float32)
        factor, values, self._remainder = truncate_kernel(recorded_kernel, 1, _KERNEL_RANK)
        is_positive = values > 1e-5 * values.max()
        vectors = factor[:, is_positive] / np.sqrt(values[is_positive])
        self.recorded_lines, self._values = recorded_lines, values[is_positive] + self._remainder
        self._diagonal, other_lines = kernel.diagonal(), np.setdiff1d(np.arange(len(kernel)), recorded_lines)
        self._squares = np.empty((len(kernel), len(self._values)))
        self._squares[recorded_lines] = np.square(vectors * self._values)
        if isinstance(kernel, LowRankKernel):
            products = kernel.factor[other_lines] @ (kernel.factor[recorded_lines].T @ vectors)
        else:
            products = kernel[np.ix_(other_lines, recorded_lines)] @ vectors
        self._squares[other_lines] = np.square(products)

    def compute_error_variances(self, ratios: FloatArray) -> FloatArray:
        """Compute each line's PEV from the other lines' records, for each of `ratios` of genetic to error variance."""
        errors = (self._diagonal[:, None] - self._squares @ (ratios / (1 + np.outer(self._values, ratios)))).clip(0)
        lines, trailing_share = self.recorded_lines, 1 - 1 / (1 + self._remainder * ratios)
        trailing_variances = (self._diagonal[lines] - self._squares[lines] @ (1 / self._values)).clip(0)
        own_errors = (errors[lines] - np.outer(trailing_variances, trailing_share)).clip(0)
        errors[lines] = own_errors / np.maximum(1 - own_errors * ratios, 1e-6)
        return np.minimum(errors, self._diagonal[:, None])


def _iter_line_blocks(fit: MultivariateFit) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
    """Yield lines with equally many records, the strata of their records, and the covariances of their r + e."""
    lines, stratum = fit.records.line, fit.records.index_environments()
    order = np.argsort(lines, kind="stable")
    record_counts = np.bincount(lines)[lines[order]]
    for count in np.unique(record_counts):
        rows = order[record_counts == count].reshape(-1, count)
        chunk_size = max(_VALUES_PER_CHUNK // (count * len(fit.strata)), 1)
        for chunk in np.split(rows, range(chunk_size, len(rows), chunk_size)):
            check_cancelled()
            strata = stratum[chunk]
            errors = fit.error_variances[chunk, None] * np.eye(count)
            yield lines[chunk[:, 0]], strata, fit.nonmarker_covariance[strata[:, :, None], strata[:, None]] + errors

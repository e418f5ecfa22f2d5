"""The Cor transform: XL on each chromosome, where LL' is the inverse of the marker correlation matrix.

With more markers than lines the correlation matrix R is singular, and the LD paper makes it positive definite with the
R function `nearPD`. The result has a closed form. With R = V diag(l) V', keeping l > 1e-6 max(l), and
eps = 1e-8 max(l):

    T = V diag(l - eps) V' + eps I        D = diag(T)^(1/2)        nearPD(R) = D^-1 T D^-1

T has the form WW' + cI, where W has at most as many columns as there are lines, and so has the shrunken matrix
(1 - a)R + aI. The features are then the standardized errors in predicting each column of XD from the later columns.
A Kalman filter computes them with a state whose size does not depend on the number of markers.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.errors import InputError
from gpviz.linkage.gram import compute_line_gram, compute_marker_gram, iter_cache_sized_spans
from gpviz.messages import Option
from gpviz.runtime.progress import check_cancelled, track_stage
from gpviz.transforms.base import BlockReader, FeatureBlocks, Transform

type _FilterStep = tuple[slice, FloatArray, FloatArray]
"""A batch of rows, the inverse Cholesky factor of their covariance, and their gain."""

# All three are relative to the largest eigenvalue.
_EIGENVALUE_CUTOFF = 1e-6  # nearPD's eig.tol
_EIGENVALUE_FLOOR = 1e-8  # nearPD's posd.tol
_ROUNDING_TOLERANCE = 1e-13


class Cor(Transform):
    """Markers whitened within each chromosome.

    Without `shrinkage` this is the LD paper's transform. With `shrinkage=a` it whitens by (1 - a)R + aI, so that
    a = 1 equals Base. Unplaced markers are not whitened, and keep the share of the variance that they have in Base.
    """

    def __init__(
        self,
        *,
        shrinkage: float | None = None,
        kinship: str = "vanraden",
        chromosomes: Sequence[Any] | None = None,
        ploidy: int = 2,
    ) -> None:
        super().__init__(kinship=kinship, chromosomes=chromosomes, ploidy=ploidy)
        self.shrinkage = shrinkage

    def validate_genotypes(self, genotypes: Genotypes) -> None:
        if (shrinkage := self.shrinkage) is not None and not 0 <= shrinkage <= 1:
            raise InputError(
                "invalid_shrinkage",
                t"{Option('shrinkage')} must be between 0 (the LD paper's Cor) and 1 (Base), got {shrinkage}.",
            )
        super().validate_genotypes(genotypes)
        genotypes.require_map("The Cor transform")

    def apply(self, genotypes: Genotypes, read_block: BlockReader) -> FeatureBlocks:
        if not genotypes.unplaced_indices.size:
            return self._iter_whitened_blocks(genotypes, read_block, 0)
        # The fitted lines determine the scale of unplaced markers, so they are whitened too, as the first rows.
        read_fitted_block = self.create_block_reader(genotypes)
        return self._iter_whitened_blocks(
            genotypes, lambda chunk: np.vstack([read_fitted_block(chunk), read_block(chunk)]), genotypes.n_lines
        )

    def iter_blocks(self, genotypes: Genotypes, dtype: DTypeLike = np.float64) -> FeatureBlocks:
        for columns, block in self._iter_whitened_blocks(genotypes, self.create_block_reader(genotypes), 0):
            yield columns, block.astype(dtype, copy=False)

    def apply_transpose(self, genotypes: Genotypes, vector: FloatArray) -> FloatArray:
        product = vector.copy()
        for marker_indices in genotypes.chromosomes.values():
            _transpose_whitening(genotypes, marker_indices, product, self.shrinkage or 0)
        if genotypes.unplaced_indices.size:
            [(chunk, block)] = deque(self.iter_blocks(genotypes), 1)  # unplaced markers come last, with one scale
            base_block = self.create_block_reader(genotypes)(chunk)
            product[genotypes.unplaced_indices] *= np.linalg.norm(block) / np.linalg.norm(base_block)
        return product

    def _iter_whitened_blocks(self, genotypes: Genotypes, read_block: BlockReader, first_row: int) -> FeatureBlocks:
        """Yield the features of the lines of `read_block`, from row `first_row` onward."""
        base_squares = genotypes.stats.sum_squares * self.compute_marker_scales(genotypes) ** 2
        base_total = whitened_total = 0.0
        with track_stage("Cor transform", genotypes.n_markers) as stage:
            for marker_indices in genotypes.chromosomes.values():
                for chunk, block in _whiten_chromosome(genotypes, marker_indices, read_block, self.shrinkage or 0):
                    fitted_rows = block[: genotypes.n_lines]
                    base_total += base_squares[chunk].sum()
                    whitened_total += np.einsum("ij,ij->", fitted_rows, fitted_rows)
                    yield chunk, block[first_row:]
                    stage.advance(len(chunk))
        for chunk in genotypes.iter_index_chunks(genotypes.unplaced_indices):
            yield chunk, read_block(chunk)[first_row:] * np.sqrt(whitened_total / base_total)


def _factorize_correlations(
    genotypes: Genotypes, marker_indices: IntArray, shrinkage: float
) -> tuple[Callable[[IntArray], FloatArray], float]:
    """Return W and c such that T = WW' + cI. W is a function from marker indices to its rows."""
    use_line_gram = len(marker_indices) > genotypes.n_lines
    compute_gram = compute_line_gram if use_line_gram else compute_marker_gram
    eigenvalues, eigenvectors = np.linalg.eigh(compute_gram(genotypes, marker_indices))
    is_retained = eigenvalues > (_ROUNDING_TOLERANCE if shrinkage else _EIGENVALUE_CUTOFF) * eigenvalues[-1]
    noise_variance = max(shrinkage, _EIGENVALUE_FLOOR * eigenvalues[-1])
    eigenvalues, eigenvectors = eigenvalues[is_retained], eigenvectors[:, is_retained]
    factor_variances = (1 - shrinkage) * eigenvalues if shrinkage else eigenvalues - noise_variance
    if use_line_gram:
        basis = eigenvectors * np.sqrt(factor_variances / eigenvalues)
        return lambda chunk: genotypes.block(chunk, scale="unit").T @ basis, noise_variance
    loadings = eigenvectors * np.sqrt(factor_variances)
    return lambda chunk: loadings[chunk - marker_indices[0]], noise_variance


def _whiten_chromosome(
    genotypes: Genotypes, marker_indices: IntArray, read_block: BlockReader, shrinkage: float
) -> FeatureBlocks:
    """Yield one chromosome's features, from its last marker to its first."""
    get_loadings, noise_variance = _factorize_correlations(genotypes, marker_indices, shrinkage)
    state = None
    for chunk in iter_cache_sized_spans(genotypes, marker_indices[::-1]):
        loadings, values = get_loadings(chunk), read_block(chunk).T
        values *= np.sqrt(np.einsum("ij,ij->i", loadings, loadings) + noise_variance)[:, None]
        if state is None:
            state = np.eye(loadings.shape[1], loadings.shape[1] + values.shape[1])
        _run_kalman_filter(state, loadings, noise_variance, values)
        yield chunk, values.T


def _transpose_whitening(genotypes: Genotypes, marker_indices: IntArray, vector: FloatArray, shrinkage: float) -> None:
    """Multiply one chromosome's elements of `vector` by L in place, by running the filter's steps in reverse."""
    get_loadings, noise_variance = _factorize_correlations(genotypes, marker_indices, shrinkage)
    filter_order = marker_indices[::-1]
    loadings = np.vstack([get_loadings(chunk) for chunk in iter_cache_sized_spans(genotypes, filter_order)])
    steps: list[_FilterStep] = []
    _run_kalman_filter(np.eye(loadings.shape[1]), loadings, noise_variance, loadings[:, :0], steps.append)
    values, adjoint = vector[filter_order], np.zeros(loadings.shape[1])
    for rows, inverse_factor, gain in reversed(steps):
        values[rows] = (values[rows] + gain @ adjoint) @ inverse_factor
        adjoint -= values[rows] @ loadings[rows]
    vector[filter_order] = values * np.sqrt(np.einsum("ij,ij->i", loadings, loadings) + noise_variance)


def _run_kalman_filter(
    state: FloatArray,
    loadings: FloatArray,
    noise_variance: float,
    values: FloatArray,
    record_step: Callable[[_FilterStep], None] | None = None,
) -> None:
    """Replace `values` (markers x lines) by their standardized innovations, and update `state` in place.

    `state` is [S, -M], where S is the covariance of the factors given the markers processed so far, and M is their
    conditional mean for each line.
    """
    n_factors = len(state)
    batch_size = int(np.clip(n_factors // 3, 32, 256))
    for start in range(0, len(values), batch_size):
        check_cancelled()
        rows = slice(start, start + batch_size)
        update = loadings[rows] @ state
        update[:, n_factors:] += values[rows]
        covariance = update[:, :n_factors] @ loadings[rows].T
        covariance.flat[:: len(covariance) + 1] += noise_variance
        cholesky_factor, _ = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        inverse_factor = lapack.dtrtri(cholesky_factor, lower=True, overwrite_c=True)[0]
        update = inverse_factor @ update
        if record_step is not None:
            record_step((rows, inverse_factor, update[:, :n_factors]))
        state -= update[:, :n_factors].T @ update
        values[rows] = update[:, n_factors:]

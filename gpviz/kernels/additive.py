"""Additive genomic relationship (kinship) kernels of the form X diag(w) X', for centred dosages X."""

import numpy as np
from numpy.typing import DTypeLike

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.core.registry import Registry, RegistryEntry
from gpviz.errors import Unavailable
from gpviz.kernels.hard_calls import compute_integer_cross_product, should_multiply_integers
from gpviz.kernels.storage import Kernel, LowRankKernel, should_use_low_rank
from gpviz.runtime.cache import cached
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import check_cancelled, track_stage

_TILE_ROWS = 1024  # rows per matrix product; cancellation is checked between products
# Above this value of n²q, blocks are multiplied in float32 and summed in float64, which preserves seven digits.
_FLOAT32_MIN_OPERATIONS = 2e10
_INTEGER_MIN_OPERATIONS = 1e10  # above this value of n²q, integer products repay the time to load their kernels


def _compute_vanraden_weights(genotypes: Genotypes) -> FloatArray:
    """Return equal weights for all polymorphic markers, scaled so that the kinship has a mean diagonal of 1."""
    sum_squares = genotypes.stats.sum_squares
    return (sum_squares > 0) * (genotypes.n_lines / sum_squares.sum())


def _compute_astle_balding_weights(genotypes: Genotypes) -> FloatArray:
    """Return 1 / (q ploidy p (1 - p)) for each of the q polymorphic markers, where p is its allele frequency."""
    is_polymorphic, p = genotypes.stats.sum_squares > 0, genotypes.allele_frequency
    variances = genotypes.ploidy * p * (1 - p)
    return np.divide(1 / is_polymorphic.sum(), variances, out=np.zeros(len(p)), where=is_polymorphic)


KINSHIPS = Registry(
    "kinship",
    RegistryEntry(
        "vanraden", "VanRaden", _compute_vanraden_weights, "Uses centred dosages, so common variants contribute most."
    ),
    RegistryEntry(
        "astle-balding",
        "Astle-Balding",
        _compute_astle_balding_weights,
        "Standardises each marker, so rare variants contribute more.",
    ),
)


def compute_marker_weights(genotypes: Genotypes, kind: str = "vanraden") -> FloatArray:
    """Return the weights w for which the kinship `kind` is X diag(w) X'. Monomorphic markers have weight 0."""
    compute_weights = KINSHIPS[kind].load()
    if not genotypes.stats.sum_squares.any():
        raise Unavailable(
            "no_polymorphic_markers",
            t"No marker varies among these lines, so their kinship cannot be computed. Add lines or markers.",
        )
    return compute_weights(genotypes)


def select_product_dtype(operation_count: float) -> type[np.floating]:
    """Return the precision for matrix products of `operation_count` multiply-adds in total."""
    return np.float32 if operation_count > _FLOAT32_MIN_OPERATIONS else np.float64


def round_marker_weights(genotypes: Genotypes, weights: FloatArray, bit_count: int = 9) -> FloatArray:
    """Round `weights` to `bit_count` significant bits if that lets `compute_cross_product` use integers.

    Otherwise they are returned unchanged. Nine bits change a weight by at most 0.2%. The errors of different markers
    mostly cancel, so the product changes by about 1e-5 of its diagonal.
    """
    mantissas, exponents = np.frexp(weights)
    rounded = np.ldexp(np.rint(np.ldexp(mantissas, bit_count)), exponents - bit_count)
    return rounded if _should_use_integers(genotypes, rounded, np.flatnonzero(weights), genotypes.n_lines) else weights


def _should_use_integers(genotypes: Genotypes, weights: FloatArray, marker_indices: IntArray, line_count: int) -> bool:
    is_large = line_count**2 * len(marker_indices) > _INTEGER_MIN_OPERATIONS
    return is_large and should_multiply_integers(genotypes, weights, marker_indices)


def take_rows(block: FloatArray, line_indices: IntArray | None) -> FloatArray:
    """Return the rows of the Fortran-ordered `block` at the ascending `line_indices`, or all rows for None."""
    if line_indices is None or len(line_indices) == len(block):
        return block
    return block.T.take(line_indices, axis=1).T


def compute_cross_product(
    genotypes: Genotypes,
    weights: FloatArray,
    marker_indices: IntArray | None = None,
    *,
    line_indices: IntArray | None = None,
    dtype: DTypeLike | None = None,
) -> FloatArray:
    """Compute X diag(`weights`) X' over `marker_indices` and `line_indices`, each of which defaults to all.

    `weights` has one element for every marker of `genotypes`. X is centred on all lines, whatever `line_indices` is.
    `dtype` is the precision of each block's product, and by default depends on the problem size. Unless it is float64,
    a large product of hard calls with few distinct weights is computed in integers.
    """
    n = genotypes.n_lines if line_indices is None else len(line_indices)
    marker_indices = np.flatnonzero(weights) if marker_indices is None else marker_indices[weights[marker_indices] > 0]
    require_memory(8 * n * n, f"The kinship of {n:,} lines")
    if dtype != np.float64 and _should_use_integers(genotypes, weights, marker_indices, n):
        return compute_integer_cross_product(genotypes, weights, marker_indices, line_indices)
    dtype = dtype or select_product_dtype(n * n * len(marker_indices))
    product = np.zeros((n, n))
    row_tiles = [slice(start, start + _TILE_ROWS) for start in range(0, n, _TILE_ROWS)]
    with track_stage("Kinship", len(marker_indices)) as progress:
        for chunk, block in genotypes.iter_blocks(marker_indices, dtype=dtype):
            block = take_rows(block, line_indices)
            block *= np.sqrt(weights[chunk]).astype(dtype)
            for rows in row_tiles:
                product[rows, rows] += block[rows] @ block[rows].T
                product[rows, : rows.start] += block[rows] @ block[: rows.start].T
                check_cancelled()
            progress.advance(len(chunk))
    for rows in row_tiles:
        product[: rows.start, rows] = product[rows, : rows.start].T
    return product


def compute_kinship_matrix(genotypes: Genotypes, kind: str = "vanraden") -> FloatArray:
    """Return the n x n kinship matrix, which is cached and read-only. Monomorphic markers are ignored.

    For `kind="vanraden"` it is XX' divided by the sum of the marker variances, so its mean diagonal is 1. For
    `kind="astle-balding"` it is the mean over markers of xx' / (ploidy p (1 - p)), whose mean diagonal is near 2 for
    inbred diploids.
    """
    return _compute_dense_kinship(genotypes, KINSHIPS[kind].name)


def compute_compact_kinship(genotypes: Genotypes, kind: str = "vanraden") -> Kernel:
    """Return the kinship as a `LowRankKernel` if lines far outnumber markers, and otherwise as a dense matrix."""
    if should_use_low_rank(genotypes.n_lines, genotypes.n_markers):
        return _compute_low_rank_kinship(genotypes, KINSHIPS[kind].name)
    return compute_kinship_matrix(genotypes, kind)


@cached
def _compute_dense_kinship(genotypes: Genotypes, kind: str) -> FloatArray:
    return compute_cross_product(genotypes, compute_marker_weights(genotypes, kind))


@cached
def _compute_low_rank_kinship(genotypes: Genotypes, kind: str) -> LowRankKernel:
    require_memory(24 * genotypes.n_lines * genotypes.n_markers, f"The kinship of {genotypes.n_lines:,} lines")
    factor = genotypes.block()
    factor *= np.sqrt(compute_marker_weights(genotypes, kind))
    return LowRankKernel.from_factor(factor)

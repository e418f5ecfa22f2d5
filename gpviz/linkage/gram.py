"""Gram matrices of Z, the centred dosages with unit-length columns. Z'Z is the markers' correlation matrix R."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched

import numpy as np
from numpy.typing import DTypeLike

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.kernels.additive import compute_cross_product, round_marker_weights, select_product_dtype
from gpviz.kernels.hard_calls import compute_integer_r2_sums, supports_integer_products
from gpviz.runtime.executors import call_in_parallel
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import check_cancelled
lazy from gpviz.kernels.quadratic_forms import build_lower_triangle, compute_quadratic_forms

MAX_SCAFFOLD_MARKERS = 50
"""The number of markers up to which the fixed cost of a chromosome dominates, so that several are processed at once."""

_SCAFFOLDS_PER_BATCH = 32
_MAX_BUFFERED_GENOTYPES = 2**23  # a chromosome with at most this many genotypes is decoded once and kept in memory
_TILE_MARKERS = 512
# With more markers than lines, the integer Z'Z is still faster than ZZ' up to this ratio and this number of markers.
_MAX_INTEGER_MARKER_RATIO = 3
_MAX_INTEGER_MARKERS = 5000
_MAX_LOOKUP_LINES = 1000  # with more, a chunk exceeds the CPU cache, and float32 quadratic forms are faster


def iter_cache_sized_spans(genotypes: Genotypes, marker_indices: IntArray) -> Iterator[IntArray]:
    """Split `marker_indices` into chunks whose blocks fit in the CPU cache when there are few lines."""
    return genotypes.iter_index_chunks(marker_indices, chunk_size=min(max(2 * genotypes.n_lines, 768), 2048))


def _iter_unit_blocks(
    genotypes: Genotypes, marker_indices: IntArray, dtype: DTypeLike = np.float64
) -> Iterator[FloatArray]:
    """Yield the columns of Z at `marker_indices`, one chunk at a time."""
    for chunk in iter_cache_sized_spans(genotypes, marker_indices):
        yield genotypes.block(chunk, scale="unit", dtype=dtype)


def compute_line_gram(genotypes: Genotypes, marker_indices: IntArray) -> FloatArray:
    """Compute ZZ' (lines x lines) over `marker_indices` in float64. It has the same non-zero eigenvalues as Z'Z."""
    n = genotypes.n_lines
    require_memory(16 * n * n, f"LD among {n:,} lines")
    return sum((block @ block.T for block in _iter_unit_blocks(genotypes, marker_indices)), np.zeros((n, n)))


def compute_marker_gram(genotypes: Genotypes, marker_indices: IntArray, dtype: DTypeLike = np.float64) -> FloatArray:
    """Compute Z'Z (markers x markers) over `marker_indices`."""
    q = len(marker_indices)
    require_memory(np.dtype(dtype).itemsize * q * (q + genotypes.n_lines), f"LD among {q:,} markers")
    unit_rows, gram = np.empty((q, genotypes.n_lines), dtype=dtype), np.empty((q, q), dtype=dtype)
    for start in range(0, q, _TILE_MARKERS):
        check_cancelled()
        current, previous = slice(start, start + _TILE_MARKERS), slice(start)
        unit_rows[current] = genotypes.block(marker_indices[current], scale="unit").T
        gram[current, current] = unit_rows[current] @ unit_rows[current].T
        gram[current, previous] = off_diagonal = unit_rows[current] @ unit_rows[previous].T
        gram[previous, current] = off_diagonal.T
    return gram


def iter_scaffold_r2(genotypes: Genotypes, index_arrays: Sequence[IntArray]) -> Iterator[FloatArray]:
    """Yield R∘R for each of `index_arrays`, which have at most `MAX_SCAFFOLD_MARKERS` markers."""
    for batch in batched(index_arrays, _SCAFFOLDS_PER_BATCH, strict=False):
        check_cancelled()
        unit_rows, start = genotypes.block(np.concatenate(batch), scale="unit").T, 0
        for marker_indices in batch:
            rows = unit_rows[start : (start := start + len(marker_indices))]
            yield np.square(rows @ rows.T)


def compute_r2_sums(genotypes: Genotypes, marker_indices: IntArray, weights: FloatArray | None = None) -> FloatArray:
    """Compute (R∘R)w for the polymorphic markers at `marker_indices`, where w is `weights` or by default all ones.

    With more markers than lines, each element is computed as z'(Z diag(w) Z')z for a column z of Z. Short float32
    products are summed in float64, which keeps the relative error below 1e-6. On the largest panels, float32
    correlations or `round_marker_weights` raise it to at most 1e-3.
    """
    n, q = genotypes.n_lines, len(marker_indices)
    # Single precision loses the sixth digit with thousands of lines, so it is kept for the largest panels.
    dtype = select_product_dtype(n * q * genotypes.n_markers)
    marker_weights = np.ones(q) if weights is None else weights
    max_integer_markers = max(n, min(_MAX_INTEGER_MARKER_RATIO * n, _MAX_INTEGER_MARKERS))
    uses_integers = dtype == np.float32 and supports_integer_products(genotypes, marker_indices)
    if uses_integers and q <= max_integer_markers:
        require_memory(q * (8 * q + 3 * n), f"LD among {q:,} markers")
        return compute_integer_r2_sums(genotypes, marker_indices, marker_weights)
    if q <= n:
        r = compute_marker_gram(genotypes, marker_indices, dtype)
        return np.einsum("ij,j->i", np.square(r, out=r), marker_weights)
    uses_lookups = uses_integers and n <= _MAX_LOOKUP_LINES
    blocks: Iterable[FloatArray] = _iter_unit_blocks(genotypes, marker_indices, np.float32)
    if n * q <= _MAX_BUFFERED_GENOTYPES and weights is None:
        blocks = blocks if uses_lookups else list(blocks)  # The float32 quadratic forms read them again.
        gram = sum((block @ block.T for block in blocks), np.zeros((n, n)))
    else:
        scaled_weights, sum_squares = np.zeros(genotypes.n_markers), genotypes.stats.sum_squares[marker_indices]
        scaled_weights[marker_indices] = marker_weights / sum_squares
        gram = compute_cross_product(genotypes, round_marker_weights(genotypes, scaled_weights), marker_indices)
    if uses_lookups:
        return _compute_hard_call_forms(genotypes, marker_indices, gram)
    tiles = _split_upper_triangle(gram.astype(np.float32))
    return np.concatenate(
        [sum(np.vecdot(z[: columns.stop].T @ tile, z[columns].T) for columns, tile in tiles) for z in blocks],
        dtype=np.float64,
    )


def _compute_hard_call_forms(genotypes: Genotypes, marker_indices: IntArray, gram: FloatArray) -> FloatArray:
    """Compute z' `gram` z for the columns z of Z at `marker_indices`, by table lookups."""
    triangle, stats = build_lower_triangle(gram), genotypes.stats

    def compute_chunk(chunk: IntArray) -> FloatArray:
        return compute_quadratic_forms(genotypes.read_calls(chunk), stats.mean[chunk], genotypes.ploidy, triangle)

    chunks = iter_cache_sized_spans(genotypes, marker_indices)
    forms = call_in_parallel([partial(compute_chunk, chunk) for chunk in chunks])
    return np.concatenate(forms) / stats.sum_squares[marker_indices]


def _split_upper_triangle(symmetric: FloatArray) -> list[tuple[slice, FloatArray]]:
    """Split the block upper triangle of `symmetric` into column tiles, with the off-diagonal blocks doubled.

    The tiles give the quadratic form x'Sx in about half the operations of the full matrix S.
    """
    tile_width, tiles = max(48, 32 * -(-len(symmetric) // 192)), []
    for start in range(0, len(symmetric), tile_width):
        tile = symmetric[: start + tile_width, start : start + tile_width].copy()
        tile[:start] *= 2
        tiles.append((slice(start, start + tile_width), tile))
    return tiles

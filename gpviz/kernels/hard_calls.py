"""Sums over all pairs of lines or of markers, in integer arithmetic on haploid or diploid hard calls."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.runtime.executors import call_in_parallel
from gpviz.runtime.progress import track_stage
lazy from gpviz.kernels import imputation_kernels, table_lookup

_CHUNK_MARKERS = 4032  # the indices of one tile of lines then fit in the level 2 cache
_CHUNKS_PER_BATCH = 4  # the chunks that are packed in parallel, and held in memory together
_REMAINDER_TILE_COUNT = 8  # each tile scans the whole list of missing calls
# The sparse correction for missing calls is slower than a float32 product above this missing rate.
_MAX_MISSING_RATE = 0.1
_MAX_SPARSE_MISSING_RATE = 0.04  # above this, table lookups count the shared calls faster than a list of pairs
_MIN_MARKERS_PER_WEIGHT = 4  # on average; every distinct weight costs as much as a dozen markers

_DOSAGES = np.arange(3)
_CENTERED_PRODUCTS = np.outer(_DOSAGES - 1, _DOSAGES - 1)
_CENTERED_DIFFERENCES = np.abs(_DOSAGES[:, None] - _DOSAGES) - 1
_BOTH_CALLED = np.ones((3, 3), dtype=int)


class _PackedCalls(NamedTuple):
    """The arguments of `table_lookup.add_column_tile` that describe a chunk of calls."""

    indices: IntArray
    offsets: IntArray
    segment_edges: IntArray
    segment_scales: FloatArray


class _ImputedCalls(NamedTuple):
    """The arguments of `imputation_kernels.add_remainder_products` that describe a chunk of calls."""

    calls: IntArray
    weights: FloatArray
    row_offsets: IntArray
    missing_columns: IntArray
    remainders: FloatArray


def supports_table_lookup(genotypes: Genotypes) -> bool:
    """Return True if the functions of this module can run on `genotypes` and on this CPU."""
    return genotypes.has_hard_calls and genotypes.ploidy <= 2 and table_lookup.has_byte_shuffle()


def supports_integer_products(genotypes: Genotypes, marker_indices: IntArray) -> bool:
    """Return True if `supports_table_lookup`, and few enough calls are missing for integer products to be faster."""
    return bool(genotypes.missing_rate[marker_indices].mean() <= _MAX_MISSING_RATE) and supports_table_lookup(genotypes)


def should_multiply_integers(genotypes: Genotypes, weights: FloatArray, marker_indices: IntArray) -> bool:
    """Return True if `compute_integer_cross_product` applies, and is faster than a float32 product."""
    has_few_weights = _MIN_MARKERS_PER_WEIGHT * len(np.unique(weights[marker_indices])) <= len(marker_indices)
    return has_few_weights and supports_integer_products(genotypes, marker_indices)


def compute_integer_cross_product(
    genotypes: Genotypes, weights: FloatArray, marker_indices: IntArray, line_indices: IntArray | None
) -> FloatArray:
    """Compute `compute_cross_product`, with exact sums over the observed calls of markers of equal weight."""
    line_count = genotypes.n_lines if line_indices is None else len(line_indices)
    max_weight = weights[marker_indices].max()
    weights = weights / max_weight
    marker_indices = marker_indices[np.argsort(weights[marker_indices], kind="stable")]
    product, mean_products = np.zeros((line_count, line_count)), np.zeros(line_count)
    remainder_diagonal = np.zeros(line_count)

    def prepare_chunk(chunk: IntArray) -> tuple[_PackedCalls, _ImputedCalls, FloatArray]:
        imputed, chunk_mean_products = _read_imputed_calls(genotypes, chunk, weights[chunk], line_indices)
        return _pack_calls(imputed.calls, imputed.weights), imputed, chunk_mean_products

    for batch in _iter_prepared_batches(prepare_chunk, genotypes, marker_indices, "Kinship"):
        packed_chunks, imputed_chunks, chunk_mean_products = zip(*batch, strict=True)
        mean_products += sum(chunk_mean_products)
        _add_pair_sums(packed_chunks, _CENTERED_PRODUCTS, product)
        remainder_diagonal -= product.diagonal()
        _add_remainders(imputed_chunks, product)
        remainder_diagonal += product.diagonal()
    # Adding the transpose completes the remainders' products, but would count the integers' diagonal twice.
    np.fill_diagonal(product, (product.diagonal() + remainder_diagonal) / 2)
    mean_squares = weights[marker_indices] @ (genotypes.stats.mean[marker_indices] - 1) ** 2
    imputation_kernels.symmetrize_and_center(product, mean_products - mean_squares / 2, max_weight)
    return product


def compute_integer_r2_sums(genotypes: Genotypes, marker_indices: IntArray, weights: FloatArray) -> FloatArray:
    """Compute each marker's sum of `weights` times r² with the polymorphic markers at `marker_indices`.

    The kernels run on the transposed calls, so they sum over lines for all pairs of markers.
    """
    n, q, stats = genotypes.n_lines, len(marker_indices), genotypes.stats
    by_marker = _read_imputed_calls(genotypes, marker_indices, weights, None)[0]
    entry_order = np.argsort(by_marker.missing_columns, kind="stable")
    by_line = _ImputedCalls(
        calls=np.ascontiguousarray(by_marker.calls.T),
        weights=np.ones(n),
        row_offsets=np.searchsorted(by_marker.missing_columns[entry_order], np.arange(n + 1)),
        missing_columns=np.repeat(np.arange(q, dtype=np.int32), np.diff(by_marker.row_offsets))[entry_order],
        remainders=by_marker.remainders[entry_order],
    )
    product = np.zeros((q, q))
    _add_pair_sums([_pack_calls(by_line.calls, by_line.weights)], _CENTERED_PRODUCTS, product)
    _add_remainders([by_line], product)
    scaled_means = np.sqrt(n) * (stats.mean[marker_indices] - 1)
    return imputation_kernels.sum_squared_correlations(
        product, scaled_means, 1 / stats.sum_squares[marker_indices], weights
    )


def count_differences(genotypes: Genotypes, sums: FloatArray, shared_counts: IntArray) -> None:
    """Fill the lower triangles of two zeroed matrices, over the markers that are called in both lines of a pair.

    `sums` receives the summed absolute differences in dosage, and `shared_counts` the number of those markers.
    """
    line_missing_counts, sparse_marker_count = np.zeros(genotypes.n_lines, dtype=shared_counts.dtype), 0
    missing_rate = genotypes.missing_rate

    def prepare_chunk(chunk: IntArray) -> tuple[_PackedCalls, IntArray, bool]:
        calls = genotypes.read_calls(chunk)
        is_sparse = np.mean(missing_rate[chunk] ** 2) <= _MAX_SPARSE_MISSING_RATE**2
        return _pack_calls(calls, np.ones(len(chunk))), calls, is_sparse

    for batch in _iter_prepared_batches(prepare_chunk, genotypes, np.argsort(missing_rate, kind="stable"), "Distances"):
        _add_pair_sums([packed for packed, _, is_sparse in batch if not is_sparse], _BOTH_CALLED, shared_counts)
        sparse_chunks = [calls for _, calls, is_sparse in batch if is_sparse]
        sparse_marker_count += sum(map(len, sparse_chunks))
        count_pairs = partial(_count_missing_pairs, sparse_chunks, line_missing_counts, shared_counts)
        _add_pair_sums([packed for packed, *_ in batch], _CENTERED_DIFFERENCES, sums, concurrent_task=count_pairs)
    shared_counts -= line_missing_counts
    shared_counts -= line_missing_counts[:, None] - sparse_marker_count
    sums += shared_counts
    np.fill_diagonal(sums, 0)


def _count_missing_pairs(chunks: Sequence[IntArray], line_counts: IntArray, pair_counts: IntArray) -> None:
    for calls in chunks:
        imputation_kernels.count_missing_pairs(calls, line_counts, pair_counts)


def _iter_prepared_batches[T](
    prepare_chunk: Callable[[IntArray], T], genotypes: Genotypes, marker_indices: IntArray, label: str
) -> Iterator[list[T]]:
    """Yield the results of `prepare_chunk` on batches of chunks of `marker_indices`, under the stage `label`."""
    with track_stage(label, len(marker_indices)) as progress:
        chunks = genotypes.iter_index_chunks(marker_indices, _CHUNK_MARKERS)
        for batch in batched(chunks, _CHUNKS_PER_BATCH, strict=False):
            yield call_in_parallel([partial(prepare_chunk, chunk) for chunk in batch])
            progress.advance(sum(map(len, batch)))


def _read_imputed_calls(
    genotypes: Genotypes, marker_indices: IntArray, weights: FloatArray, line_indices: IntArray | None
) -> tuple[_ImputedCalls, FloatArray]:
    """Return the calls after `fill_missing_calls`, and its `mean_products`. `weights` are those of `marker_indices`."""
    calls, means = genotypes.read_calls(marker_indices), genotypes.stats.mean[marker_indices]
    if line_indices is not None:
        calls = calls.take(line_indices, axis=1)
    missing_count = int((genotypes.n_lines - genotypes.stats.call_count[marker_indices]).sum())
    mean_products = np.zeros(calls.shape[1])
    offsets, missing_lines = imputation_kernels.fill_missing_calls(calls, means, weights, missing_count, mean_products)
    remainders = np.repeat((means - np.rint(means)).astype(np.float32), np.diff(offsets))
    return _ImputedCalls(calls, weights, offsets, missing_lines, remainders), mean_products


def _pack_calls(calls: IntArray, weights: FloatArray) -> _PackedCalls:
    """Pack `calls`, whose rows have the sorted `weights`."""
    step_rows, segment_edges = _build_steps(weights)
    scales = weights[step_rows[segment_edges[:-1], 0]].astype(np.float32)
    indices, offsets = table_lookup.pack_steps(calls, step_rows)
    return _PackedCalls(indices, offsets, segment_edges, scales)


def _add_pair_sums(
    chunks: Sequence[_PackedCalls],
    values: IntArray,
    output: np.ndarray,
    *,
    concurrent_task: Callable[[], None] | None = None,
) -> None:
    """Add to the lower triangle of `output` the weighted sums of `values`, a 3 x 3 function of two dosages.

    `concurrent_task` runs on one of the same threads, and must not write to `output`.
    """
    tables = table_lookup.build_step_tables(values)

    def add_tile(tile: int) -> None:
        for chunk in chunks:
            table_lookup.add_column_tile(*chunk, tables, output, tile)

    tasks = [partial(add_tile, tile) for tile in range(len(chunks[0].indices) if chunks else 0)]
    call_in_parallel([concurrent_task, *tasks] if concurrent_task else tasks)


def _add_remainders(chunks: Sequence[_ImputedCalls], output: FloatArray) -> None:
    """Add the products of the remainders of the missing calls in `chunks` to `output`."""
    chunks, row_step = [chunk for chunk in chunks if len(chunk.remainders)], -(-len(output) // _REMAINDER_TILE_COUNT)

    def add_rows(start: int) -> None:
        for chunk in chunks:
            imputation_kernels.add_remainder_products(*chunk, output, start, min(start + row_step, len(output)))

    call_in_parallel([partial(add_rows, start) for start in range(0, len(output) if chunks else 0, row_step)])


def _build_steps(weights: FloatArray) -> tuple[IntArray, IntArray]:
    """Pair up the markers of equal sorted `weights`. Return each step's markers, and the edges of the segments."""
    rows = np.arange(len(weights))
    ranks = rows - np.searchsorted(weights, weights)  # among the markers of the same weight
    first_rows = rows[ranks % 2 == 0]
    has_second = np.append(ranks[1:] > 0, False)[first_rows]
    segment_starts = np.flatnonzero(ranks[first_rows] % (2 * table_lookup.MAX_SEGMENT_STEPS) == 0)
    step_rows = np.column_stack([first_rows, np.where(has_second, first_rows + 1, -1)])
    return step_rows, np.append(segment_starts, len(first_rows))

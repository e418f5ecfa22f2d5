"""Identity by state (IBS) and the genetic distance between lines."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.kernels.hard_calls import count_differences, supports_table_lookup
from gpviz.runtime.cache import cached
from gpviz.runtime.executors import run_tasks, workers
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_stage
lazy from gpviz.structure.pair_kernels import (
    add_bit_differences,
    add_dosage_differences,
    convert_sums_to_distances,
    pack_bit_planes,
)

_TILE_LINES = 64  # few enough for their calls to fit in the CPU cache
_PACKED_CHUNK_MARKERS = 16_384
_DOSAGE_CHUNK_MARKERS = 1024
_PARALLEL_MIN_OPERATIONS = 1e9  # the value of n²q from which several threads are used


def compute_ibs_scale(genotypes: Genotypes) -> float:
    """Return the factor that converts VanRaden's kinship to the double-centred IBS matrix, 2XX' / (ploidy² q)."""
    return 2 * genotypes.stats.sum_squares.sum() / (genotypes.n_lines * genotypes.n_markers * genotypes.ploidy**2)


def compute_ibs_matrix(genotypes: Genotypes) -> FloatArray:
    """Compute (GG' + (1 - G)(1 - G)') / q, where G is the mean-imputed dosages divided by the ploidy.

    Two heterozygotes have an IBS of 0.5.
    """
    p = genotypes.allele_frequency
    line_terms = sum(block @ (2 * p[chunk] - 1) for chunk, block in genotypes.iter_blocks())
    line_terms = np.asarray(line_terms) / (genotypes.ploidy * genotypes.n_markers)
    scale, grand_mean = compute_ibs_scale(genotypes), np.mean(p**2 + (1 - p) ** 2)
    return scale * compute_kinship_matrix(genotypes) + line_terms + line_terms[:, None] + grand_mean


@cached
def compute_distance_matrix(genotypes: Genotypes) -> FloatArray:
    """Compute the mean of |G_i - G_j| over the markers called in both lines, as a cached, read-only n x n matrix.

    G is the dosages divided by the ploidy. The distance equals 1 - IBS for inbred lines, and is 0 between clones even
    if they are heterozygous or have missing calls. A pair with no called marker in common gets the mean distance of
    the other pairs.
    """
    n = genotypes.n_lines
    require_memory(13 * n * n, f"The distance matrix of {n:,} lines")
    sums, shared_counts = np.zeros((n, n)), np.zeros((n, n), dtype=np.int32)
    if supports_table_lookup(genotypes):
        count_differences(genotypes, sums, shared_counts)
    else:
        _sum_differences(genotypes, sums, shared_counts)
    convert_sums_to_distances(sums, shared_counts, genotypes.ploidy)
    return sums


def compute_mean_group_distances(distances: FloatArray, group_codes: IntArray) -> FloatArray:
    """Return the mean of `distances` between two lines of each group, or NaN for a group with one line."""
    group_sizes = np.bincount(group_codes)
    sums = np.bincount(group_codes, [distances[i] @ (group_codes == code) for i, code in enumerate(group_codes)])
    return sums / np.where(group_sizes > 1, group_sizes * (group_sizes - 1), np.nan)


def _sum_differences(genotypes: Genotypes, sums: FloatArray, shared_counts: IntArray) -> None:
    """Do the work of `count_differences` for any ploidy or fractional dosages, on any CPU."""
    n = genotypes.n_lines
    chunk_size = _PACKED_CHUNK_MARKERS if genotypes.has_hard_calls else _DOSAGE_CHUNK_MARKERS
    with track_stage("Distances", genotypes.n_markers) as progress:
        for chunk in genotypes.iter_index_chunks(chunk_size=chunk_size):
            if genotypes.has_hard_calls:
                call_blocks = map(genotypes.read_calls, genotypes.iter_index_chunks(chunk, chunk_size=1024))
                planes = np.concatenate([pack_bit_planes(calls, genotypes.ploidy) for calls in call_blocks])
                add_differences = partial(add_bit_differences, planes.T.copy())
            else:
                add_differences = partial(add_dosage_differences, genotypes.read_calls(chunk).T.copy())
            with workers(1) if n * n * len(chunk) < _PARALLEL_MIN_OPERATIONS else nullcontext():
                list(run_tasks(_accumulate_tile, (add_differences, sums, shared_counts), range(0, n, _TILE_LINES)))
            progress.advance(len(chunk))


def _accumulate_tile(shared_arguments: tuple[Callable[..., None], FloatArray, IntArray], start: int) -> None:
    """Add one marker chunk's differences to the `_TILE_LINES` columns that begin at `start`."""
    add_differences, sums, shared_counts = shared_arguments
    add_differences(start, min(start + _TILE_LINES, len(sums)), sums, shared_counts)

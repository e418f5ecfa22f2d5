"""The leave-one-chromosome-out (LOCO) scan, Li and Ji's significance threshold, and LD clumping."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from gpviz.association.scan_design import ScanDesign
from gpviz.association.single_marker import MarkerTests, find_testable_markers, run_marker_tests
from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.errors import InputError
from gpviz.kernels.additive import compute_compact_kinship, compute_cross_product, compute_marker_weights, take_rows
from gpviz.kernels.storage import Kernel, LowRankKernel, subset_kernel
from gpviz.messages import Option
from gpviz.runtime.cache import CACHE_MISS, get_active_cache, make_cache_key
from gpviz.runtime.progress import check_cancelled, track_progress

GENOME_WIDE_LEVEL = 0.01
CLUMP_R2_THRESHOLD = 0.2
MAX_LOCO_CHROMOSOMES = 60  # an assembly of many scaffolds would otherwise need one decomposition for each


def run_loco_scan(
    genotypes: Genotypes, design: ScanDesign, responses: Sequence[FloatArray], kinship: str
) -> tuple[MarkerTests, float]:
    """Test `responses`, with a value for each record of `design`. Return the tests and their effective number.

    Each chromosome is tested with the kinship of all others. Unplaced markers, a single chromosome, and scaffolds
    beyond the `MAX_LOCO_CHROMOSOMES` largest are tested with the full kinship.
    """
    line_indices = design.line_indices
    scanned_genotypes = genotypes.take_subset(lines=line_indices)
    is_testable, weights = find_testable_markers(scanned_genotypes), compute_marker_weights(genotypes, kinship)
    full_kernel = subset_kernel(compute_compact_kinship(genotypes, kinship), line_indices)
    chromosomes = [
        marker_indices
        for marker_indices in sorted(genotypes.chromosomes.values(), key=len, reverse=True)[:MAX_LOCO_CHROMOSOMES]
        if np.count_nonzero(weights[marker_indices]) < np.count_nonzero(weights)
    ]
    uses_full_kernel = np.ones(genotypes.n_markers, dtype=bool)
    for marker_indices in chromosomes:
        uses_full_kernel[marker_indices] = False
    segments = [*zip(chromosomes, chromosomes, strict=True), (np.flatnonzero(uses_full_kernel), line_indices[:0])]

    def exclude_markers(marker_indices: IntArray) -> Kernel:
        if isinstance(full_kernel, LowRankKernel):
            return full_kernel.select_columns(~np.isin(np.arange(genotypes.n_markers), marker_indices))
        return full_kernel - compute_cross_product(
            genotypes, weights, marker_indices, line_indices=line_indices, dtype=np.float32
        )

    tests, effective_count = MarkerTests.create_empty(len(responses), genotypes.n_markers, design.df), 0.0
    for marker_indices, excluded_indices in track_progress(segments, "Scanning chromosomes"):
        if len(tested_indices := marker_indices[is_testable[marker_indices]]):
            kernel = design.add_group_covariance(exclude_markers(excluded_indices))
            run_marker_tests(
                tests, genotypes, design, tested_indices, responses, kernel, design.decompose_kernel(kernel)
            )
            del kernel  # frees lines x lines values before the next allocation
            effective_count += count_effective_tests(scanned_genotypes, tested_indices)
    return tests, effective_count


def count_effective_tests(genotypes: Genotypes, marker_indices: IntArray) -> float:
    """Compute Li and Ji's sum of [l >= 1] + (l - floor l) over the eigenvalues l of the markers' correlations."""
    if len(marker_indices) < genotypes.n_lines:
        block = genotypes.block(marker_indices, scale="unit")
        gram = block.T @ block
    else:
        weights = np.zeros(genotypes.n_markers)
        weights[marker_indices] = 1 / genotypes.stats.sum_squares[marker_indices]
        gram = compute_cross_product(genotypes, weights, marker_indices, dtype=np.float32)
    eigenvalues = np.abs(np.linalg.eigvalsh(gram))
    integer_parts = np.floor(eigenvalues + 1e-5)  # the sum is discontinuous at integers, which duplicate markers give
    return float(np.sum((integer_parts >= 1) + eigenvalues - integer_parts))


def validate_level(level: float) -> float:
    """Return the significance `level`, or raise `invalid_significance_level` unless it is between 0 and 1."""
    if not 0 < level < 1:
        raise InputError(
            "invalid_significance_level", t"{Option('level')} must be between 0 and 1, such as 0.01; got {level}."
        )
    return level


def compute_li_ji_threshold(effective_count: float, level: float) -> float:
    """Compute the p-value threshold that gives the genome-wide `level` over `effective_count` independent tests."""
    return 1 - (1 - validate_level(level)) ** (1 / max(effective_count, 1))


def find_significant_markers(
    genotypes: Genotypes,
    line_indices: IntArray,
    responses: Sequence[FloatArray],
    kinship: str,
    level: float = GENOME_WIDE_LEVEL,
    weights: FloatArray | None = None,
) -> list[IntArray]:
    """Return, for each of `responses`, the indices of the markers that are significant at `level`, strongest first.

    The responses share the lines' `weights` and the decompositions of one scan, but each is cached separately.
    """
    cache = get_active_cache()
    keys = [make_cache_key(__name__, genotypes, line_indices, y, kinship, level, weights) for y in responses]
    results = [cache.get(key) for key in keys]
    if uncached_indices := [index for index, result in enumerate(results) if result is CACHE_MISS]:
        uncached_responses = [responses[index] for index in uncached_indices]
        tests, effective_count = run_loco_scan(
            genotypes, ScanDesign.from_lines(line_indices, weights), uncached_responses, kinship
        )
        critical_value = -stdtrit(tests.df, compute_li_ji_threshold(effective_count, level) / 2)
        for index, t_statistics in zip(uncached_indices, np.abs(tests.effects / tests.standard_errors), strict=True):
            marker_indices = np.flatnonzero(t_statistics > critical_value)
            results[index] = sort_by_significance(marker_indices, t_statistics[marker_indices])
            cache.put(keys[index], results[index])
    return results


def sort_by_significance(marker_indices: IntArray, t_statistics: FloatArray) -> IntArray:
    """Sort `marker_indices` by descending |t|. Markers that differ only by rounding error keep their order."""
    return marker_indices[np.argsort(-np.round(np.log(np.abs(t_statistics)), 4), kind="stable")]


def clump_markers(
    genotypes: Genotypes, line_indices: IntArray, ranked_indices: IntArray, n_forced: int = 0
) -> IntArray:
    """Keep each of `ranked_indices` whose r² with every kept marker of its chromosome is under `CLUMP_R2_THRESHOLD`.

    The first `n_forced` markers are always kept.
    """
    chromosome_codes = genotypes.markers["chromosome"].array.codes[ranked_indices]
    is_kept = np.zeros(len(ranked_indices), dtype=bool)
    for code in np.unique(chromosome_codes):
        kept_columns = np.empty((len(line_indices), 0), dtype=np.float32)
        for ranks in genotypes.iter_index_chunks(np.flatnonzero(chromosome_codes == code)):
            block = take_rows(genotypes.block(ranked_indices[ranks], dtype=np.float32), line_indices)
            block -= block.mean(axis=0)
            block /= np.maximum(np.linalg.norm(block, axis=0), 1e-3)
            is_independent = ((kept_columns.T @ block) ** 2).max(axis=0, initial=0) < CLUMP_R2_THRESHOLD
            while (is_eligible := (is_independent | (ranks < n_forced)) & ~is_kept[ranks]).any():
                check_cancelled()
                column_index = is_eligible.argmax()
                is_kept[ranks[column_index]] = True
                kept_columns = np.column_stack([kept_columns, block[:, column_index]])
                is_independent &= (block[:, column_index] @ block) ** 2 < CLUMP_R2_THRESHOLD
    return ranked_indices[is_kept]

"""LD weights: for each chromosome, the w >= 0 that brings every marker's weighted tagging closest to 1."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.errors import Unavailable
from gpviz.linkage.gram import MAX_SCAFFOLD_MARKERS, compute_marker_gram, compute_r2_sums, iter_scaffold_r2
from gpviz.messages import format_count
from gpviz.runtime.cache import cached
from gpviz.runtime.executors import get_worker_count, run_tasks, single_threaded_blas, workers
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_stage
from gpviz.transforms.least_absolute import WeightSolution, solve_least_absolute_weights
lazy from gpviz.transforms.simplex import solve_by_simplex

MAX_UNSECTIONED_MARKERS = 8000
"""A chromosome with more markers than this is solved in overlapping sections."""

_SECTION_MARKERS = 3000
_OVERLAP_MARKERS = 500
_BYTES_PER_PAIR = 12  # r², the working columns and their Cholesky factor, in float32
_SOLVER_MEMORY_BYTES = 1e9  # the budget for all concurrent solvers


@dataclass(frozen=True, eq=False)
class LdWeights:
    """The LD weight of each marker, and the fit on each chromosome."""

    weights: FloatArray
    chromosomes: pd.DataFrame  # chromosome, markers, kept, error, lower_bound (NaN if solved in sections)


def compute_ld_weights(genotypes: Genotypes) -> LdWeights:
    """Compute the weights of the LD transform, and their fit on each chromosome.

    Constant markers get weight 0. Unplaced markers get a common weight that preserves their share of the variance.
    """
    genotypes.require_map("The LD transform")
    if not (polymorphic := genotypes.select_polymorphic()).chromosomes:
        raise Unavailable(
            "no_polymorphic_placed_markers",
            t"LD weights need a polymorphic marker with a map position, and these lines have none. "
            t"Add lines or markers.",
        )
    solution = _solve_genome(polymorphic, MAX_UNSECTIONED_MARKERS)
    weights = np.zeros(genotypes.n_markers)
    weights[genotypes.stats.sum_squares > 0] = solution.weights
    return LdWeights(weights, solution.chromosomes)


def describe_ld_fit(chromosomes: pd.DataFrame) -> str:
    """Summarize `LdWeights.chromosomes` in one sentence."""
    n_placed, n_sectioned = chromosomes["markers"].sum(), chromosomes["lower_bound"].isna().sum()
    text = (
        f"LD weights keep {chromosomes['kept'].sum():,} of {n_placed:,} placed markers. The weighted tagging differs "
        f"from 1 by {chromosomes['error'].sum() / n_placed:.3f} on average"
    )
    if n_sectioned:
        return f"{text}; {format_count(n_sectioned, 'chromosome')} had to be solved in sections, which fits less well."
    return f"{text} (the lower bound is {chromosomes['lower_bound'].sum() / n_placed:.3f})."


@cached
def _solve_genome(genotypes: Genotypes, max_markers: int) -> LdWeights:
    """Solve all chromosomes in parallel, in sections if they have more than `max_markers` markers."""
    names, index_arrays = list(genotypes.chromosomes), list(genotypes.chromosomes.values())
    problem_size = min(max(map(len, index_arrays)), max_markers)
    required_bytes = _BYTES_PER_PAIR * problem_size**2 + 4 * problem_size * genotypes.n_lines
    require_memory(required_bytes, "Computing the LD weights")
    weights, rows = np.zeros(genotypes.n_markers), {}
    n_workers = int(np.clip(_SOLVER_MEMORY_BYTES // required_bytes, 1, get_worker_count()))
    n_placed = genotypes.n_markers - len(genotypes.unplaced_indices)
    # The optimum need not be unique, so with threaded BLAS the result would depend on the order of rounding.
    with track_stage("LD weights", n_placed) as stage, workers(n_workers), single_threaded_blas:
        for index, solution in _iter_solutions(genotypes, index_arrays, max_markers):
            weights[index_arrays[index]] = solution.weights
            n_markers, n_nonzero = len(solution.weights), np.count_nonzero(solution.weights)
            rows[index] = names[index], n_markers, n_nonzero, solution.error, solution.lower_bound
            stage.advance(n_markers)
    weights[n_placed:] = np.average(weights[:n_placed], weights=genotypes.stats.sum_squares[:n_placed])
    columns = ["chromosome", "markers", "kept", "error", "lower_bound"]
    return LdWeights(weights, pd.DataFrame([rows[index] for index in sorted(rows)], columns=columns))


def _iter_solutions(
    genotypes: Genotypes, index_arrays: list[IntArray], max_markers: int
) -> Iterator[tuple[int, WeightSolution]]:
    """Yield the position in `index_arrays` and the solution of each chromosome, in any order."""
    is_scaffold = np.array([len(indices) <= min(MAX_SCAFFOLD_MARKERS, max_markers) for indices in index_arrays])
    scaffold_positions, other_positions = np.flatnonzero(is_scaffold).tolist(), np.flatnonzero(~is_scaffold).tolist()
    scaffolds = [index_arrays[position] for position in scaffold_positions]
    for position, r2 in zip(scaffold_positions, iter_scaffold_r2(genotypes, scaffolds), strict=True):
        weights, is_optimal = solve_by_simplex(r2)
        error = float(np.abs(r2 @ weights - 1).sum())
        if is_optimal:
            yield position, WeightSolution(weights, error, error)
        else:
            other_positions.append(position)
    chromosomes = [index_arrays[position] for position in other_positions]
    for index, solution in run_tasks(_solve_chromosome, (genotypes, max_markers), chromosomes):
        yield other_positions[index], solution


def _solve_chromosome(shared_arguments: tuple[Genotypes, int], marker_indices: IntArray) -> WeightSolution:
    """Solve one chromosome. `shared_arguments` holds the arguments of `_solve_genome`."""
    genotypes, max_markers = shared_arguments
    n_markers = len(marker_indices)
    if n_markers <= max_markers:
        return _solve_section(genotypes, marker_indices)
    weights = np.zeros(n_markers)
    for section in np.array_split(np.arange(n_markers), -(-n_markers // min(_SECTION_MARKERS, max_markers))):
        start, stop = max(section[0] - _OVERLAP_MARKERS, 0), section[-1] + 1 + _OVERLAP_MARKERS
        weights[section] = _solve_section(genotypes, marker_indices[start:stop]).weights[section - start]
    # Each section ignores LD with the others, so the weighted tagging exceeds 1. Divide by it, then fit one scale.
    weights /= compute_r2_sums(genotypes, marker_indices, weights)
    weighted_tagging = compute_r2_sums(genotypes, marker_indices, weights)
    scale = np.quantile(1 / weighted_tagging, 0.5, weights=weighted_tagging, method="inverted_cdf")
    return WeightSolution(weights * scale, np.abs(weighted_tagging * scale - 1).sum(), np.nan)


@cached  # so that a cancelled run resumes from its finished sections
def _solve_section(genotypes: Genotypes, marker_indices: IntArray) -> WeightSolution:
    correlations = compute_marker_gram(genotypes, marker_indices, np.float32)
    return solve_least_absolute_weights(np.square(correlations, out=correlations))

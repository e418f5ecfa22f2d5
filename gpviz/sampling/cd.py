"""The CDmean method (Rincent et al. 2012): random swaps that raise the mean coefficient of determination."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.kernels.additive import (
    compute_compact_kinship,
    compute_cross_product,
    compute_kinship_matrix,
    compute_marker_weights,
    round_marker_weights,
    select_product_dtype,
)
from gpviz.kernels.storage import LowRankKernel, should_use_low_rank
from gpviz.runtime.cache import cached
from gpviz.runtime.memory import require_memory
from gpviz.sampling.base import Sampler
from gpviz.sampling.pool import Pool
from gpviz.sampling.posterior import compute_variance_ratio, invert_variances
from gpviz.sampling.tiled import add_product, fill_lower_tiles
lazy from gpviz.sampling.cd_panel_space import swap_in_panel_space
lazy from gpviz.sampling.cd_set_space import swap_in_set_space

_MIN_SWAPS = 1600  # twice as many as Bustos-Korts et al. (2016)
_SWAPS_PER_LINE = 4
_WEIGHT_BITS = 7
# The set-space algorithm is faster only if the panel exceeds both this size and this multiple of the set size.
_SET_SPACE_MIN_LINES = 1000
_SET_SPACE_MIN_SIZE_RATIO = 3


@dataclass(frozen=True)
class CD(Sampler):
    """CDmean (CD): local search from a random set, which accepts each random swap that raises the criterion.

    The criterion is the mean, over the unselected targets, of the reliability of their difference from the panel
    mean. A swap is evaluated in O(n) from the panel's posterior covariance, or in O(`size`²) if the panel is many
    times larger than the set.
    """

    h2: float = 0.85
    kinship: str = "astle-balding"
    swaps: int | None = None  # the default is four for each line of the panel, and at least 1,600
    is_single_draw: bool = False  # whether only one set is drawn, so that precomputation is not amortised

    uses_targets = True

    def precompute_matrices(self, pool: Pool) -> tuple[FloatArray, FloatArray | None]:
        """Return the kinship K, and K diag(weights) K if the set-space algorithm applies or otherwise None."""
        kernel = _compute_search_kinship(pool.genotypes, self.kinship)
        if not should_swap_in_set_space(pool.genotypes, self.size, is_single_draw=self.is_single_draw):
            return kernel, None
        return kernel, _compute_target_gram(pool.genotypes, self.kinship, _compute_target_weights(kernel, pool))

    def _pick(self, pool: Pool, rng: np.random.Generator) -> IntArray:
        variance_ratio = compute_variance_ratio(self.h2)
        (kernel, target_gram), order = self.precompute_matrices(pool), pool.shuffled(rng)
        n_swaps = max(_MIN_SWAPS, _SWAPS_PER_LINE * pool.genotypes.n_lines) if self.swaps is None else self.swaps
        swaps = rng.integers([len(pool.forced_indices), self.size], [self.size, len(order)], (n_swaps, 2))
        weights = _compute_target_weights(kernel, pool)
        if target_gram is None:
            swap_in_panel_space(kernel, variance_ratio, weights, order, self.size, swaps)
        else:
            swap_in_set_space(kernel, target_gram, variance_ratio, weights, order, self.size, swaps)
        return order[: self.size]


def should_swap_in_set_space(genotypes: Genotypes, size: int, *, is_single_draw: bool) -> bool:
    """Return True if the set-space algorithm is the faster one for a set of `size` lines.

    If `is_single_draw`, its precomputation is worthwhile only with a low-rank kinship.
    """
    if is_single_draw and not should_use_low_rank(genotypes.n_lines, genotypes.n_markers):
        return False
    return genotypes.n_lines > max(_SET_SPACE_MIN_LINES, _SET_SPACE_MIN_SIZE_RATIO * size)


def _compute_target_weights(kernel: FloatArray, pool: Pool) -> FloatArray:
    """Return the inverse prior variance of each target of `pool`, and 0 for the other lines."""
    return invert_variances(kernel.diagonal(), kernel) * pool.target_mask


@cached
def _compute_search_kinship(genotypes: Genotypes, kinship: str) -> FloatArray:
    """Compute the kinship for the search. Unequal marker weights are rounded where that makes the product faster."""
    weights = compute_marker_weights(genotypes, kinship)
    has_equal_weights = np.ptp(weights[weights > 0]) == 0
    if has_equal_weights or should_use_low_rank(genotypes.n_lines, genotypes.n_markers):
        return compute_kinship_matrix(genotypes, kinship)
    return compute_cross_product(genotypes, round_marker_weights(genotypes, weights, _WEIGHT_BITS))


@cached
def _compute_target_gram(genotypes: Genotypes, kinship: str, weights: FloatArray) -> FloatArray:
    """Compute K diag(`weights`) K, which does not depend on the set size or the seed."""
    n = genotypes.n_lines
    require_memory(8 * n * n, f"CDmean on {n:,} lines")
    target_gram = np.zeros((n, n))
    if should_use_low_rank(n, genotypes.n_markers):
        low_rank = cast(LowRankKernel, compute_compact_kinship(genotypes, kinship))
        factors: Iterable[FloatArray] = [low_rank.factorize_product((low_rank.factor.T * weights) @ low_rank.factor)]
    else:
        kernel = _compute_search_kinship(genotypes, kinship)
        dtype = select_product_dtype(n * n * int(np.count_nonzero(weights)))
        row_chunks = genotypes.iter_index_chunks(np.flatnonzero(weights), 1024)
        factors = ((kernel[rows] * np.sqrt(weights[rows, None])).astype(dtype) for rows in row_chunks)
    for factor in factors:
        add_product(target_gram, factor, factor, upper_only=True)
    fill_lower_tiles(target_gram)
    return target_gram

"""Random sampling of pairs of lines."""

import numpy as np

from gpviz.core.arrays import IntArray


def sample_line_pairs(n_lines: int, max_pairs: int, seed: int) -> tuple[IntArray, IntArray]:
    """Sample up to `max_pairs` distinct pairs of `n_lines` lines. Return their indices (i, j), with i < j."""
    n_pairs = n_lines * (n_lines - 1) // 2
    rng = np.random.default_rng(seed)
    # A pair's index is its position in the strict lower triangle, in row-major order.
    pair_indices = np.sort(rng.choice(n_pairs, min(n_pairs, max_pairs), replace=False, shuffle=False))
    j = ((1 + np.sqrt(1 + 8 * pair_indices)) // 2).astype(np.int64)
    return pair_indices - j * (j - 1) // 2, j

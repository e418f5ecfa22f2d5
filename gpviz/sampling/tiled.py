"""In-place updates of large symmetric matrices, optionally stored only in their upper triangle of square tiles."""

from functools import partial

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.runtime.executors import call_in_parallel

TILE_SIZE = 512
"""The number of rows in one product. It bounds temporary memory, and the time between cancellation checks."""


def add_product(matrix: FloatArray, left: FloatArray, right: FloatArray, *, upper_only: bool = False) -> None:
    """Add `left.T @ right` to `matrix` in place. `upper_only` skips the tiles below the diagonal, halving the work."""
    # A low-rank product is memory-bound unless its temporary array fits in the CPU cache.
    row_step = TILE_SIZE // 8 if len(left) < TILE_SIZE // 2 < len(matrix) // 8 else TILE_SIZE

    def add_rows(start: int) -> None:
        rows, columns = slice(start, start + row_step), slice(start - start % TILE_SIZE if upper_only else 0, None)
        matrix[rows, columns] += left[:, rows].T @ right[:, columns]

    call_in_parallel([partial(add_rows, start) for start in range(0, len(matrix), row_step)])


def get_symmetric_rows(matrix: FloatArray, start: int, stop: int) -> FloatArray:
    """Return rows `start` to `stop` of a `matrix` stored with `upper_only`. They must be in the same row of tiles."""
    if not (tile_start := start - start % TILE_SIZE):
        return matrix[start:stop]
    return np.hstack([matrix[:tile_start, start:stop].T, matrix[start:stop, tile_start:]])


def fill_lower_tiles(matrix: FloatArray) -> None:
    """Copy the tiles above the diagonal of `matrix` to their transposed positions, in place."""
    for start in range(TILE_SIZE, len(matrix), TILE_SIZE):
        matrix[start : start + TILE_SIZE, :start] = matrix[:start, start : start + TILE_SIZE].T

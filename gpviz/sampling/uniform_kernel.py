"""Numba kernels for uniform-coverage sampling."""

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.runtime.jit import compile_kernel

_BISECTION_STEPS = 30


@compile_kernel()
def _select_at_radius(
    distances: FloatArray, group_codes: IntArray, order: IntArray, n_forced: int, radius: float, selection: IntArray
) -> int:
    """Fill `selection` from `order`, skipping lines within `radius` of a selected line of the same group.

    The first `n_forced` lines are never skipped. Return the number of lines selected.
    """
    is_covered = np.zeros(len(group_codes), dtype=np.bool_)
    n_selected = 0
    for position in range(len(order)):
        line = order[position]
        if position < n_forced or not is_covered[line]:
            selection[n_selected] = line
            n_selected += 1
            if n_selected == len(selection):
                break
            row, group_code = distances[line], group_codes[line]
            for j in range(len(group_codes)):
                is_covered[j] |= (row[j] < radius) & (group_codes[j] == group_code)
    return n_selected


@compile_kernel()
def select_covering_set(
    distances: FloatArray, group_codes: IntArray, order: IntArray, n_forced: int, size: int
) -> IntArray:
    """Bisect for the largest radius that yields at least `size` lines from `order`, and return the first `size`."""
    selection = np.empty(size, dtype=np.int64)
    lower_bound, upper_bound = 0.0, 1.0
    for _ in range(_BISECTION_STEPS):
        radius = (lower_bound + upper_bound) / 2
        if _select_at_radius(distances, group_codes, order, n_forced, radius, selection) == size:
            lower_bound = radius
        else:
            upper_bound = radius
    radius = lower_bound if lower_bound > 0 else upper_bound
    n_selected = _select_at_radius(distances, group_codes, order, n_forced, radius, selection)
    # If there are fewer than `size` distinct lines, all of them are selected before any duplicate.
    is_selected = np.zeros(len(group_codes), dtype=np.bool_)
    for position in range(n_selected):
        is_selected[selection[position]] = True
    for line in order:
        if n_selected < size and not is_selected[line]:
            selection[n_selected] = line
            n_selected += 1
    return selection

"""CDmean swaps evaluated from matrices of the training set only, in O(size²) time for each swap.

B is the inverse of the set's K + λI, bordered for the intercept, and M is the set's submatrix of K diag(weights) K.
The set's records explain tr(BM) of the weighted variance of all lines. Adding or removing a line is a rank-one update
of B. Both matrices have two extra rows and columns: one for the line being tried, and the last for the intercept.

A swap needs the products of B and M with two probe vectors: the entering line's covariances with the set, and the
leaving line's unit vector. They are computed for a block of swaps by matrix products, and updated in O(size) time
each when an earlier swap of the block is accepted.
"""

import numpy as np
from numba import njit

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.runtime.interruptible import run_interruptibly
from gpviz.runtime.jit import compile_kernel
from gpviz.runtime.progress import track_progress

_BLOCK_SWAPS = 24
_OPERATIONS_PER_BATCH = 2**29  # swaps x size² between two progress reports


def swap_in_set_space(
    kernel: FloatArray,
    target_gram: FloatArray,
    variance_ratio: float,
    weights: FloatArray,
    order: IntArray,
    size: int,
    swaps: IntArray,
) -> None:
    """Apply `swaps` to `order` with the same result as `swap_in_panel_space`. `target_gram` is K diag(`weights`) K."""
    set_indices = np.ix_(order[:size], order[:size])
    bordered = np.pad(kernel[set_indices] + variance_ratio * np.eye(size), (0, 2))
    bordered[-1, :size] = bordered[:size, -1] = bordered[size, size] = 1
    B, M = np.linalg.inv(bordered), np.pad(target_gram[set_indices], (0, 2))
    B[size, size] = 0
    batches = np.array_split(swaps, 1 + len(swaps) * size**2 // _OPERATIONS_PER_BATCH)
    for batch in track_progress(batches, "CDmean swaps"):
        total_error = weights @ kernel.diagonal() - np.vdot(B, M)
        n_scored = np.count_nonzero(weights) - np.count_nonzero(weights[order[:size]])
        run_interruptibly(
            _try_swaps, kernel, target_gram, variance_ratio, weights, order, batch, B, M, total_error, n_scored
        )


@compile_kernel(fastmath=True)
def _try_swaps(
    kernel: FloatArray,
    target_gram: FloatArray,
    variance_ratio: float,
    weights: FloatArray,
    order: IntArray,
    swaps: IntArray,
    B: FloatArray,
    M: FloatArray,
    total_error: float,
    n_scored: int,
) -> None:
    """Try each of `swaps`, updating `order`, `B` and `M` in place.

    `total_error` is the weighted error variance of all lines, and `n_scored` is the number of unselected lines with a
    positive weight. A swap changes `B` by `u_scale` uu' for the entering line and -`v_scale` vv' for the leaving line.
    """
    n_slots = len(B)
    trial_slot = n_slots - 2
    vectors = np.zeros((6, n_slots))
    set_weights, entering_gram, u, v, Mu, Mv = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4], vectors[5]
    for i in range(trial_slot):
        set_weights[i] = weights[order[i]]
    set_error = _sum_set_errors(B, set_weights, variance_ratio, 0.0, u, 0.0, v)
    current_loss = (total_error - set_error) / n_scored if n_scored else 1.0
    # Row k is for the entering line of swap k of the block, and row `_BLOCK_SWAPS` + k for its leaving line.
    block_arrays = np.zeros((3, 2 * _BLOCK_SWAPS, n_slots))
    probes, solved, weighted = block_arrays[0], block_arrays[1], block_arrays[2]
    entering_lines = np.zeros(_BLOCK_SWAPS, dtype=np.int64)
    k = _BLOCK_SWAPS
    for swap_index in range(len(swaps)):
        slot, outside_position = swaps[swap_index]
        leaving, entering = order[slot], order[outside_position]
        k += 1
        if k >= _BLOCK_SWAPS or entering_lines[k] != entering:
            block = swaps[swap_index : swap_index + _BLOCK_SWAPS]
            _start_block(kernel, order, block, B, M, entering_lines, probes, solved, weighted)
            k = 0
        entering_row, leaving_row, gram_row = k, _BLOCK_SWAPS + k, target_gram[entering]
        for i in range(trial_slot):
            entering_gram[i] = gram_row[order[i]]
        u_scale = 1 / (
            kernel[entering, entering] + variance_ratio - _sum_products(probes[entering_row], solved[entering_row])
        )
        slope = u_scale * solved[entering_row, slot]
        for i in range(n_slots):
            u[i], Mu[i] = solved[entering_row, i], weighted[entering_row, i] - entering_gram[i]
            v[i], Mv[i] = solved[leaving_row, i] + slope * u[i], weighted[leaving_row, i] + slope * Mu[i]
        Mu[trial_slot] = _sum_products(entering_gram, u) - gram_row[entering]
        Mv[trial_slot] = _sum_products(entering_gram, v) - slope * gram_row[entering]
        u[trial_slot], v[trial_slot] = -1, -slope
        v_scale = 1 / v[slot]
        trial_error = total_error + v_scale * _sum_products(v, Mv) - u_scale * _sum_products(u, Mu)
        set_weights[slot], set_weights[trial_slot] = 0.0, weights[entering]
        scored_error = trial_error - _sum_set_errors(B, set_weights, variance_ratio, u_scale, u, v_scale, v)
        trial_n_scored = n_scored + int(weights[leaving] > 0) - int(weights[entering] > 0)
        if trial_n_scored and scored_error / trial_n_scored < current_loss - 1e-12:
            for i in range(n_slots):
                u_factor, v_factor = u_scale * u[i], v_scale * v[i]
                for j in range(n_slots):
                    B[i, j] += u_factor * u[j] - v_factor * v[j]
            _move_row_and_column(B, trial_slot, slot)
            for i in range(trial_slot):
                M[slot, i] = M[i, slot] = gram_row[entering] if i == slot else entering_gram[i]
            for later in range(k + 1, _BLOCK_SWAPS):
                probes[later, trial_slot] = kernel[entering, entering_lines[later]]
                probes[_BLOCK_SWAPS + later, trial_slot] = probes[_BLOCK_SWAPS + later, slot]
                for row in (later, _BLOCK_SWAPS + later):
                    weighted[row, trial_slot] = _sum_products(entering_gram, solved[row])
                    u_factor, v_factor = (
                        u_scale * _sum_products(u, probes[row]),
                        v_scale * _sum_products(v, probes[row]),
                    )
                    for i in range(n_slots):
                        solved[row, i] += u_factor * u[i] - v_factor * v[i]
                    for i in range(n_slots):
                        weighted[row, i] += u_factor * Mu[i] - v_factor * Mv[i]
                    for index in range(3):
                        block_arrays[index, row, slot] = block_arrays[index, row, trial_slot]
                        block_arrays[index, row, trial_slot] = 0.0
            total_error, current_loss, n_scored = trial_error, scored_error / trial_n_scored, trial_n_scored
            order[slot], order[outside_position] = entering, leaving
        set_weights[slot] = weights[order[slot]]


@njit
def _start_block(
    kernel: FloatArray,
    order: IntArray,
    swaps: IntArray,
    B: FloatArray,
    M: FloatArray,
    entering_lines: IntArray,
    probes: FloatArray,
    solved: FloatArray,
    weighted: FloatArray,
) -> None:
    """Fill `entering_lines` and `probes` for `swaps`, `solved` with `probes` B, and `weighted` with `solved` M."""
    probes[:] = 0
    for k in range(len(swaps)):
        slot, entering_lines[k] = swaps[k, 0], order[swaps[k, 1]]
        kernel_row = kernel[entering_lines[k]]
        for i in range(len(B) - 2):
            probes[k, i] = kernel_row[order[i]]
        probes[k, -1] = probes[_BLOCK_SWAPS + k, slot] = 1
        for i in range(len(B)):
            solved[_BLOCK_SWAPS + k, i] = B[slot, i]
    np.dot(probes[:_BLOCK_SWAPS], B, solved[:_BLOCK_SWAPS])
    np.dot(solved, M, weighted)


@njit(fastmath=True, inline="always")
def _sum_products(first: FloatArray, second: FloatArray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@njit(fastmath=True)
def _sum_set_errors(
    B: FloatArray,
    set_weights: FloatArray,
    variance_ratio: float,
    u_scale: float,
    u: FloatArray,
    v_scale: float,
    v: FloatArray,
) -> float:
    """Return the weighted error variance of the lines in the set, under `B` + `u_scale` uu' - `v_scale` vv'."""
    intercept_term, weighted_sum = B[-1, -1] + u_scale * u[-1] ** 2 - v_scale * v[-1] ** 2, 0.0
    for i in range(len(set_weights)):
        diagonal_term = B[i, i] + u_scale * u[i] ** 2 - v_scale * v[i] ** 2
        border_term = B[-1, i] + u_scale * u[i] * u[-1] - v_scale * v[i] * v[-1]
        weighted_sum += set_weights[i] * (
            variance_ratio - intercept_term - 2 * variance_ratio * border_term - variance_ratio**2 * diagonal_term
        )
    return weighted_sum


@njit
def _move_row_and_column(matrix: FloatArray, source: int, destination: int) -> None:
    """Move row and column `source` of `matrix` to `destination`, and set them to zero at `source`."""
    for i in range(len(matrix)):
        matrix[destination, i], matrix[source, i] = matrix[source, i], 0.0
    for i in range(len(matrix)):
        matrix[i, destination], matrix[i, source] = matrix[i, source], 0.0

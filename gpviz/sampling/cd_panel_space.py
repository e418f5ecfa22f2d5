"""CDmean swaps evaluated from the posterior covariance of all n lines, in O(n) time for each swap."""

import numpy as np

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.runtime.jit import compile_kernel
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_stage
from gpviz.sampling.posterior import compute_posterior_covariance
from gpviz.sampling.tiled import add_product

_UPDATE_BATCH_SIZE = 32  # rank-one updates that are applied in one matrix product


def swap_in_panel_space(
    kernel: FloatArray, variance_ratio: float, weights: FloatArray, order: IntArray, size: int, swaps: IntArray
) -> None:
    """Apply to `order`, in place, each of `swaps` that lowers the CDmean loss of the training set `order[:size]`.

    Each row of `swaps` holds two positions in `order`, inside and outside the set. The loss is the mean of `weights`
    times prediction error variance, over the unselected lines with a positive weight.
    """
    n = len(kernel)
    require_memory(8 * n * (n + 3 * size), f"CDmean on {n:,} lines")
    covariance = compute_posterior_covariance(kernel, order[:size], variance_ratio)
    is_scored = weights > 0
    is_scored[order[:size]] = False
    column_means = covariance.mean(axis=0)
    error_variances = covariance.diagonal() - 2 * column_means + column_means.mean()
    left_updates, right_updates = np.empty((2, _UPDATE_BATCH_SIZE, n))
    with track_stage("CDmean swaps", len(swaps)) as progress:
        while len(swaps):
            n_tried, n_updates = _try_swaps(
                covariance,
                error_variances,
                left_updates,
                right_updates,
                variance_ratio,
                weights,
                is_scored,
                order,
                swaps,
            )
            if len(swaps := swaps[n_tried:]):
                add_product(covariance, left_updates[:n_updates], right_updates[:n_updates])
            progress.advance(n_tried)


@compile_kernel(fastmath=True)
def _try_swaps(
    covariance: FloatArray,
    error_variances: FloatArray,
    left_updates: FloatArray,
    right_updates: FloatArray,
    variance_ratio: float,
    weights: FloatArray,
    is_scored: BoolArray,
    order: IntArray,
    swaps: IntArray,
) -> tuple[int, int]:
    """Try `swaps` until the update buffers are full. Return the number of swaps tried and of buffer rows filled.

    The posterior covariance is `covariance` + `left_updates`' `right_updates`, over the filled rows.
    `error_variances` holds the error variance of each line's difference from the panel mean. It, `is_scored` and
    `order` are updated in place.
    """
    n = len(weights)
    entering_row, leaving_row, active_weights = np.empty(n), np.empty(n), np.zeros(n)
    weighted_sum, n_scored = 0.0, 0
    for i in range(n):
        if is_scored[i]:
            active_weights[i] = weights[i]
            weighted_sum += weights[i] * error_variances[i]
            n_scored += 1
    current_loss = weighted_sum / n_scored if n_scored else 1.0
    n_updates = 0
    for swap_index in range(len(swaps)):
        if n_updates == len(left_updates):
            return swap_index, n_updates
        leaving, entering = order[swaps[swap_index, 0]], order[swaps[swap_index, 1]]
        for i in range(n):
            entering_row[i], leaving_row[i] = covariance[entering, i], covariance[leaving, i]
        for row in range(n_updates):
            entering_factor, leaving_factor = left_updates[row, entering], left_updates[row, leaving]
            for i in range(n):
                entering_row[i] += entering_factor * right_updates[row, i]
                leaving_row[i] += leaving_factor * right_updates[row, i]
        entering_scale = 1 / (entering_row[entering] + variance_ratio)
        regression_slope = entering_row[leaving] * entering_scale
        entering_mean, leaving_mean = 0.0, 0.0
        for i in range(n):
            leaving_row[i] -= regression_slope * entering_row[i]
            entering_mean += entering_row[i] / n
            leaving_mean += leaving_row[i] / n
        leaving_scale = 1 / (variance_ratio - leaving_row[leaving])
        active_weights[leaving], active_weights[entering] = weights[leaving], 0.0
        weighted_sum = 0.0
        for i in range(n):
            change = (
                leaving_scale * (leaving_row[i] - leaving_mean) ** 2
                - entering_scale * (entering_row[i] - entering_mean) ** 2
            )
            weighted_sum += active_weights[i] * (error_variances[i] + change)
        trial_n_scored = n_scored + int(weights[leaving] > 0) - int(weights[entering] > 0)
        if trial_n_scored == 0 or weighted_sum / trial_n_scored >= current_loss - 1e-12:
            active_weights[leaving], active_weights[entering] = 0.0, weights[entering]
            continue
        for i in range(n):
            error_variances[i] += (
                leaving_scale * (leaving_row[i] - leaving_mean) ** 2
                - entering_scale * (entering_row[i] - entering_mean) ** 2
            )
            left_updates[n_updates, i] = -entering_scale * entering_row[i]
            right_updates[n_updates, i] = entering_row[i]
            left_updates[n_updates + 1, i] = leaving_scale * leaving_row[i]
            right_updates[n_updates + 1, i] = leaving_row[i]
        current_loss, n_scored, n_updates = weighted_sum / trial_n_scored, trial_n_scored, n_updates + 2
        is_scored[leaving], is_scored[entering] = weights[leaving] > 0, False
        order[swaps[swap_index, 0]], order[swaps[swap_index, 1]] = entering, leaving
    return len(swaps), n_updates

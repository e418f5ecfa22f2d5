"""Compiled forward and backward passes of the haplotype-copying model (Li and Stephens 2003).

`states` is a markers x haplotypes uint8 array of allele probabilities times 255. Observed alleles are 0 or 255, and
imputed ones lie between. `alleles` is the copying haplotype, negative where it is missing. Between markers j - 1 and j,
it draws a new state from `prior` with probability `switches[j]`. It differs from its state with probability `error`.
"""

import numpy as np
from numba import njit

from gpviz.runtime.jit import compile_kernel

_ONE, _ZERO, _ALLELE_SCALE = np.float32(1), np.float32(0), np.float32(1 / 255)
_MAX_BACKWARD = np.float32(1e6)  # Only a state with a prior of 0, which would otherwise overflow, reaches it.


@njit(inline="always")
def _compute_emission(allele: float, error: float) -> tuple[np.float32, np.float32]:
    """Return the intercept and the slope of the probability of `allele` as a function of a value of `states`."""
    if allele < 0:
        return _ONE, _ZERO
    return np.float32(error + (1 - 2 * error) * (1 - allele)), np.float32((1 - 2 * error) * (2 * allele - 1) / 255)


@compile_kernel(fastmath=True, error_model="numpy")
def run_forward(
    states: np.ndarray, prior: np.ndarray, alleles: np.ndarray, switches: np.ndarray, error: float, stored: np.ndarray
) -> float:
    """Return the log-likelihood of `alleles`. The rows of `stored`, if any, get the missing markers' vectors."""
    forward, total, row, likelihood, log_likelihood = prior.copy(), _ONE, 0, 1.0, 0.0
    for j in range(len(alleles)):
        intercept, slope = _compute_emission(alleles[j], error)
        switch, stay = switches[j], (_ONE - switches[j]) / total
        total = _ZERO
        for k in range(len(prior)):
            value = (stay * forward[k] + switch * prior[k]) * (intercept + slope * np.float32(states[j, k]))
            forward[k] = value
            total += value
        if alleles[j] < 0 and row < len(stored):
            for k in range(len(prior)):
                stored[row, k] = forward[k]
            row += 1
        likelihood *= total  # type: ignore[assignment]
        if likelihood < 1e-200:
            likelihood, log_likelihood = 1.0, log_likelihood + np.log(likelihood)
    return log_likelihood + np.log(likelihood)


@compile_kernel(fastmath=True, error_model="numpy")
def run_backward(
    states: np.ndarray,
    prior: np.ndarray,
    alleles: np.ndarray,
    switches: np.ndarray,
    error: float,
    is_stored: np.ndarray,
    stored: np.ndarray,
) -> None:
    """Write the backward vector of each marker in the mask `is_stored` to successive rows of `stored`."""
    backward, row = np.ones_like(prior), 0
    for j in range(len(alleles)):
        row += is_stored[j]
    switch, stay = _ONE, _ZERO
    for j in np.arange(len(alleles) - 1, -1, -1):  # type: ignore[assignment]  # A descending `range` is not vectorized.
        if is_stored[j]:
            row -= 1
            for k in range(len(prior)):
                stored[row, k] = stay * backward[k] + switch
        intercept, slope = _compute_emission(alleles[j], error)
        total = _ZERO
        for k in range(len(prior)):
            value = (stay * backward[k] + switch) * (intercept + slope * np.float32(states[j, k]))
            backward[k] = min(value, _MAX_BACKWARD)
            total += value * prior[k]
        switch, stay = switches[j], (_ONE - switches[j]) / total


@compile_kernel(fastmath=True, error_model="numpy")
def fill_alleles(
    states: np.ndarray, forward: np.ndarray, backward: np.ndarray, imputed_weight: float, alleles: np.ndarray
) -> None:
    """Replace each missing element of `alleles` with the posterior mean of the allele that it copies.

    A state whose own allele is imputed has `imputed_weight` times the weight of one whose allele is observed.
    """
    row, reduced_weight = 0, np.float32(imputed_weight)
    for j in range(len(alleles)):
        if alleles[j] < 0:
            total, allele_total = _ZERO, _ZERO
            for k in range(states.shape[1]):
                allele = np.float32(states[j, k])
                weight = reduced_weight if allele * (np.float32(255) - allele) > _ZERO else _ONE
                weight *= forward[row, k] * backward[row, k]
                total += weight
                allele_total += weight * allele
            alleles[j] = min(allele_total / total * _ALLELE_SCALE, _ONE)
            row += 1


@compile_kernel(fastmath=True, error_model="numpy")
def sample_phase(
    states: np.ndarray,
    prior: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    switches: np.ndarray,
    error: float,
    is_unphased: np.ndarray,
    first_backward: np.ndarray,
    second_backward: np.ndarray,
    log_thresholds: np.ndarray,
    swap_weight: float,
) -> None:
    """Set the alleles of the haplotypes `first` and `second` at each heterozygous marker in `is_unphased`, in order.

    Each choice is conditional on the earlier ones. The backward vectors of the later markers belong to either
    haplotype, with `swap_weight` for the exchanged assignment. `first` gets allele 1 if its log odds exceed that
    marker's element of `log_thresholds`.
    """
    first_forward, second_forward = prior.copy(), prior.copy()
    first_total, second_total, row = _ONE, _ONE, 0
    for j in range(len(first)):
        switch = switches[j]
        first_stay, second_stay = (_ONE - switch) / first_total, (_ONE - switch) / second_total
        if is_unphased[j]:
            # The digits are those of the forward and the backward vector.
            sum11 = sum12 = sum21 = sum22 = alt11 = alt12 = alt21 = alt22 = _ZERO
            intercept, slope = _compute_emission(1.0, error)
            for k in range(len(prior)):
                forward1 = first_stay * first_forward[k] + switch * prior[k]
                forward2 = second_stay * second_forward[k] + switch * prior[k]
                backward1, backward2 = first_backward[row, k], second_backward[row, k]
                emission = intercept + slope * np.float32(states[j, k])
                sum11 += forward1 * backward1
                sum12 += forward1 * backward2
                sum21 += forward2 * backward1
                sum22 += forward2 * backward2
                alt11 += forward1 * emission * backward1
                alt12 += forward1 * emission * backward2
                alt21 += forward2 * emission * backward1
                alt22 += forward2 * emission * backward2
            first_alt = alt11 * (sum22 - alt22) + swap_weight * alt12 * (sum21 - alt21)
            second_alt = alt22 * (sum11 - alt11) + swap_weight * alt21 * (sum12 - alt12)
            first[j] = np.log(first_alt / second_alt) > log_thresholds[row]
            second[j] = 1 - first[j]
            row += 1
        first_intercept, first_slope = _compute_emission(first[j], error)
        second_intercept, second_slope = _compute_emission(second[j], error)
        first_total, second_total = _ZERO, _ZERO
        for k in range(len(prior)):
            allele, jump = np.float32(states[j, k]), switch * prior[k]
            forward1 = (first_stay * first_forward[k] + jump) * (first_intercept + first_slope * allele)
            forward2 = (second_stay * second_forward[k] + jump) * (second_intercept + second_slope * allele)
            first_forward[k], second_forward[k] = forward1, forward2
            first_total += forward1
            second_total += forward2

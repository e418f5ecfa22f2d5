"""Numba kernels for the maximum-likelihood estimation of IBD probabilities."""

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.runtime.jit import compile_kernel
from gpviz.structure.pair_kernels import popcount


@compile_kernel()
def fit_pairs(
    planes: IntArray, class_offsets: IntArray, ratios: FloatArray, first_indices: IntArray, second_indices: IntArray
) -> FloatArray:
    """Return (k1, k2) for each pair of lines, or NaN for a pair with no called marker in common.

    `planes` has shape (lines, 3, words) and marks dosages 0, 1 and 2. Words `class_offsets[c]` to
    `class_offsets[c + 1]` hold the markers of MAF class c. `ratios` has shape (2, 6 * classes). It holds the
    likelihoods of the dosage pairs 00, 01, 02, 11, 12 and 22 given one or two IBD alleles, relative to none.
    """
    probabilities, counts = np.full((len(first_indices), 2), np.nan), np.empty(ratios.shape[1])
    for pair_index in range(len(first_indices)):
        a, b = planes[first_indices[pair_index]], planes[second_indices[pair_index]]
        for class_index in range(len(class_offsets) - 1):
            n00 = n01 = n02 = n11 = n12 = n22 = 0
            for word in range(class_offsets[class_index], class_offsets[class_index + 1]):
                n00 += popcount(a[0, word] & b[0, word])
                n01 += popcount(a[0, word] & b[1, word] | a[1, word] & b[0, word])
                n02 += popcount(a[0, word] & b[2, word] | a[2, word] & b[0, word])
                n11 += popcount(a[1, word] & b[1, word])
                n12 += popcount(a[1, word] & b[2, word] | a[2, word] & b[1, word])
                n22 += popcount(a[2, word] & b[2, word])
            for offset, count in enumerate((n00, n01, n02, n11, n12, n22)):
                counts[6 * class_index + offset] = count
        if counts.any():
            k1, k2 = _maximize_likelihood(counts, ratios[0], ratios[1])
            probabilities[pair_index, 0], probabilities[pair_index, 1] = k1, k2
    return probabilities


@compile_kernel(fastmath=True, error_model="numpy")
def _maximize_likelihood(counts: FloatArray, k1_ratios: FloatArray, k2_ratios: FloatArray) -> tuple[float, float]:
    """Maximise the concave sum(`counts` log(k0 + k1 `k1_ratios` + k2 `k2_ratios`)) on the simplex by Newton's method.

    (g1, g2) is the gradient, (h11, h12, h22) the negated Hessian, and (d1, d2) the step.
    """
    k1, k2, d1, d2, slope = 0.2, 0.05, 0.0, 0.0, 0.0
    for _ in range(100):
        g1 = g2 = h11 = h12 = h22 = 0.0
        for i in range(len(counts)):
            inverse_likelihood = 1 / (1 - k1 - k2 + k1 * k1_ratios[i] + k2 * k2_ratios[i])
            u, v = (k1_ratios[i] - 1) * inverse_likelihood, (k2_ratios[i] - 1) * inverse_likelihood
            g1 += counts[i] * u
            g2 += counts[i] * v
            h11 += counts[i] * u * u
            h12 += counts[i] * u * v
            h22 += counts[i] * v * v
        if g1 * d1 + g2 * d2 < -slope:  # the previous step overshot the maximum, so halve it
            d1, d2, slope = d1 / 2, d2 / 2, slope / 2
            k1, k2 = k1 - d1, k2 - d2
            continue
        # k0 decreases at most tenfold in one step, so every likelihood stays positive.
        d1, d2 = _solve_constrained_step(g1, g2, h11 + 1e-9, h12, h22 + 1e-9, k1, k2, 1 - (1 - k1 - k2) / 10)
        k1, k2, slope = k1 + d1, k2 + d2, g1 * d1 + g2 * d2
        if (abs(d1) + abs(d2) < 1e-6 and slope < 1e-2) or k1 + k2 > 1 - 1e-12:
            break
    return k1, k2


@compile_kernel(error_model="numpy")
def _solve_constrained_step(
    g1: float, g2: float, h11: float, h12: float, h22: float, k1: float, k2: float, max_sum: float
) -> tuple[float, float]:
    """Return the step d that maximises g'd - d'Hd/2, subject to k + d >= 0 and sum(k + d) <= `max_sum`."""
    determinant = h11 * h22 - h12 * h12
    d1, d2 = (h22 * g1 - h12 * g2) / determinant, (h11 * g2 - h12 * g1) / determinant
    if k1 + d1 >= 0 and k2 + d2 >= 0 and k1 + d1 + k2 + d2 <= max_sum:
        return d1, d2
    # The maximum is on one of the three edges of the feasible region, each from (x, y) to (x + dx, y + dy).
    max_gain = -np.inf
    for x, y, dx, dy in ((-k1, -k2, max_sum, 0.0), (-k1, -k2, 0.0, max_sum), (max_sum - k1, -k2, -max_sum, max_sum)):
        slope = (g1 - h11 * x - h12 * y) * dx + (g2 - h12 * x - h22 * y) * dy
        edge_fraction = min(max(slope / max(h11 * dx * dx + 2 * h12 * dx * dy + h22 * dy * dy, 1e-9), 0.0), 1.0)
        x, y = x + edge_fraction * dx, y + edge_fraction * dy
        gain = g1 * x + g2 * y - (h11 * x * x + 2 * h12 * x * y + h22 * y * y) / 2
        if gain > max_gain:
            max_gain, d1, d2 = gain, x, y
    return d1, d2

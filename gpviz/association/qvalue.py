"""False discovery rates by Storey's method."""

from functools import cache

import numpy as np

from gpviz.core.arrays import FloatArray

_THRESHOLDS = np.arange(1, 20) / 20
_SPLINE_DF = 3


@cache
def _compute_spline_weights() -> FloatArray:
    """Compute the weights that give a smoothing spline's value at the last threshold, in Reinsch's form."""
    n_interior = len(_THRESHOLDS) - 2
    second_differences = np.diff(np.eye(n_interior + 2), 2, axis=0)
    gram = (4 * np.eye(n_interior) + np.eye(n_interior, k=1) + np.eye(n_interior, k=-1)) / 6
    eigenvalues, eigenvectors = np.linalg.eigh(second_differences.T @ np.linalg.solve(gram, second_differences))
    lower, upper = 0.0, 1e4
    for _ in range(60):  # bisection for the penalty that gives `_SPLINE_DF` degrees of freedom
        penalty = (lower + upper) / 2
        shrinkage = 1 / (1 + penalty * eigenvalues)
        lower, upper = (penalty, upper) if shrinkage.sum() > _SPLINE_DF else (lower, penalty)
    return eigenvectors @ (shrinkage * eigenvectors[-1])


def _estimate_null_proportion(sorted_p_values: FloatArray) -> float:
    """Estimate Storey's pi0. Return the conservative value 1 if too few p-values are large to estimate it."""
    test_count = len(sorted_p_values)
    exceedance_counts = test_count - np.searchsorted(sorted_p_values, _THRESHOLDS)
    proportion = float(_compute_spline_weights() @ (exceedance_counts / (test_count * (1 - _THRESHOLDS))))
    return proportion if 0 < proportion < 1 and exceedance_counts[-1] else 1.0


def compute_q_values(p_values: FloatArray) -> FloatArray:
    """Compute the minimum false discovery rate at which each test is significant. NaN is kept and not counted."""
    p_values = np.asarray(p_values, dtype=float)
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    q_values = np.full(len(p_values), np.nan)
    if len(order):
        rates = p_values[order] * len(order) / np.arange(1, len(order) + 1)
        q_values[order] = _estimate_null_proportion(p_values[order]) * np.minimum.accumulate(rates[::-1])[::-1]
    return q_values

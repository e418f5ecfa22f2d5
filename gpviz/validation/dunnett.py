"""The paired test of procedures that share their folds, adjusted for several comparisons with one control."""

import numpy as np
lazy from scipy.special import ndtr, stdtr

from gpviz.core.arrays import FloatArray

_Z_TOLERANCE = 1e-6  # smaller differences of Fisher's z are rounding error, as between PCA and Base under GBLUP


def compute_corrected_se(values: FloatArray, folds: int) -> float:
    """Compute the standard error of the mean of per-fold `values`, corrected for overlapping training sets."""
    return float(np.std(values, ddof=1) * np.sqrt(1 / len(values) + 1 / (folds - 1))) if len(values) > 1 else np.nan


def compute_corrected_t(differences: FloatArray, folds: int) -> float:
    """Compute the t statistic of paired `differences` from repeated K-fold splits."""
    if len(differences) < 2:
        return np.nan
    if np.abs(differences).max() < _Z_TOLERANCE:
        return 0.0
    return float(np.mean(differences) / max(compute_corrected_se(differences, folds), _Z_TOLERANCE))


def compute_dunnett_p(t: float, df: int, comparison_count: int) -> float:
    """Compute the probability that the largest |T| of `comparison_count` statistics, correlated by 1/2, reaches |`t`|.

    Given the control's error z and the ratio s of the estimated to the true standard deviation, the statistics are
    independent. The trapezoid rule evaluates the remaining integral over z and log s to about 1e-8.
    """
    if np.isnan(t) or df < 1:
        return np.nan
    abs_t, unadjusted_p = abs(t), float(2 * stdtr(df, -abs(t)))
    if abs_t == 0 or comparison_count == 1:
        return unadjusted_p
    log_s_sd = (2 * df) ** -0.5
    min_log_s = np.log(df / (df + abs_t**2)) / 2 - max(9 * log_s_sd, 25 / df)
    log_s = np.arange(min_log_s, 9 * log_s_sd, log_s_sd / 4)
    s_density = np.exp(df * (log_s - np.expm1(2 * log_s) / 2))
    z = np.arange(-14, 14.1, 0.2)
    z_density = np.exp(-(z**2) / 2)
    threshold = np.sqrt(2) * abs_t * np.exp(log_s)[:, None]
    tail_probability = np.minimum(ndtr(z - threshold) + ndtr(-z - threshold), 1 - 1e-16)
    conditional_p = -np.expm1(comparison_count * np.log1p(-tail_probability))
    p = s_density @ conditional_p @ z_density / (s_density.sum() * z_density.sum())
    return float(np.clip(p, unadjusted_p, min(comparison_count * unadjusted_p, 1)))

"""Predictive ability: the correlation of predicted with observed values. NaN means undefined."""

import numpy as np
from numpy.typing import ArrayLike

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.validation.splitters import MIN_TEST_LINES

_MAX_ABS_CORRELATION = 0.9999  # keeps Fisher's z finite when a few lines are exactly collinear
_CONSTANT_TOLERANCE = 1e-26  # values are constant if their centered sum of squares is under this share of the raw one
_MIN_LINES_PER_GROUP = 5


def compute_ability(observed: ArrayLike, predicted: ArrayLike) -> float:
    """Compute Pearson's r. It is NaN for fewer than three lines, for constant values, and if any value is NaN."""
    return compute_within_group_ability(observed, predicted, np.zeros(np.size(observed), dtype=np.intp))


def compute_within_group_ability(observed: ArrayLike, predicted: ArrayLike, group_codes: IntArray) -> float:
    """Compute Pearson's r after centering `observed` and `predicted` within `group_codes`, which count from 0."""
    group_sizes = np.bincount(group_codes)
    if len(group_codes) - np.count_nonzero(group_sizes) < 2:
        return np.nan
    unit_vectors = []
    for values in (np.asarray(observed, dtype=float), np.asarray(predicted, dtype=float)):
        centered = _center_by_group(values, group_codes, group_sizes)
        sum_of_squares = centered @ centered
        if not sum_of_squares > _CONSTANT_TOLERANCE * (values @ values):
            return np.nan
        unit_vectors.append(centered / np.sqrt(sum_of_squares))
    return min(max(float(unit_vectors[0] @ unit_vectors[1]), -1.0), 1.0)


def compute_group_abilities(
    observed: FloatArray, predicted: FloatArray, group_codes: IntArray, n_groups: int
) -> FloatArray:
    """Compute Pearson's r inside each of `n_groups` groups; NaN for a group with fewer than five lines."""
    group_sizes = np.bincount(group_codes, minlength=n_groups)
    is_defined, products, norms = group_sizes >= _MIN_LINES_PER_GROUP, np.ones(len(observed)), np.ones(n_groups)
    for values in (np.asarray(observed, dtype=float), np.asarray(predicted, dtype=float)):
        centered = _center_by_group(values, group_codes, group_sizes)
        sums_of_squares = np.bincount(group_codes, centered**2, n_groups)
        is_defined &= sums_of_squares > _CONSTANT_TOLERANCE * np.bincount(group_codes, values**2, n_groups)
        products *= centered
        norms *= np.sqrt(sums_of_squares)
    cross_products = np.bincount(group_codes, products, n_groups)
    return np.divide(cross_products, norms, out=np.full(n_groups, np.nan), where=is_defined).clip(-1, 1)


def _center_by_group(values: FloatArray, group_codes: IntArray, group_sizes: IntArray) -> FloatArray:
    return values - (np.bincount(group_codes, values, len(group_sizes)) / np.maximum(group_sizes, 1))[group_codes]


def get_undefined_reason(observed: FloatArray, predicted: FloatArray) -> str:
    """Return the reason why `compute_ability(observed, predicted)` is NaN."""
    if len(observed) < MIN_TEST_LINES:
        return "too few test lines"
    if not np.isfinite(predicted).all():
        return "missing predictions"
    return "constant prediction" if np.ptp(observed) else "constant test values"


def compute_group_means(y: FloatArray, group_codes: IntArray, n_groups: int) -> FloatArray:
    """Compute the mean of `y` in each of `n_groups` groups. A group without values gets the overall mean."""
    group_sizes = np.bincount(group_codes, minlength=n_groups)
    return np.where(group_sizes > 0, np.bincount(group_codes, y, n_groups) / np.maximum(group_sizes, 1), y.mean())


def compute_auc(predicted: FloatArray, class_counts: FloatArray) -> float:
    """Compute the probability that a record of class 1 has a higher prediction than one of class 0. Ties count half.

    `class_counts` has one row for each of `predicted`, with the line's numbers of records in classes 0 and 1.
    """
    if not np.isfinite(predicted).all() or not class_counts.sum(axis=0).all():
        return np.nan
    ranks = np.unique(predicted, return_inverse=True)[1]
    negatives, positives = (np.bincount(ranks, counts) for counts in class_counts.T)
    return float(positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum()))


def to_fisher_z(r: ArrayLike) -> FloatArray:
    """Convert the correlations `r` to Fisher's z, the scale on which abilities are averaged and compared."""
    return np.arctanh(np.clip(np.asarray(r, dtype=float), -_MAX_ABS_CORRELATION, _MAX_ABS_CORRELATION))


def compute_fisher_mean(r: ArrayLike) -> float:
    """Compute the mean of the correlations `r` on Fisher's z scale, ignoring NaN, and return it as a correlation."""
    z = to_fisher_z(r)
    return np.nan if np.isnan(z).all() else float(np.tanh(np.nanmean(z)))

"""The choice of the observed calls that are hidden to measure the accuracy of imputation."""

import numpy as np

from gpviz.core.arrays import BoolArray, FloatArray, IntArray

_MIN_RELATIVE_CALL_RATE = 0.6
_MASKED_FRACTION = 0.05
_MIN_MASKED_LINES, _TARGET_MASKED_CALLS = 48, 20_000


def find_dense_lines(call_rates: FloatArray) -> BoolArray:
    """Return the mask of lines whose call rate is near the second highest. The other lines are low-density."""
    return call_rates >= _MIN_RELATIVE_CALL_RATE * np.sort(call_rates)[-2:][0]


def sample_lines(indices: IntArray, count: int, rng: np.random.Generator) -> IntArray:
    """Return at most `count` of `indices`, chosen at random, in ascending order."""
    return np.sort(rng.permutation(indices)[:count])


def sample_masked_lines(call_counts: IntArray, marker_count: int, rng: np.random.Generator) -> IntArray:
    """Return the lines in which calls are masked: a sample of the dense lines, and one of the low-density lines."""
    is_dense, samples = find_dense_lines(call_counts), []
    for mask in filter(np.any, (is_dense, ~is_dense)):
        is_incomplete = mask & (call_counts < marker_count)
        line_count = int(_TARGET_MASKED_CALLS / (_MASKED_FRACTION * max(call_counts[mask].mean(), 1)))
        indices = np.flatnonzero(is_incomplete if is_incomplete.sum() >= _MIN_MASKED_LINES else mask)
        samples.append(sample_lines(indices, min(max(line_count, _MIN_MASKED_LINES), 4 * _MIN_MASKED_LINES), rng))
    return np.concatenate(samples)


def sample_masked_calls(calls: FloatArray, line_indices: IntArray, rng: np.random.Generator) -> BoolArray:
    """Return a random mask of the observed markers x lines `calls` of the lines `line_indices`."""
    is_masked = np.zeros(calls.shape, dtype=bool)
    is_masked[:, line_indices] = rng.random((len(calls), len(line_indices)), np.float32) < _MASKED_FRACTION
    return is_masked & ~np.isnan(calls)


def compute_marker_means(calls: FloatArray, ploidy: int) -> FloatArray:
    """Return a column with the mean of each row of `calls`, which is `ploidy` / 2 for a row without calls."""
    is_called = ~np.isnan(calls)
    counts, totals = is_called.sum(axis=1, keepdims=True), calls.sum(axis=1, keepdims=True, where=is_called)
    return np.where(counts > 0, totals / np.maximum(counts, 1), ploidy / 2).astype(np.float32)

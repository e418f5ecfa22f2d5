"""The Gaussian kernel exp(-(d / bandwidth)²), where d is the Euclidean distance divided by its maximum."""

import numpy as np

from gpviz.core.arrays import FloatArray

_MIN_EXPONENT = -60  # avoids subnormal numbers, on which arithmetic is slow


def compute_squared_distances(
    cross_products: FloatArray, row_squared_norms: FloatArray, column_squared_norms: FloatArray
) -> FloatArray:
    """Compute |a - b|² between two sets of vectors, from their `cross_products` a'b and their squared norms."""
    squared_distances = row_squared_norms[:, None] - 2 * cross_products
    squared_distances += column_squared_norms
    return np.maximum(squared_distances, 0, out=squared_distances)


def compute_scaled_distances(linear_kernel: FloatArray) -> tuple[FloatArray, float]:
    """Return the squared distances between all lines divided by their maximum, and the reciprocal of that maximum.

    `linear_kernel` is FF' for the features F. If all lines are identical to within rounding, both results are 0.
    """
    squared_norms = linear_kernel.diagonal()
    squared_distances = compute_squared_distances(linear_kernel, squared_norms, squared_norms)
    maximum = squared_distances.max()
    scale = 1 / maximum if maximum > 1e-12 * squared_norms.max() else 0.0
    squared_distances *= scale
    return squared_distances, scale


def build_gaussian_kernel(squared_distances: FloatArray, bandwidth: float) -> FloatArray:
    """Build exp(-`squared_distances` / `bandwidth`²) as a new array."""
    exponent = squared_distances * -(bandwidth**-2)
    return np.exp(np.maximum(exponent, _MIN_EXPONENT, out=exponent), out=exponent)


def center_kernel(kernel: FloatArray) -> None:
    """Double-center `kernel` in place, so that its rows and columns sum to 0."""
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)

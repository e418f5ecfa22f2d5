"""The GBLUP posterior covariance for a given training set, which does not depend on the phenotypes.

Let K be the kinship, λ the variance ratio, V = K[train, train] + λI, and P the REML projection matrix of V with an
intercept. The training records explain K[:, train] P K[train, :] of the genetic covariance, in units of the genetic
variance.
"""

from collections.abc import Iterator

import numpy as np

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.errors import InputError
from gpviz.messages import Option
from gpviz.sampling.tiled import TILE_SIZE, add_product


def compute_variance_ratio(h2: float) -> float:
    """Return the ratio of residual to genetic variance, (1 - `h2`) / `h2`."""
    if not 0.001 <= h2 <= 0.999:
        raise InputError("invalid_heritability", t"{Option('h2')} must be from 0.001 to 0.999, got {h2}.")
    return (1 - h2) / h2


def compute_whitening_matrix(kernel: FloatArray, train_indices: IntArray, variance_ratio: float) -> FloatArray:
    """Compute A with A'A = P, of shape (m - 1, m) for the m lines at `train_indices`.

    A whitens the differences of the records from the first record, which eliminates the intercept. Its first k - 1
    rows equal the A of the first k lines, so one factorisation gives A for every nested set.
    """
    covariance = kernel[np.ix_(train_indices, train_indices)] + variance_ratio * np.eye(len(train_indices))
    covariance = covariance[1:] - covariance[0]
    inverse_factor = np.linalg.inv(np.linalg.cholesky(covariance[:, 1:] - covariance[:, :1]))
    return np.column_stack([-inverse_factor.sum(axis=1), inverse_factor])


def compute_posterior_covariance(kernel: FloatArray, train_indices: IntArray, variance_ratio: float) -> FloatArray:
    """Compute H, the covariance of intercept + genetic value of all lines, given records of `train_indices`.

    An additional record of line j updates H to H - H[j] H[j]' / (H[j, j] + `variance_ratio`).
    """
    first_index = train_indices[0]
    covariance = kernel - kernel[first_index]  # these two steps condition on the first record
    covariance -= (kernel[first_index] - kernel[first_index, first_index] - variance_ratio)[:, None]
    factor = compute_whitening_matrix(kernel, train_indices, variance_ratio)[:, 1:] @ covariance[train_indices[1:]]
    add_product(covariance, -factor, factor)
    return covariance


def iter_target_contrasts(kernel: FloatArray, target_mask: BoolArray) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield, for each chunk of targets, their contrasts' covariances with all lines and their contrasts' variances.

    A target's contrast is its difference from the mean of the targets, which determines its rank. The panel mean
    counts as one more target in that mean, so that a single target has a non-zero contrast. `kernel` must be centred.
    """
    mean_weights = target_mask / (np.count_nonzero(target_mask) + 1)
    mean_covariances, target_indices = kernel @ mean_weights, np.flatnonzero(target_mask)
    for start in range(0, len(target_indices), TILE_SIZE):
        rows = target_indices[start : start + TILE_SIZE]
        variances = kernel.diagonal()[rows] - 2 * mean_covariances[rows] + mean_covariances @ mean_weights
        yield kernel[rows] - mean_covariances, variances


def invert_variances(variances: FloatArray, kernel: FloatArray) -> FloatArray:
    """Return 1 / `variances`, with 0 for a variance that is negligible on the scale of `kernel`.

    A line with no calls has such a variance.
    """
    return np.divide(1, variances, out=np.zeros(len(variances)), where=variances > 1e-9 * kernel.diagonal().mean())

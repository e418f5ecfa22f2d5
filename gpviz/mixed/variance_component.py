"""The estimated covariance of one random term or of the residual."""

from dataclasses import dataclass

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.kernels.storage import Kernel, LowRankKernel, subset_dense_kernel
from gpviz.mixed.covariance import AR1Covariance


@dataclass(frozen=True, eq=False)
class AR1Kernel:
    """The correlation matrix of `covariance` at given row and column `correlations`, as a linear operator."""

    covariance: AR1Covariance
    correlations: FloatArray

    def __matmul__(self, values: FloatArray) -> FloatArray:
        products = []
        for grid in self.covariance.grids:
            row_matrix, column_matrix = (
                correlation ** np.abs(positions[:, None] - positions)
                for positions, correlation in zip(grid, self.correlations, strict=True)
            )
            field_values, values = np.split(values, [len(row_matrix) * len(column_matrix)])
            product = row_matrix @ field_values.T.reshape(-1, len(row_matrix), len(column_matrix)) @ column_matrix
            products.append(product.reshape(field_values.T.shape).T)
        return np.concatenate(products)

    def diagonal(self) -> FloatArray:
        """Return the diagonal, which is all ones."""
        return np.ones(self.covariance.n_levels)


@dataclass(frozen=True, eq=False)
class VarianceComponent:
    """The estimate of G ⊗ K.

    Attributes
    ----------
    covariance : ndarray
        G, strata x strata, in squared units of `y`.
    kernel : ndarray, LowRankKernel, AR1Kernel or None
        K; None is the identity. Under `FeatureVariances`, G is 1 and K includes the estimated variances.
    record_variance : float
        The variance that the component contributes among the weighted records, after the fixed effects.
    feature_variances : ndarray or None
        Under `FeatureVariances`, the variance of the effect of each column of the term's factor.
    loadings : ndarray or None
        Under `FactorAnalytic`, L, strata x rank.
    """

    covariance: FloatArray
    kernel: Kernel | AR1Kernel | None
    record_variance: float
    feature_variances: FloatArray | None = None
    loadings: FloatArray | None = None

    @property
    def variances(self) -> FloatArray:
        """The variance of each feature under `FeatureVariances`, or else of each stratum."""
        return self.covariance.diagonal() if self.feature_variances is None else self.feature_variances

    @property
    def variance(self) -> float:
        """The mean of `variances`."""
        return float(self.variances.sum()) / len(self.variances)

    @property
    def correlations(self) -> FloatArray:
        """The row and column correlations of an AR1 x AR1 term, or else those between the pairs of strata."""
        if isinstance(self.kernel, AR1Kernel):
            return self.kernel.correlations
        rows, columns = np.triu_indices(len(self.covariance), 1)
        sd_products = np.sqrt(self.covariance[rows, rows] * self.covariance[columns, columns])
        covariances = self.covariance[rows, columns]
        return np.divide(covariances, sd_products, out=np.full(len(rows), np.nan), where=sd_products > 0).clip(-1, 1)

    def multiply_covariance(self, values: FloatArray) -> FloatArray:
        """Return K `values` G, for `values` of shape levels x strata."""
        return (values if self.kernel is None else self.kernel @ values) @ self.covariance


def expand_kernel(kernel: Kernel | AR1Kernel | None, level_index: IntArray) -> FloatArray:
    """Return ZKZ', records x records, for the records at `level_index`. A level of -1 gives a row of zeros."""
    is_assigned = level_index >= 0
    if kernel is None:
        return ((level_index[:, None] == level_index) & is_assigned).astype(float)
    if not isinstance(kernel, np.ndarray | LowRankKernel):
        kernel = kernel @ np.diag(kernel.diagonal())
    matrix = subset_dense_kernel(kernel, level_index)
    return matrix if is_assigned.all() else matrix * np.outer(is_assigned, is_assigned)

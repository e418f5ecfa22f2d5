"""Fixed effects: their orthonormal basis, and its projection out of vectors and kernels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.errors import InputError


def compute_fixed_basis(design: FloatArray) -> FloatArray:
    """Return an orthonormal basis of the columns of `design`, which is records x effects and of any rank."""
    if (design == 1).all():
        return create_intercept_basis(len(design))
    vectors, singular_values, _ = np.linalg.svd(design, full_matrices=False)
    basis = vectors[:, singular_values > 1e-10 * singular_values.max(initial=0)]
    require_degrees_of_freedom(*basis.shape)
    return basis


def create_intercept_basis(n_records: int) -> FloatArray:
    """Create the orthonormal basis, `n_records` x 1, of an intercept alone."""
    require_degrees_of_freedom(n_records, 1)
    return np.full((n_records, 1), n_records**-0.5)


def require_degrees_of_freedom(record_count: int, fixed_rank: int) -> None:
    """Raise `InputError` unless `record_count` exceeds `fixed_rank` by at least 2."""
    if record_count < (min_count := fixed_rank + 2):
        raise InputError(
            "too_few_records",
            t"Estimating variances needs at least {min_count} phenotyped records, got {record_count}.",
        )


def project_out(basis: FloatArray, values: FloatArray) -> FloatArray:
    """Return the least-squares residuals of `values`, a vector or columns, on the orthonormal `basis`."""
    return values - basis @ (basis.T @ values)


def project_kernel(kernel: FloatArray, basis: FloatArray) -> tuple[FloatArray, float]:
    """Return SKS + c BB' and c, where B is `basis`, S = I - BB', and c is the mean eigenvalue of SKS on its range.

    Apart from c, the eigenvalues of that matrix are those in the restricted likelihood.
    """
    n, p = basis.shape
    kernel_basis = kernel @ basis
    fixed_block = basis.T @ kernel_basis
    trace = float(np.trace(kernel))
    scale = (trace - float(np.trace(fixed_block))) / max(n - p, 1)
    if scale <= 1e-13 * trace / n:  # identical lines: SKS is rounding error
        return basis @ basis.T, 0.0
    update = kernel_basis - basis @ (fixed_block + scale * np.eye(p)) / 2
    correction = np.hstack([basis, update]) @ np.hstack([update, basis]).T
    return np.subtract(kernel, correction, out=correction), scale


def sum_by_level(values: FloatArray, level_index: IntArray, n_levels: int) -> FloatArray:
    """Sum the rows of `values` that have the same `level_index`."""
    totals = np.zeros((n_levels, *values.shape[1:]))
    np.add.at(totals, level_index, values)
    return totals


def scale_rows(values: FloatArray, row_scales: FloatArray | None) -> FloatArray:
    """Multiply each row of `values`, a vector or columns, by its element of `row_scales`, unless that is None."""
    return values if row_scales is None else (values.T * row_scales).T


@dataclass(frozen=True, eq=False)
class WeightedDesign:
    """The fixed effects after each record is multiplied by the square root of its weight.

    That transformation gives all records the same residual variance, so every solver works on scaled records.
    """

    basis: FloatArray  # records x rank, an orthonormal basis of diag(row_scales) X
    row_scales: FloatArray | None = None  # square roots of the weights
    log_jacobian: float = 0.0  # converts the log likelihood of the scaled records to that of the records

    @classmethod
    def from_records(cls, records: Records) -> Self:
        """Create the design of the intercepts, covariates and weights of `records`."""
        has_only_intercept = records.environment is None and records.fixed_design is None
        basis = (
            create_intercept_basis(len(records))
            if has_only_intercept
            else compute_fixed_basis(records.build_design_matrix())
        )
        if records.weights is None:
            return cls(basis)
        row_scales = np.sqrt(records.weights)
        scaled_basis = scale_rows(basis, row_scales)
        if has_only_intercept:  # avoids the overhead of a QR decomposition in each cross-validation fold
            triangle = np.sqrt(scaled_basis.T @ scaled_basis)
            scaled_basis /= triangle
        else:
            scaled_basis, triangle = np.linalg.qr(scaled_basis)
        log_jacobian = np.log(row_scales).sum() - np.log(np.abs(triangle.diagonal())).sum()
        return cls(scaled_basis, row_scales, float(log_jacobian))

    @property
    def df(self) -> int:
        """The residual degrees of freedom: the number of records minus the rank of the fixed effects."""
        return self.basis.shape[0] - self.basis.shape[1]

    def scale_records(self, values: FloatArray) -> FloatArray:
        """Multiply each row of `values` by the square root of its record's weight."""
        return scale_rows(values, self.row_scales)

    def compute_residuals(self, values: FloatArray) -> FloatArray:
        """Scale `values` and project the fixed effects out."""
        return project_out(self.basis, self.scale_records(values))

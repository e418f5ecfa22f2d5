"""The REML projector of records whose covariance is known: V = V0 + FF', for a dense or diagonal V0."""

from functools import cached_property

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.mixed.design import scale_rows
from gpviz.mixed.solvers.lapack import factorize_in_place, invert_factorized, solve_factorized


class KnownCovariance:
    """P = V0⁻¹ - AC⁻¹A', where A = V0⁻¹[X, F] and C = [X, F]'A + diag(0, I).

    Parameters
    ----------
    base : ndarray
        V0: a records x records matrix, which is overwritten, or the vector of its diagonal.
    basis : ndarray
        X, of full column rank.
    factor : ndarray
        F, which may have no columns.
    """

    def __init__(self, base: FloatArray, basis: FloatArray, factor: FloatArray) -> None:
        self._base = np.asfortranarray(base.T)
        if base.ndim == 2:
            factorize_in_place(self._base)
        self._basis, columns = basis, np.hstack([basis, factor])
        self._solved_columns = self._solve_base(columns)
        prior_precision = np.diag(np.arange(columns.shape[1]) >= basis.shape[1])
        self._coefficient_matrix = columns.T @ self._solved_columns + prior_precision

    def _solve_base(self, columns: FloatArray) -> FloatArray:
        return scale_rows(columns, 1 / self._base) if self._base.ndim == 1 else solve_factorized(self._base, columns)

    def _solve_coefficients(self, columns: FloatArray) -> FloatArray:
        return np.linalg.solve(self._coefficient_matrix, self._solved_columns.T @ columns)

    def apply_projector(self, columns: FloatArray) -> FloatArray:
        """Return P `columns`, for a vector or a records x k array."""
        return self._solve_base(columns) - self._solved_columns @ self._solve_coefficients(columns)

    def estimate_fixed_part(self, y: FloatArray) -> FloatArray:
        """Return Xb for the generalized least-squares estimate b."""
        return self._basis @ self._solve_coefficients(y)[: self._basis.shape[1]]

    @cached_property
    def _correction_factor(self) -> FloatArray:
        """H with HH' = AC⁻¹A'."""
        return self._solved_columns @ np.linalg.inv(np.linalg.cholesky(self._coefficient_matrix)).T

    def compute_projector_diagonal(self) -> FloatArray:
        """Compute the diagonal of P. V0 must be diagonal."""
        return 1 / self._base - np.square(self._correction_factor).sum(axis=1)

    def build_projector(self) -> FloatArray:
        """Build the records x records matrix P. V0 must be dense."""
        projector = invert_factorized(self._base)
        projector -= self._correction_factor @ self._correction_factor.T
        return projector

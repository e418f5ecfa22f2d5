"""The sparse design and precision matrices of a model's fixed effects and random terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy import sparse

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.mixed.covariance import AR1Covariance
from gpviz.mixed.design import sum_by_level
from gpviz.mixed.model import MixedModel, RandomTerm
from gpviz.mixed.variance_component import AR1Kernel


def build_incidence_matrix(level_index: IntArray, n_levels: int, weights: FloatArray | None) -> sparse.csr_array:
    """Build records x levels with the square root of each record's weight at its level; -1 gives an empty row."""
    rows = np.flatnonzero(level_index >= 0).astype(np.int32)
    values = np.ones(len(rows)) if weights is None else np.sqrt(weights[rows])
    return sparse.csr_array((values, (rows, level_index[rows].astype(np.int32))), (len(level_index), n_levels))


def build_fixed_design(records: Records) -> tuple[sparse.csr_array, float]:
    """Return a scaled X of full column rank for the fixed effects of `records`, and log|X'X| before the scaling."""
    environment_index = records.index_environments()
    counts = np.bincount(environment_index)
    design = build_incidence_matrix(environment_index, len(counts), records.weights)
    if (covariates := records.fixed_design) is not None:
        means = sum_by_level(covariates, environment_index, len(counts)) / counts[:, None]
        basis, singular_values, _ = np.linalg.svd(covariates - means[environment_index], full_matrices=False)
        basis = basis[:, singular_values > 1e-10 * np.linalg.norm(covariates)]
        basis = basis if records.weights is None else basis * np.sqrt(records.weights)[:, None]
        design = sparse.hstack([design, sparse.csr_array(basis)], format="csr")
    return design, float(np.log(counts).sum())


@dataclass(frozen=True, eq=False)
class SparseTerm:
    """A random term with one variance, whose levels are independent unless `field_covariance` is given."""

    design: sparse.csr_array  # scaled records x levels
    field_covariance: AR1Covariance | None

    @classmethod
    def from_term(cls, model: MixedModel, term: RandomTerm) -> Self:
        """Create the sparse form of `term`."""
        design = build_incidence_matrix(model.get_level_index(term), model.count_levels(term), model.records.weights)
        return cls(design, term.covariance if isinstance(term.covariance, AR1Covariance) else None)

    @property
    def n_correlations(self) -> int:
        """The number of correlation parameters."""
        return 0 if self.field_covariance is None else 2

    def create_kernel(self, correlations: FloatArray) -> AR1Kernel | None:
        """Create the correlation matrix of the levels, None being the identity."""
        return None if self.field_covariance is None else AR1Kernel(self.field_covariance, correlations)

    def multiply_kernel(self, correlations: FloatArray, values: FloatArray) -> FloatArray:
        """Multiply `values` by the correlation matrix of the levels."""
        kernel = self.create_kernel(correlations)
        return values if kernel is None else kernel @ values

    def build_precision(self, correlations: FloatArray) -> tuple[sparse.csr_array, float]:
        """Return the inverse of the correlation matrix of the levels, and the log determinant of that matrix."""
        if self.field_covariance is None:
            return sparse.eye_array(self.design.shape[1], format="csr"), 0.0
        # The precision of a field is A ⊗ B = (A ⊗ I)(I ⊗ B), and each factor is built for all fields at once.
        (row_precision, row_log_determinant), (column_precision, column_log_determinant) = (
            _build_ar1_precision(neighbors, correlation, self.design.shape[1])
            for neighbors, correlation in zip(self._neighbors, correlations, strict=True)
        )
        return row_precision @ column_precision, row_log_determinant + column_log_determinant

    @cached_property
    def _neighbors(self) -> list[IntArray]:
        """For rows and for columns, 3 x pairs: a cell, the next cell in that direction, and their distance."""
        assert self.field_covariance is not None
        row_pairs, column_pairs, offset = [], [], 0
        for rows, columns in self.field_covariance.grids:
            cells = offset + np.arange(len(rows) * len(columns)).reshape(len(rows), -1)
            row_pairs.append(np.reshape(np.broadcast_arrays(cells[:-1], cells[1:], np.diff(rows)[:, None]), (3, -1)))
            column_pairs.append(np.reshape(np.broadcast_arrays(cells[:, :-1], cells[:, 1:], np.diff(columns)), (3, -1)))
            offset += cells.size
        return [np.hstack(row_pairs), np.hstack(column_pairs)]

    def compute_scale(self, correlations: FloatArray, fixed_design: sparse.csr_array) -> float:
        """Compute tr(SZKZ') / df: the variance among records for a variance of 1, after the fixed effects."""
        loadings = self.design.T @ fixed_design
        if self.field_covariance is None:
            fixed_block = (loadings.T @ loadings).toarray()
        else:
            loadings, fixed_block, offset = loadings.tocsr(), np.zeros((fixed_design.shape[1],) * 2), 0
            for rows, columns in self.field_covariance.grids:
                field_loadings = loadings[offset : offset + len(rows) * len(columns)]
                effects = np.unique(field_loadings.indices)
                block, kernel = (
                    field_loadings[:, effects].toarray(),
                    AR1Kernel(AR1Covariance(((rows, columns),)), correlations),
                )
                fixed_block[np.ix_(effects, effects)] += block.T @ (kernel @ block)
                offset += len(block)
        fixed_trace = np.trace(np.linalg.solve((fixed_design.T @ fixed_design).toarray(), fixed_block))
        return float(np.square(self.design.data).sum() - fixed_trace) / (fixed_design.shape[0] - fixed_design.shape[1])


def _build_ar1_precision(neighbors: IntArray, correlation: float, size: int) -> tuple[sparse.csr_array, float]:
    """Return the precision of AR1 processes along the pairs in `neighbors`, and the log determinant of its inverse."""
    first, second, distances = neighbors
    lag_correlations, cells = correlation**distances, np.arange(size)
    innovation_variances = 1 - lag_correlations**2
    off_diagonal = -lag_correlations / innovation_variances
    diagonal = 1 - np.bincount(np.r_[first, second], np.tile(lag_correlations * off_diagonal, 2), size)
    coordinates = np.r_[cells, first, second].astype(np.int32), np.r_[cells, second, first].astype(np.int32)
    precision = sparse.csr_array((np.r_[diagonal, off_diagonal, off_diagonal], coordinates), (size, size))
    return precision, np.log(innovation_variances).sum()

"""The sparse mixed-model equations: W = [X Z_1 ...] in elimination order, and the factorization of W'W + prior."""

from collections.abc import Sequence

import numpy as np
lazy from scipy import sparse

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.mixed.covariance import AR1Covariance
from gpviz.mixed.design import scale_rows
from gpviz.mixed.model import Capability, MixedModel, RandomTerm
from gpviz.mixed.solvers.sparse_factor import SparseFactorization, compute_elimination_order
from gpviz.mixed.solvers.sparse_terms import SparseTerm, build_fixed_design, build_incidence_matrix
from gpviz.runtime.progress import check_cancelled

_MAX_LOCAL_ENVIRONMENTS = 8  # an effect with records in more environments is eliminated after the fields


def _order_absorbed_terms(model: MixedModel) -> list[int]:
    """List the indices of the terms that are nested in the lines, most levels first. They are eliminated first.

    With a field term they must also be nested in the environments, or they would couple the plots of all fields.
    """
    factors = [model.records.line]
    if Capability.AR1_COVARIANCE in model.required_capabilities:
        factors.append(model.records.index_environments())

    def is_nested(term: RandomTerm, factor: IntArray) -> bool:
        level_index = model.get_level_index(term)
        factor_by_level = np.zeros(model.count_levels(term) + 1, dtype=factor.dtype)
        factor_by_level[level_index] = factor
        return np.array_equal(factor_by_level[level_index], factor)

    indices = [
        index
        for index, term in enumerate(model.terms)
        if not isinstance(term.covariance, AR1Covariance) and all(is_nested(term, factor) for factor in factors)
    ]
    return sorted(indices, key=lambda index: -model.count_levels(model.terms[index]))


class SparseEquations:
    """The parts of the mixed-model equations that do not depend on the variances.

    Rows are scaled by the square roots of the weights. `fixed_indices` and `term_indices` locate the effects among
    the columns of `design`; the first fixed effects are the intercepts of the environments.
    """

    def __init__(self, model: MixedModel) -> None:
        records = model.records
        self.row_scales = None if records.weights is None else np.sqrt(records.weights)
        self.y = scale_rows(records.y, self.row_scales)
        self.terms = [SparseTerm.from_term(model, term) for term in model.terms]
        self.fixed_design, design_log_determinant = build_fixed_design(records)
        self.n_fixed = self.fixed_design.shape[1]
        self.df = len(records) - self.n_fixed
        log_weights = 0 if records.weights is None else np.log(records.weights).sum()
        self.log_jacobian = (design_log_determinant + log_weights) / 2

        design = sparse.hstack([self.fixed_design, *(term.design for term in self.terms)], format="csr")
        offsets = np.cumsum([self.n_fixed, *(term.design.shape[1] for term in self.terms)])
        fixed_columns, *term_columns = np.split(np.arange(offsets[-1]), offsets[:-1])
        precisions = [abs(term.build_precision(np.full(term.n_correlations, 0.5))[0]) for term in self.terms]
        magnitudes = abs(design)
        pattern = magnitudes.T @ magnitudes + sparse.block_diag([sparse.eye_array(self.n_fixed), *precisions])
        environment_index = records.index_environments()
        environments = build_incidence_matrix(environment_index, environment_index.max() + 1, None)
        is_border = np.diff((magnitudes.T.tocsr() @ environments).indptr) > _MAX_LOCAL_ENVIRONMENTS
        absorbed_columns = [term_columns[index] for index in _order_absorbed_terms(model)]
        order, self._stage_sizes = compute_elimination_order(pattern.tocsr(), absorbed_columns, is_border)
        self._inverse_order = np.argsort(order).astype(np.int32)
        self.fixed_indices = self._inverse_order[fixed_columns]
        self.term_indices = [self._inverse_order[columns] for columns in term_columns]
        self.design = design[:, order]

    def build_prior(self, precisions: Sequence[sparse.csr_array], fixed_precisions: FloatArray) -> sparse.csr_array:
        """Arrange the terms' `precisions` and the diagonal `fixed_precisions` like the columns of `design`."""
        prior = sparse.block_diag([sparse.diags_array(fixed_precisions), *precisions], format="coo")
        coordinates = self._inverse_order[prior.row], self._inverse_order[prior.col]
        return sparse.csr_array((prior.data, coordinates), prior.shape)

    def factorize_matrix(self, matrix: sparse.csr_array) -> SparseFactorization:
        """Factorize `matrix`, a weighted cross product of `design` plus a prior."""
        check_cancelled()
        return SparseFactorization(matrix, self._stage_sizes)

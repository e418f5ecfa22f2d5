"""The REML projector P = V⁻¹ - V⁻¹X(X'V⁻¹X)⁻X'V⁻¹ at the estimated variances."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.kernels.storage import LowRankKernel
from gpviz.mixed.design import project_out, scale_rows
from gpviz.mixed.model import RESIDUAL, MixedModel, RandomTerm
from gpviz.mixed.variance_component import VarianceComponent, expand_kernel
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_progress

_LEVELS_PER_CHUNK = 1024


class Projector:
    """The operations on P that a fit offers.

    This class factorizes the dense V on first use, which works for every model. A solver passes the
    `dual_coefficients` if it has them, and overrides whatever its own factorization computes faster.
    """

    def __init__(
        self,
        model: MixedModel,
        components: Mapping[str, VarianceComponent],
        dual_coefficients: FloatArray | None = None,
    ) -> None:
        self.model = model
        self.components = components
        self._dual_coefficients = dual_coefficients

    @property
    def dual_coefficients(self) -> FloatArray:
        """Py."""
        if self._dual_coefficients is None:
            self._dual_coefficients = self._whitening_matrix.T @ self.whiten_columns(self.model.records.y)
        return self._dual_coefficients

    @cached_property
    def _whitening_matrix(self) -> FloatArray:
        """The records x records matrix A with A'A = P."""
        model, n_records = self.model, len(self.model.records)
        require_memory(40 * n_records**2, f"The covariance matrix of {n_records:,} records")
        residual, row_scales = model.residual, model.design.row_scales
        level_index = np.arange(n_records) if residual.level_index is None else residual.level_index
        strata = model.get_stratum_index(residual)
        covariance = expand_kernel(None, level_index) * self.components[RESIDUAL].covariance[np.ix_(strata, strata)]
        for term in model.terms:
            component, strata = self.components[term.name], model.get_stratum_index(term)
            matrix = expand_kernel(component.kernel, model.get_level_index(term))
            covariance += scale_rows(
                scale_rows(matrix * component.covariance[np.ix_(strata, strata)], row_scales).T, row_scales
            )
        inverse_factor = np.linalg.inv(np.linalg.cholesky(covariance))
        whitened_basis = np.linalg.qr(inverse_factor @ model.design.basis)[0]
        return scale_rows(project_out(whitened_basis, inverse_factor).T, row_scales).T

    def whiten_columns(self, columns: FloatArray) -> FloatArray:
        """Transform `columns`, records x k, to an array A with A'A = columns' P columns."""
        return self._whitening_matrix @ columns

    def create_kernel_whitener(self) -> Callable[[FloatArray], FloatArray]:
        """Return a function like `whiten_columns`, which need only be right for columns in the range of the kernel."""
        return self.whiten_columns

    def compute_trace(self) -> float:
        """Compute tr(PW⁻¹), W being the diagonal matrix of weights."""
        diagonal, weights = np.square(self._whitening_matrix).sum(axis=0), self.model.records.weights
        return float((diagonal if weights is None else diagonal / weights).sum())

    def compute_gcv(self) -> float:
        """Compute n y'PW⁻¹Py / tr(PW⁻¹)²."""
        squares, weights = (self.dual_coefficients / self.compute_trace()) ** 2, self.model.records.weights
        return len(squares) * float((squares if weights is None else squares / weights).sum())

    def compute_prior_variances(self, term: RandomTerm) -> FloatArray:
        """Compute the variance of each effect of `term`, levels x strata."""
        component = self.components[term.name]
        diagonal = np.ones(self.model.count_levels(term)) if component.kernel is None else component.kernel.diagonal()
        return np.outer(diagonal, component.covariance.diagonal())

    def compute_blup_variances(self, term: RandomTerm) -> FloatArray:
        """Compute the variance of each BLUP of `term`, levels x strata: c'Pc for its covariance c with the records."""
        covariance, level_index = self.components[term.name].covariance, self.model.get_level_index(term)
        if len(covariance) == 1 and level_index.min() >= 0:
            return covariance**2 * self._compute_quadratic_forms(term, None)[:, None]
        row_scales = covariance[:, self.model.get_stratum_index(term)] * (level_index >= 0)
        return np.column_stack([self._compute_quadratic_forms(term, scales) for scales in row_scales])

    def _compute_quadratic_forms(self, term: RandomTerm, row_scales: FloatArray | None) -> FloatArray:
        """Compute c'Pc for each column c of diag(`row_scales`) ZK."""
        kernel, level_index = self.components[term.name].kernel, self.model.get_level_index(term)
        whiten, n_levels = self.create_kernel_whitener(), self.model.count_levels(term)
        spans = [slice(start, start + _LEVELS_PER_CHUNK) for start in range(0, n_levels, _LEVELS_PER_CHUNK)]
        if isinstance(kernel, LowRankKernel):
            whitened_factor = whiten(scale_rows(kernel.factor[level_index], row_scales))
            chunks = (whitened_factor @ kernel.factor[span].T for span in spans)
        else:
            matrix = kernel if isinstance(kernel, np.ndarray) else expand_kernel(kernel, np.arange(n_levels))
            chunks = (whiten(scale_rows(matrix[level_index, span], row_scales)) for span in spans)
        sums = (np.square(chunk).sum(axis=0, dtype=float) for chunk in chunks)
        return np.concatenate(list(track_progress(sums, "Reliabilities", len(spans))))

"""Best linear unbiased estimates (BLUEs): the sparse equations with the levels of the first term as fixed effects.

The other terms keep given variances. The levels are nested in cohorts, which are disjoint sets of environments, and
only differences within a cohort are estimable. A unit prior on one intercept of each cohort makes the equations
nonsingular and leaves those differences unchanged.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
lazy from scipy import sparse

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.mixed.design import scale_rows
from gpviz.mixed.model import RESIDUAL, MixedModel
from gpviz.mixed.solvers.sparse_equations import SparseEquations
from gpviz.mixed.solvers.sparse_factor import SparseFactorization
from gpviz.mixed.variance_component import VarianceComponent

PRIOR_DF = 4
"""The degrees of freedom with which each stratum's error variance is shrunk towards those of the others."""

_MIN_PRIOR_SCALE = 0.01  # relative to the pooled variance; a stratum of duplicated records would pull it to 0
_TOLERANCE = 5e-3  # on the logarithms of the error variances
_MAX_ITERATIONS = 50
_MIN_PROBE_COUNT, _PROBE_ELEMENTS = 32, 2**17


@dataclass(frozen=True, eq=False)
class Blues:
    """The BLUE of each level at the mean of its cohort's environments, and its error variance within the cohort."""

    values: FloatArray
    error_variances: FloatArray


class BlueEquations:
    """The equations of `model` with its first term fixed, and the other terms at the variances in `components`.

    `cohort_index` gives each record's cohort, and `loadings` the coefficient of its level. Methods take `scales`, each
    record's error variance as a multiple of the residual variance in `components` divided by its weight.
    """

    def __init__(
        self,
        model: MixedModel,
        components: Mapping[str, VarianceComponent],
        cohort_index: IntArray,
        loadings: FloatArray,
    ) -> None:
        self._model, self._cohort_index, self._loadings = model, cohort_index, loadings
        self._equations = equations = SparseEquations(model)
        entries = equations.design.tocoo(copy=True)
        entries.data *= np.where(np.isin(entries.col, equations.term_indices[0]), loadings[entries.row], 1)
        self._design = entries.tocsr()
        self._residual_variance = components[RESIDUAL].variance
        precisions = [sparse.csr_array((len(equations.term_indices[0]),) * 2)]
        for term, sparse_term in zip(model.terms[1:], equations.terms[1:], strict=True):
            component = components[term.name]
            precision = sparse_term.build_precision(component.correlations)[0]
            precisions.append(precision * (self._residual_variance / component.variance))
        fixed_precisions = np.zeros(equations.n_fixed)
        first_rows = np.unique(cohort_index, return_index=True)[1]
        fixed_precisions[model.records.index_environments()[first_rows]] = 1
        self._prior = equations.build_prior(precisions, fixed_precisions)

    def _factorize_equations(self, scales: FloatArray) -> tuple[sparse.csr_array, SparseFactorization]:
        design = sparse.csr_array(sparse.diags_array(scales**-0.5) @ self._design)
        return design, self._equations.factorize_matrix((design.T @ design).tocsr() + self._prior)

    def compute_residuals(self, columns: FloatArray) -> FloatArray:
        """Return the weighted residuals of `columns`, records x k, as responses."""
        design, factorization = self._factorize_equations(np.ones(len(columns)))
        columns = scale_rows(columns, self._equations.row_scales)
        return columns - design @ factorization.solve_system(design.T @ columns)

    def _compute_diagnostics(self, scales: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each record's residual in units of its error's standard deviation, and its leverage."""
        design, factorization = self._factorize_equations(scales)
        y = self._equations.y / np.sqrt(scales * self._residual_variance)
        residuals = y - design @ factorization.solve_system(design.T @ y[:, None])[:, 0]
        return residuals, _estimate_leverages(design, factorization, self._model.records.line)

    def compute_studentized_residuals(self, scales: FloatArray, stratum_index: IntArray) -> FloatArray:
        """Return the externally studentized residuals; NaN for a record that the fixed effects fit exactly."""
        residuals, leverages = self._compute_diagnostics(scales)
        internal = residuals / np.sqrt(np.where(leverages < 1 - 1e-4, 1 - leverages, np.nan))
        df = np.bincount(stratum_index, 1 - leverages)[stratum_index] + PRIOR_DF
        return internal * np.sqrt((df - 1) / np.maximum(df - internal**2, 1))

    def estimate_scales(self, stratum_index: IntArray, scales: FloatArray) -> FloatArray:
        """Estimate the error variance of each stratum, as a multiple of the residual variance, starting at `scales`.

        The iteration is that of Schall (1991, Biometrika 78:719), whose fixed point is the REML estimate, with
        `PRIOR_DF` pseudo-observations at the harmonic mean of the strata.
        """
        for _ in range(_MAX_ITERATIONS):
            residuals, leverages = self._compute_diagnostics(scales[stratum_index])
            squares = scales * np.bincount(stratum_index, residuals**2)
            df = np.maximum(np.bincount(stratum_index, 1 - leverages), 0)
            prior_scale = max(1 / np.average(1 / scales, weights=df / (df + PRIOR_DF) + 1e-9), _MIN_PRIOR_SCALE)
            previous_scales, scales = scales, (squares + PRIOR_DF * prior_scale) / (df + PRIOR_DF)
            if np.abs(np.log(scales / previous_scales)).max() < _TOLERANCE:
                break
        return scales

    def estimate_levels(self, scales: FloatArray) -> Blues:
        """Solve the equations for the levels of the first term."""
        model, equations = self._model, self._equations
        records, indices = model.records, equations.term_indices[0]
        level_index = model.get_level_index(model.terms[0])
        design, factorization = self._factorize_equations(scales)
        effects = factorization.solve_system(design.T @ (equations.y / np.sqrt(scales))[:, None])[indices, 0]
        level_cohorts = np.zeros(len(indices), dtype=np.intp)
        level_cohorts[level_index] = self._cohort_index
        record_effects = self._loadings * effects[level_index]
        offsets = np.bincount(self._cohort_index, records.y - record_effects) / np.bincount(self._cohort_index)

        # Independent estimates with variances v deviate from their precision-weighted mean with variances
        # v (1 - share). Solving that for v excludes the error that a cohort's levels have in common.
        min_variances = 1 / np.bincount(level_index, records.get_weights() * self._loadings**2 / scales)
        diagonal, variances = factorization.compute_inverse_diagonal(indices), min_variances
        for _ in range(2):
            shares = 1 / variances / np.bincount(level_cohorts, 1 / variances)[level_cohorts]
            means = np.zeros((design.shape[1], len(offsets)))
            means[indices, level_cohorts] = shares
            covariances = factorization.solve_system(means)[indices, level_cohorts]
            deviations = diagonal - 2 * covariances + np.bincount(level_cohorts, shares * covariances)[level_cohorts]
            variances = np.maximum(deviations / np.maximum(1 - shares, 1e-6), min_variances)
        return Blues(effects + offsets[level_cohorts], variances * self._residual_variance)


def _estimate_leverages(design: sparse.csr_array, factorization: SparseFactorization, line: IntArray) -> FloatArray:
    """Estimate the diagonal of WC⁻¹W' from its products with signed probe vectors. It is exact for few records.

    The records of a line go to different probes, so the large elements within a line add no error.
    """
    record_count = len(line)
    probe_count = min(max(_PROBE_ELEMENTS // record_count, _MIN_PROBE_COUNT), record_count)
    rows = np.argsort(line, kind="stable")
    probe_index, signs = np.empty(record_count, dtype=np.intp), np.empty(record_count)
    probe_index[rows] = np.arange(record_count) % probe_count
    signs[rows] = np.random.default_rng(0).choice([-1.0, 1.0], record_count)
    probes = sparse.csr_array((signs, (np.arange(record_count), probe_index)))
    solutions, entries = factorization.solve_system((design.T @ probes).toarray()), design.tocoo()
    return signs * np.bincount(entries.row, entries.data * solutions[entries.col, probe_index[entries.row]])

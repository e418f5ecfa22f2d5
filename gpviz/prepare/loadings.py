"""Environment loadings: how strongly each environment expresses the genetic differences between lines.

An environment with a large error variance often has large genetic differences too. Weights from the error variances
alone would then favor the environments that separate the lines least.
"""

import numpy as np
lazy from scipy.special import chdtrc

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.prepare.cohorts import combine_indices
from gpviz.prepare.covariates import center_by_level

MIN_SHARED_LINE_COUNT = 10
"""The number of lines that an environment must share with others for its loading to be estimated."""

_MIN_ENVIRONMENT_COUNT = 3  # two environments have one covariance, which identifies only the product of two loadings
_MIN_LOADING = 0.1  # relative to the mean; lines that were grown in one environment are divided by its loading
_MIN_SPECIFIC_SHARE = 0.05  # of an environment's variance
_HETEROGENEITY_LEVEL = 0.01
_ITERATION_COUNT = 20


def estimate_loadings(y: FloatArray, line_index: IntArray, environment_index: IntArray) -> FloatArray:
    """Estimate each record's loading in the factor-analytic model y = environment + loading x line + error.

    The loading is the slope of an environment's line means on the lines' BLUPs from all other environments. The slopes
    are shrunk by empirical Bayes, and divided by their mean. If too few lines are shared, the loading is 1.
    """
    cell_index = combine_indices(environment_index, line_index)
    _, rows, record_counts = np.unique(cell_index, return_index=True, return_counts=True)
    means, lines, environments = np.bincount(cell_index, y) / record_counts, line_index[rows], environment_index[rows]
    is_used = np.bincount(lines)[lines] > 1
    is_used &= np.bincount(environments, is_used)[environments] >= MIN_SHARED_LINE_COUNT
    is_used &= np.bincount(lines, is_used)[lines] > 1
    deviations = center_by_level(means, combine_indices(environments, is_used.astype(np.intp)))
    is_used &= np.bincount(environments, is_used * np.abs(deviations))[environments] > 1e-9 * np.ptp(y)
    codes, code_index = np.unique(environments[is_used], return_inverse=True)
    loadings = np.ones(environment_index.max() + 1)
    if len(codes) >= _MIN_ENVIRONMENT_COUNT:
        loadings[codes] = _fit_loadings(deviations[is_used], lines[is_used], code_index)
    return loadings[environment_index]


def _fit_loadings(y: FloatArray, lines: IntArray, environments: IntArray) -> FloatArray:
    """Return each environment's relative loading, given one value `y` for each cell, centered by environment."""
    counts = np.bincount(environments)
    variances = np.bincount(environments, y**2) / counts
    loadings, specific_variances, offsets = np.sqrt(variances / 2), variances / 2, np.zeros(len(counts))
    for _ in range(_ITERATION_COUNT):
        precisions = (loadings**2 / specific_variances)[environments]
        scores = (loadings / specific_variances)[environments] * (y - offsets[environments])
        pev = 1 / (1 + np.bincount(lines, precisions)[lines] - precisions)
        blups = pev * (np.bincount(lines, scores)[lines] - scores)
        deviations = center_by_level(blups, environments)
        squares = np.bincount(environments, deviations**2) + 1e-12
        slopes = np.bincount(environments, deviations * y) / squares
        residual_variances = np.maximum(variances - slopes**2 * squares / counts, _MIN_SPECIFIC_SHARE * variances)
        estimates = _shrink_slopes(slopes, residual_variances / squares, np.sqrt(residual_variances))
        if estimates.mean() <= 0:
            return np.ones(len(counts))
        estimates = np.maximum(estimates, _MIN_LOADING * estimates.mean())
        loadings = np.sqrt(loadings * estimates)  # an undamped update would oscillate
        offsets = -loadings * np.bincount(environments, blups) / counts
        residuals = y - loadings[environments] * deviations
        specific_variances = np.bincount(environments, residuals**2 - loadings[environments] ** 2 * pev) / counts
        specific_variances = np.maximum(specific_variances, _MIN_SPECIFIC_SHARE * variances)
    return estimates / np.average(estimates, weights=counts)


def _shrink_slopes(slopes: FloatArray, error_variances: FloatArray, residual_sds: FloatArray) -> FloatArray:
    """Return the BLUPs of `slopes` in the meta-regression slope = mean x (1 + b x relative residual SD) + deviation.

    b is 0 if the genetic variance is constant and 1 if the heritability is, and has a standard normal prior. The
    deviations have the variance of DerSimonian and Laird (1986, Control Clin Trials 7:177) if Cochran's Q is
    significant, and are 0 otherwise.
    """
    mean = np.average(slopes, weights=1 / error_variances)
    design = np.column_stack([np.ones(len(slopes)), mean * (residual_sds / residual_sds.mean() - 1)])

    def build_hat_matrix(variances: FloatArray) -> FloatArray:
        weighted_design = design.T / variances
        return design @ np.linalg.solve(weighted_design @ design + np.diag([0, 1]), weighted_design)

    hat_matrix = build_hat_matrix(error_variances)
    q, df = (np.square(slopes - hat_matrix @ slopes) / error_variances).sum(), len(slopes) - hat_matrix.trace()
    is_heterogeneous = chdtrc(df, q) < _HETEROGENEITY_LEVEL
    variance = (q - df) / ((1 - hat_matrix.diagonal()) / error_variances).sum() if is_heterogeneous else 0
    expected = build_hat_matrix(variance + error_variances) @ slopes
    return expected + (slopes - expected) * variance / (variance + error_variances)

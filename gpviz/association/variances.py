"""Two multi-component models: several kernels for one trait, and one kernel for two traits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.kernels.storage import Kernel
from gpviz.mixed.covariance import BivariateCovariance
from gpviz.mixed.errors import ConvergenceError
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel, RandomTerm, Residual
from gpviz.mixed.result import MixedModelFit, ParameterEstimates
from gpviz.mixed.spectrum import Spectrum

MIN_HERITABILITY = 0.01
"""The heritability below which a trait's genomic correlations are undefined."""

_MAX_RESIDUAL_CORRELATION = 0.999
_MIN_RESIDUAL_VARIANCE = 1e-4  # of a standardized trait
_CORRELATION_COLUMNS = ("correlation", "se", "p", "residual_correlation", "h2_first", "h2_second")


def _get_parameters(fit: MixedModelFit) -> ParameterEstimates:
    assert fit.parameters is not None  # only the average-information solver supports these models
    return fit.parameters


def estimate_variance_proportions(kernels: Sequence[Kernel], records: Records) -> tuple[FloatArray, FloatArray]:
    """Return the proportion of the variance due to each of several `kernels`, and the estimates' covariance matrix."""
    terms = [RandomTerm(f"kernel {index}", kernel) for index, kernel in enumerate(kernels)]
    parameters = _get_parameters(fit_reml(MixedModel(records, terms)))
    total_variance = parameters.values.sum()
    proportions = parameters.values / total_variance
    jacobian = (np.eye(len(proportions)) - proportions[:, None])[:-1] / total_variance
    return proportions[:-1], jacobian @ parameters.covariance @ jacobian.T


def estimate_genetic_correlation(
    kernel: Kernel,
    line_indices: IntArray,
    values: FloatArray,
    spectrum: Spectrum | None = None,
    weights: FloatArray | None = None,
    fixed_design: FloatArray | None = None,
) -> dict[str, float]:
    """Estimate the genomic correlation by bivariate GBLUP, with the likelihood-ratio test that it is zero.

    `values` is lines x 2 for the ascending `line_indices`, with NaN for at most one value of a line. `spectrum` is
    the decomposition of `kernel` for those lines, and `weights` has the shape of `values`. `fixed_design` has a row
    for each value of the first column, and then of the second. Every result is NaN if REML does not converge.
    """
    rows, trait_index = np.nonzero(~np.isnan(values))
    record_weights = None if weights is None else weights[rows, trait_index]
    records = Records(line_indices[rows], values[rows, trait_index], environment=trait_index, weights=record_weights)
    if fixed_design is not None:
        records = replace(records, fixed_design=fixed_design[np.lexsort((rows, trait_index)).argsort()])
    # The residual correlation is estimable only from lines that have both values.
    has_residual_correlation = np.isfinite(values).all(axis=1).sum() > 2
    max_correlation = _MAX_RESIDUAL_CORRELATION if has_residual_correlation else 0
    residual = Residual(BivariateCovariance(max_correlation, _MIN_RESIDUAL_VARIANCE), trait_index, records.line)
    null_model, full_model = (
        MixedModel(records, [RandomTerm("genetic", kernel, None, BivariateCovariance(limit), trait_index)], residual)
        for limit in (0, 1)
    )
    spectrum = None if spectrum is None else spectrum.complete_basis()
    try:
        null_fit, full_fit = fit_reml(null_model, spectrum=spectrum), fit_reml(full_model, spectrum=spectrum)
        if full_fit.log_likelihood < null_fit.log_likelihood:
            full_fit = fit_reml(full_model, spectrum=spectrum, start=null_fit)
    except ConvergenceError:
        return dict.fromkeys(_CORRELATION_COLUMNS, np.nan)
    parameters = _get_parameters(full_fit)
    (*genetic_variances, correlation), (*residual_variances, residual_correlation) = parameters.values.reshape(2, 3)
    h2 = np.divide(genetic_variances, np.add(genetic_variances, residual_variances))
    standard_error = np.sqrt(max(parameters.covariance[2, 2], 0)) or np.nan
    p_value = chdtrc(1, 2 * (full_fit.log_likelihood - null_fit.log_likelihood))
    if h2.min() < MIN_HERITABILITY:
        correlation = standard_error = p_value = np.nan
    results = correlation, standard_error, p_value, residual_correlation if has_residual_correlation else np.nan, *h2
    return dict(zip(_CORRELATION_COLUMNS, results, strict=True))

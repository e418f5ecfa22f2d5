"""The precision of a stage-2 fit: each line's reliabilities, and the confidence interval of the heritability."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.kernels.storage import Kernel, LowRankKernel
from gpviz.mixed.design import WeightedDesign, sum_by_level
from gpviz.mixed.spectrum import decompose_kernel
from gpviz.mixed.two_stage import TwoStageFit
from gpviz.runtime.progress import track_progress

_Z_95 = 1.959964
_MAX_PROFILE_LINES = 1500  # above this, the likelihood is nearly quadratic and an eigendecomposition is slow
_HERITABILITY_GRID = np.linspace(0, 1, 401)
_LINES_PER_CHUNK = 1024


class Reliabilities(NamedTuple):
    """For each line, the squared correlation of two predictions with its whole genetic value, u + f + r."""

    gebv: FloatArray
    genotypic_value: FloatArray


class _QuadraticForms(NamedTuple):
    """For each line, with c the covariance of its breeding value with the records and z the mask of its records."""

    cPc: FloatArray
    cPz: FloatArray
    zPz: FloatArray


def compute_reliabilities(fit: TwoStageFit) -> Reliabilities:
    """Compute the reliability of each line's GEBV and genotypic value.

    A line's genetic variance is the variance of its GEBV, plus the PEV, plus vr. The first is c'Pc, scaled to the mean
    square that the panel's GEBVs have. Its expectation alone is imprecise where a few axes of structure hold
    much of the kernel. A GEBV also covaries with the line's r, by vr c'Pz, because its own records contain r.
    """
    forms = _compute_low_rank_forms(fit) if fit.is_low_rank else _compute_dense_forms(fit)
    vr, group_variances = fit.nonmarker_variance, np.square(fit.genetic_group_factor).sum(axis=1)
    pev = fit.genetic_variance * fit.kernel.diagonal() + group_variances - forms.cPc
    mean_square = np.square(fit.predict() - fit.fixed_effects[0]).mean()
    gebv_variances = forms.cPc * (mean_square / forms.cPc.mean() if forms.cPc.any() else 0)
    total_variances = gebv_variances + pev + vr
    return Reliabilities(
        _divide_variances((gebv_variances + vr * forms.cPz) ** 2, gebv_variances * total_variances),
        _divide_variances(gebv_variances + 2 * vr * forms.cPz + vr**2 * forms.zPz, total_variances),
    )


def _divide_variances(numerators: FloatArray, denominators: FloatArray) -> FloatArray:
    is_positive = denominators > 1e-12 * max(denominators.max(), 0)
    return np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=is_positive).clip(0, 1)


def _build_breeding_value_factor(fit: TwoStageFit) -> FloatArray:
    assert isinstance(fit.kernel, LowRankKernel)
    return np.hstack([fit.kernel.factor * np.sqrt(fit.genetic_variance), fit.genetic_group_factor])


def _compute_low_rank_forms(fit: TwoStageFit) -> _QuadraticForms:
    """Compute the forms in the space of the features. z'Pz is right only for one record, or else vr is 0."""
    lines, factor = fit.records.line, _build_breeding_value_factor(fit)
    projected = fit.covariance.apply_projector(factor[lines])
    return _QuadraticForms(
        np.einsum("ij,ij->i", factor @ (factor[lines].T @ projected), factor),
        np.bincount(lines, np.einsum("ij,ij->i", projected, factor[lines]), len(factor)),
        np.bincount(lines, fit.covariance.compute_projector_diagonal(), len(factor)),
    )


def _compute_dense_forms(fit: TwoStageFit) -> _QuadraticForms:
    lines, projector, group_factor = fit.records.line, fit.covariance.build_projector(), fit.genetic_group_factor
    tested_lines, level_index = np.unique(lines, return_inverse=True)
    if len(tested_lines) < len(lines):
        for _ in range(2):
            projector = sum_by_level(projector, level_index, len(tested_lines)).T
        lines = tested_lines
    forms = _QuadraticForms(*np.zeros((3, len(fit.kernel))))
    forms.zPz[lines] = projector.diagonal()
    for start in track_progress(range(0, len(fit.kernel), _LINES_PER_CHUNK), "Reliabilities"):
        span = slice(start, start + _LINES_PER_CHUNK)
        covariances = fit.genetic_variance * fit.kernel[span][:, lines] + group_factor[span] @ group_factor[lines].T
        projected, columns = covariances @ projector, np.flatnonzero((lines >= span.start) & (lines < span.stop))
        forms.cPc[span] = np.einsum("ij,ij->i", projected, covariances)
        forms.cPz[lines[columns]] = projected[lines[columns] - start, columns]
    return forms


def compute_heritability_interval(fit: TwoStageFit) -> tuple[float, float]:
    """Compute the 95% interval of `fit.heritability`, with the relative sizes of u and f, and of r and e, held fixed.

    It is the profile-likelihood interval, or the Wald interval for a dense kernel of over 1,500 training lines.
    """
    heritability, kernel = fit.heritability, _build_unit_kernel(fit)
    if kernel is None:
        return 0.0, 1.0
    if isinstance(kernel, np.ndarray) and len(np.unique(fit.records.line)) > _MAX_PROFILE_LINES:
        margin = _Z_95 * _compute_standard_error(fit, kernel)
        return max(heritability - margin, 0), min(heritability + margin, 1)
    supported = np.append(_find_supported_heritabilities(fit, kernel), heritability)
    return float(supported.min()), float(supported.max())


def _build_unit_kernel(fit: TwoStageFit) -> Kernel | None:
    """Build the covariance of the breeding values at unit variance among the records, or None if K is constant."""
    if fit.boundary == "genetic":
        fit = replace(fit, genetic_variance=1.0, group_variance=0.0)
    if not (variance := fit.breeding_value_variance):
        return None
    if isinstance(fit.kernel, LowRankKernel):
        return LowRankKernel.from_factor(_build_breeding_value_factor(fit) / np.sqrt(variance))
    return (fit.genetic_variance * fit.kernel + fit.genetic_group_factor @ fit.genetic_group_factor.T) / variance


def _find_supported_heritabilities(fit: TwoStageFit, unit_kernel: Kernel) -> FloatArray:
    """Return the points of `_HERITABILITY_GRID` that a likelihood-ratio test does not reject, given vr >= 0."""
    records = fit.adjust_records()
    spectrum = decompose_kernel(unit_kernel, records.line, WeightedDesign.from_records(records))
    y = records.y + fit.predict_genetic_group_effects()[records.line]
    grid = np.minimum(_HERITABILITY_GRID, 1 - 1e-6)
    min_variance = 0.0 if fit.records.error_variances is None else float(fit.records.error_variances.mean())
    log_likelihoods = spectrum.compute_heritability_likelihoods(y[:, None], grid, 1, min_variance)[:, 0]
    return _HERITABILITY_GRID[log_likelihoods >= log_likelihoods.max() - _Z_95**2 / 2]


def _compute_standard_error(fit: TwoStageFit, unit_kernel: FloatArray) -> float:
    """Compute the standard error of the heritability from the average information, by the delta method."""
    lines, duals, residual_variance = fit.records.line, fit.dual_coefficients, fit.residual_variances.mean()
    genetic_variate = (unit_kernel @ np.bincount(lines, duals, len(unit_kernel)))[lines]
    variates = np.column_stack([genetic_variate, fit.residual_variances / residual_variance * duals])
    information = variates.T @ fit.covariance.apply_projector(variates) / 2
    gradient = np.array([1 - fit.heritability, -fit.heritability]) / (fit.breeding_value_variance + residual_variance)
    return float(np.sqrt(gradient @ np.linalg.pinv(information) @ gradient))

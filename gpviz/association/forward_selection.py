"""Several markers as fixed effects in one mixed model: forward selection by BIC, and their cumulative R².

Every `y` and marker matrix here has been transformed by `Spectrum.rotate_columns`.
"""

from typing import NamedTuple

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.mixed.likelihood import LOG_RATIO_LIMIT, compute_profile_likelihood
from gpviz.mixed.spectrum import Spectrum
from gpviz.runtime.progress import check_cancelled, track_progress

MAX_SELECTED_MARKERS = 50
_REFIT_COUNT = 5  # the number of best candidates at the current variances whose variances are re-estimated
_GRID_REFINEMENT_COUNT = 7


class _JointFit(NamedTuple):
    log_likelihood: float
    variance_ratio: float


def _fit_markers_jointly(spectrum: Spectrum, y: FloatArray, markers: FloatArray) -> _JointFit:
    """Maximize the likelihood over lambda, with the columns of `markers` as fixed effects.

    This is maximum likelihood for the contrasts among lines, since REML cannot compare different fixed effects.
    """
    columns = np.column_stack([markers, y])
    grid = np.linspace(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT, 33)
    for _ in range(_GRID_REFINEMENT_COUNT):
        check_cancelled()
        ratios = spectrum.scale * np.exp(grid)
        variances = spectrum.coordinate_values + ratios[:, None]
        grams = (columns.T / variances[:, None]) @ columns
        grams += 1e-12 * grams * np.eye(columns.shape[1])  # markers may be duplicates, or fit y exactly
        residual_sums = np.linalg.cholesky(grams)[:, -1, -1] ** 2
        log_determinants = np.log(spectrum.values + ratios[:, None]).sum(axis=1) + spectrum.nullity * np.log(ratios)
        log_likelihoods = compute_profile_likelihood(residual_sums, log_determinants, spectrum.df)
        best_index = int(np.argmax(log_likelihoods))
        grid = np.linspace(grid[max(best_index - 1, 0)], grid[min(best_index + 1, len(grid) - 1)], 5)
    return _JointFit(float(log_likelihoods[best_index]), float(ratios[best_index]))


def select_markers_forward(spectrum: Spectrum, y: FloatArray, candidates: FloatArray) -> list[int]:
    """Return column indices of `candidates` in their order of entry. Selection stops when the BIC does not fall."""
    selected: list[int] = []
    current_fit = _fit_markers_jointly(spectrum, y, candidates[:, :0])
    max_steps = min(MAX_SELECTED_MARKERS, spectrum.df // 4 + 1, candidates.shape[1])
    for _ in track_progress(range(max_steps), "Forward selection"):
        gains = _compute_gains(y, candidates, selected, spectrum.coordinate_values + current_fit.variance_ratio)
        # Rounding keeps duplicate markers in their given order.
        best_indices = np.argsort(-np.round(gains / (gains.max() or 1), 8), kind="stable")[:_REFIT_COUNT]
        fits = {
            int(index): _fit_markers_jointly(spectrum, y, candidates[:, [*selected, index]])
            for index in best_indices
            if gains[index] > 0
        }
        if not fits:
            break
        best_index = max(fits, key=lambda index: round(fits[index].log_likelihood, 6))
        if 2 * (fits[best_index].log_likelihood - current_fit.log_likelihood) <= np.log(spectrum.df + 1):
            break
        selected.append(best_index)
        current_fit = fits[best_index]
    return selected


def _compute_gains(y: FloatArray, candidates: FloatArray, selected: list[int], variances: FloatArray) -> FloatArray:
    """Compute the reduction in the weighted residual sum of squares from adding each candidate to `selected`."""
    scales = 1 / np.sqrt(variances)
    whitened = candidates * scales[:, None]
    basis, total_squares = np.linalg.qr(whitened[:, selected])[0], (whitened**2).sum(axis=0)
    whitened -= basis @ (basis.T @ whitened)
    residual_squares = (whitened**2).sum(axis=0)
    is_independent = residual_squares > 1e-6 * total_squares
    return np.divide(
        ((y * scales) @ whitened) ** 2, residual_squares, out=np.zeros(len(whitened.T)), where=is_independent
    )


def compute_cumulative_r2(spectrum: Spectrum, y: FloatArray, markers: FloatArray) -> FloatArray:
    """Compute 1 - exp(-2 (log L - log L0) / n) for the first 1, 2, ... `markers`. L0 has the kinship alone."""
    fits = [_fit_markers_jointly(spectrum, y, markers[:, :count]) for count in range(markers.shape[1] + 1)]
    log_likelihoods = np.array([fit.log_likelihood for fit in fits])
    return 1 - np.exp(-2 * (log_likelihoods[1:] - log_likelihoods[0]) / (spectrum.df + 1))

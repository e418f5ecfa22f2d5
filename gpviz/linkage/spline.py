"""Penalised cubic regression splines for a Normal or Gamma response, smoothed by generalised cross-validation (GCV).

The model is that of `mgcv::gam(y ~ s(x, bs = "cr"))`, with a log link for Gamma. Both families then have constant
working weights, so one orthonormal basis that diagonalises the penalty is reused for every smoothing parameter.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray

_MAX_KNOTS = 10
_BINS_PER_KNOT_INTERVAL = 48  # the fit uses sums over bins of x, so its iterations do not scale with the data size
_MIN_POINTS = 12
_PENALTY_GRID_SIZE = 21
_Z_95 = 1.959964


@dataclass(frozen=True, eq=False)
class Spline:
    """A fitted natural cubic spline, parameterised by its values at the knots."""

    knots: FloatArray
    knot_values: FloatArray  # on the link scale
    covariance_factor: FloatArray  # L, where LL' is the Bayesian covariance of `knot_values`
    has_log_link: bool
    degrees_of_freedom: float
    adjusted_r2: float

    def evaluate_curve(self, x: FloatArray | None = None) -> pd.DataFrame:
        """Return columns x, fitted, lower and upper (the 95% band) at `x`, by default a grid over the data range."""
        x = np.linspace(self.knots[0], self.knots[-1], 100) if x is None else x
        basis = _build_basis(x, self.knots)
        standard_errors = np.linalg.norm(basis @ self.covariance_factor, axis=1)
        link_values = basis @ self.knot_values + np.outer([0, -_Z_95, _Z_95], standard_errors)
        fitted, lower, upper = np.exp(np.minimum(link_values, 50)) if self.has_log_link else link_values
        return pd.DataFrame({"x": x, "fitted": fitted, "lower": lower, "upper": upper})


def fit_spline(
    x: FloatArray, y: FloatArray, family: Literal["normal", "gamma"] = "normal", *, count_ties: bool = False
) -> Spline | None:
    """Fit the mean of `y` as a smooth function of `x`. Return None if there are too few points or distinct `x` values.

    `family="gamma"` requires `y` > 0. Knots are at quantiles of the distinct values of `x`, as in mgcv, or at quantiles
    of all its values if `count_ties` is true.
    """
    if len(x) < _MIN_POINTS:
        return None
    knot_candidates = x.round(6) if count_ties else np.unique(x.round(6))
    probabilities = np.linspace(0, 1, min(_MAX_KNOTS, len(knot_candidates), len(x) // 3))
    knots = np.unique(np.quantile(knot_candidates, probabilities, method="nearest" if count_ties else "linear"))
    if len(knots) < 3:
        return None
    bin_indices = np.rint(np.interp(x, knots, np.arange(len(knots)) * _BINS_PER_KNOT_INTERVAL)).astype(np.int64)
    counts = np.bincount(bin_indices)
    mean_x, mean_y, mean_y_squared = (
        np.bincount(bin_indices, values)[counts > 0] / counts[counts > 0] for values in (x, y, y * y)
    )
    counts, n, is_gamma = counts[counts > 0], len(x), family == "gamma"
    deviance_constant = -n - np.log(y).sum() if is_gamma else y @ y

    basis = _build_basis(mean_x, knots)
    whitening = np.linalg.inv(np.linalg.cholesky((basis.T * counts) @ basis + 1e-9 * np.eye(len(knots)))).T
    differences, curvature = _build_curvature_matrices(knots)
    roughness, rotation = np.linalg.eigh(whitening.T @ differences.T @ curvature[1:-1] @ whitening)
    roughness[:2] = 0  # linear functions are not penalised
    reparameterization = whitening @ rotation
    basis = basis @ reparameterization

    penalty_bounds = np.array([0.01 / roughness[-1], 1e3 / max(roughness[2], 1e-12 * roughness[-1])])
    for _ in range(2):  # a coarse grid of smoothing parameters, then a fine grid around its GCV minimum
        penalties = np.geomspace(penalty_bounds[0], penalty_bounds[1], _PENALTY_GRID_SIZE)
        shrinkage = 1 / (1 + np.outer(penalties, roughness.clip(0)))
        if is_gamma:
            coefficients = _fit_gamma_coefficients(basis, counts, mean_y, shrinkage)
        else:
            coefficients = shrinkage * ((counts * mean_y) @ basis)
        link_values = coefficients @ basis.T
        fitted = np.exp(link_values) if is_gamma else link_values
        bin_deviances = mean_y / fitted + link_values if is_gamma else fitted * (fitted - 2 * mean_y)
        degrees_of_freedom = shrinkage.sum(axis=1)
        best_index = np.argmin((deviance_constant + bin_deviances @ counts) / (n - degrees_of_freedom) ** 2)
        penalty_bounds = penalties[np.clip([best_index - 1, best_index + 1], 0, _PENALTY_GRID_SIZE - 1)]

    fitted, residual_df = fitted[best_index], n - degrees_of_freedom[best_index]
    squared_errors = np.maximum(mean_y_squared - 2 * mean_y * fitted + fitted**2, 0)
    dispersion = (squared_errors / fitted**2 if is_gamma else squared_errors) @ counts / residual_df
    y_variance = y.var(ddof=1)
    has_variance = y_variance > 1e-12 * mean_y_squared.max()
    return Spline(
        knots=knots,
        knot_values=reparameterization @ coefficients[best_index],
        covariance_factor=reparameterization * np.sqrt(dispersion * shrinkage[best_index]),
        has_log_link=is_gamma,
        degrees_of_freedom=float(degrees_of_freedom[best_index]),
        adjusted_r2=float(1 - squared_errors @ counts / residual_df / y_variance) if has_variance else np.nan,
    )


def _fit_gamma_coefficients(
    basis: FloatArray, counts: FloatArray, mean_y: FloatArray, shrinkage: FloatArray
) -> FloatArray:
    """Fit the Gamma model by Fisher scoring, with one row of coefficients for each row of `shrinkage`.

    The iteration starts at the maximum of `mean_y`, because steps from above the data do not overshoot.
    """
    weighted_basis = basis * counts[:, None]
    coefficients = np.tile(np.log(mean_y.max()) * weighted_basis.sum(axis=0), (len(shrinkage), 1))
    for _ in range(100):
        working_residuals = mean_y * np.exp(-coefficients @ basis.T) - 1
        step = shrinkage * (coefficients + working_residuals @ weighted_basis) - coefficients
        step_rms = np.linalg.norm(step, axis=1, keepdims=True) / np.sqrt(counts.sum())  # on the link scale
        coefficients += step / np.maximum(step_rms, 1)
        if step_rms.max() < 1e-4:
            break
    return coefficients


def _build_curvature_matrices(knots: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the matrices that map a natural spline's values at `knots` to its second differences and derivatives."""
    widths = np.diff(knots)
    differences = np.diff(np.diff(np.eye(len(knots)), axis=0) / widths[:, None], axis=0)
    tridiagonal = np.diag((widths[:-1] + widths[1:]) / 3) + np.diag(widths[1:-1] / 6, 1) + np.diag(widths[1:-1] / 6, -1)
    curvature = np.zeros((len(knots), len(knots)))
    curvature[1:-1] = np.linalg.solve(tridiagonal, differences)
    return differences, curvature


def _build_basis(x: FloatArray, knots: FloatArray) -> FloatArray:
    """Return the matrix that maps a natural spline's values at `knots` to its values at `x`."""
    intervals = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
    widths = np.diff(knots)[intervals, None]
    right_weight = (x - knots[intervals])[:, None] / widths
    left_weight, identity, curvature = 1 - right_weight, np.eye(len(knots)), _build_curvature_matrices(knots)[1]
    cubic_terms = (left_weight**3 - left_weight) * curvature[intervals]
    cubic_terms += (right_weight**3 - right_weight) * curvature[intervals + 1]
    return left_weight * identity[intervals] + right_weight * identity[intervals + 1] + cubic_terms * widths**2 / 6

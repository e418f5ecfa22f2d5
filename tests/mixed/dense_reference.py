"""Textbook REML formulas on the full covariance matrix, which share no code with the solvers."""

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize


def compute_projector(covariance, design):
    """Compute P = V⁻¹ - V⁻¹X(X'V⁻¹X)⁻X'V⁻¹."""
    inverse = np.linalg.inv(covariance)
    return inverse - inverse @ design @ np.linalg.pinv(design.T @ inverse @ design, rcond=1e-11) @ design.T @ inverse


def compute_log_likelihood(covariance, design, y):
    """Compute the normal log density of the orthonormal error contrasts of `y`."""
    contrasts = null_space(design.T)
    variance, values = contrasts.T @ covariance @ contrasts, contrasts.T @ y
    quadratic = values @ np.linalg.solve(variance, values)
    return -(len(values) * np.log(2 * np.pi) + np.linalg.slogdet(variance)[1] + quadratic) / 2


def maximize_objective(objective, start, bounds=None):
    """Return the maximizer of `objective` and its maximum, by L-BFGS-B."""
    optimum = minimize(lambda x: -objective(x), start, bounds=bounds, method="L-BFGS-B", options={"ftol": 1e-13})
    return optimum.x, -optimum.fun


def compute_profile_likelihood(kernel, design, y, ratio):
    """Compute the log likelihood for V = vg (`kernel` + `ratio` I) at the optimal vg."""
    covariance = kernel + ratio * np.eye(len(y))
    genetic_variance = y @ compute_projector(covariance, design) @ y / (len(y) - design.shape[1])
    return compute_log_likelihood(genetic_variance * covariance, design, y)

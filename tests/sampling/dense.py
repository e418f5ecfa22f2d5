"""Dense reference implementations of the training-set design criteria."""

import numpy as np


def compute_projection(kernel, train_indices, variance_ratio):
    """Return the REML projection matrix P for a model with an intercept."""
    inverse = np.linalg.inv(kernel[np.ix_(train_indices, train_indices)] + variance_ratio * np.eye(len(train_indices)))
    return inverse - np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()


def compute_contrast_variances(kernel, train_indices, variance_ratio, contrasts):
    """Return the explained variance b'Pb and the prior variance c'Kc for each column c of `contrasts`."""
    b, projection = kernel[train_indices] @ contrasts, compute_projection(kernel, train_indices, variance_ratio)
    return np.diag(b.T @ projection @ b), np.diag(contrasts.T @ kernel @ contrasts)


def compute_mean_cd(kernel, train_indices, variance_ratio, target_indices=None):
    """Return the CDmean criterion of Rincent et al. (2012) over the targets outside the training set."""
    n = len(kernel)
    scored_indices = np.setdiff1d(np.arange(n) if target_indices is None else target_indices, train_indices)
    contrasts = (np.eye(n) - 1 / n)[:, scored_indices]
    return np.mean(np.divide(*compute_contrast_variances(kernel, train_indices, variance_ratio, contrasts)))


def build_target_contrasts(n_lines, target_indices):
    """Return one column for each target: its difference from the mean of the targets and the panel mean."""
    mean_weights = (np.isin(np.arange(n_lines), target_indices) + 1 / n_lines) / (len(target_indices) + 1)
    return np.eye(n_lines)[:, target_indices] - mean_weights[:, None]


def compute_astle_balding_kinship(dosages):
    p = dosages.mean(axis=0) / 2
    standardized = (dosages - 2 * p) / np.sqrt(2 * p * (1 - p))
    return standardized @ standardized.T / dosages.shape[1]

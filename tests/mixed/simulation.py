"""Simulated inputs for the solver tests."""

import numpy as np

from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel


def fit_gblup(kernel, records, **options):
    return fit_reml(MixedModel.from_kernel(records, kernel), **options)


def simulate_kernel(n_lines, n_features, h2):
    """Return a kernel with two groups and a duplicate line, and a trait of unit variance."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_lines, n_features)) + 0.5 * rng.normal(size=(2, n_features))[np.arange(n_lines) % 2]
    X[1] = X[0]
    X -= X.mean(axis=0)
    return X @ X.T / n_features, 7 + _simulate_trait(X, h2, rng)


def simulate_features(n_lines, n_features, h2=0.5):
    """Return centered features with a duplicate and a constant column, and a trait of unit variance."""
    rng = np.random.default_rng(0)
    X = rng.binomial(2, 0.3, (n_lines, n_features)).astype(float)
    X[:, 1], X[:, 2] = X[:, 0], 0
    X -= X.mean(axis=0)
    return X, 50 + _simulate_trait(X, h2, rng)


def _simulate_trait(X, h2, rng):
    genetic_values = X @ rng.normal(size=X.shape[1])
    return h2**0.5 * genetic_values / genetic_values.std() + (1 - h2) ** 0.5 * rng.normal(size=len(X))

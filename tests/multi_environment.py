"""Simulated tables of several environments or traits, with known genetic values."""

import numpy as np
import pandas as pd

import gpviz

ENVIRONMENTS = ["Dry", "North", "South", "West"]


def simulate_genotypes(rng, line_count, marker_count):
    """Return dosages, and features whose cross-products have a mean diagonal of 1."""
    founders = 2 * rng.integers(2, size=(6, marker_count))
    origins = rng.integers(6, size=(line_count, marker_count // 10)).repeat(10, axis=1)
    dosages = np.take_along_axis(founders, origins, axis=0)
    line_ids = pd.Index([f"L{index:03}" for index in range(line_count)], name="line")
    features = (dosages - dosages.mean(axis=0)) / np.sqrt(dosages.var(axis=0).sum())
    return pd.DataFrame(dosages, line_ids, [f"m{index}" for index in range(marker_count)]), features


def simulate_sparse_trial(line_count=100):
    """Return genotypes, half of the cells, and the true values. "Dry" ranks the lines against the others."""
    rng = np.random.default_rng(0)
    genotypes, features = simulate_genotypes(rng, line_count, 120)
    values = features @ (rng.normal(size=(120, 1)) * [-1, 1, 1, 1] + 0.3 * rng.normal(size=(120, 4)))
    truth = pd.DataFrame(
        values + np.array([5, 10, 12, 20]), genotypes.index, pd.Index(ENVIRONMENTS, name="environment")
    )
    is_observed = rng.permuted(np.tile([True, True, False, False], (line_count, 1)), axis=1)
    plots = (truth + 0.7 * rng.normal(size=truth.shape)).where(is_observed).stack().dropna()
    return genotypes, plots.round(4).rename("yield").reset_index(), truth


def load_trial(genotypes, plots):
    return gpviz.load(genotypes, phenotypes=plots, env_column="environment")


def simulate_two_traits(genetic_correlation, error_correlation, line_count=150):
    """Return genotypes, the traits "costly" and "cheap" from the same plots, and the true values of the first."""
    rng = np.random.default_rng(0)
    genotypes, features = simulate_genotypes(rng, line_count, 200)

    def draw_pairs(correlation, count):
        return rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], count)

    values = features @ draw_pairs(genetic_correlation, 200)
    table = values + draw_pairs(error_correlation, line_count) * [1, 0.6]
    phenotypes = pd.DataFrame(table, genotypes.index, ["costly", "cheap"]).reset_index()
    return genotypes, phenotypes, pd.Series(values[:, 0], genotypes.index)

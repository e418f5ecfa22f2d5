"""Simulated field trials: true genetic values plus environment, block, GxE and plot error terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.core.phenotypes import Phenotypes
from gpviz.simulation.config import Trait, Trial
from gpviz.simulation.traits import Architecture, standardize_columns

_ENVIRONMENT_SD, _BLOCK_SD = 1.5, 0.3  # In genetic standard deviations.
_AR1_CORRELATION = 0.7


def simulate_phenotypes(
    genotypes: Genotypes,
    line_indices: IntArray,
    traits: Sequence[Trait],
    architectures: Sequence[Architecture],
    trial: Trial,
    seed: int,
) -> tuple[Phenotypes, pd.DataFrame | None]:
    """Simulate one record per block and environment of `trial` for each line in `line_indices`.

    Also return the true GxE effects of all lines, as `SimulationTruth.gxe`.
    """
    n_environments, n_blocks, n_lines = max(len(trial.environments), 1), trial.blocks, len(line_indices)
    # The line index of each plot, as environments x blocks x plots. A block consists of complete rows.
    plot_lines = np.broadcast_to(line_indices, (n_environments, n_blocks, n_lines))
    n_columns = int(np.ceil(np.sqrt(n_lines * n_blocks)))
    rows_per_block = -(-n_lines // n_columns)
    environment, block, plot = np.indices(plot_lines.shape)
    row, column = block * rows_per_block + plot // n_columns, plot % n_columns
    layout: dict[str, Any] = {}
    if trial.environments:
        layout["environment"] = np.array(trial.environments, dtype=object)[environment]
    if n_blocks > 1:
        plot_lines = np.random.default_rng([seed, 3]).permuted(plot_lines, axis=2)
        layout |= {"block": (block + 1).astype(str).astype(object), "row": row + 1.0, "column": column + 1.0}

    values = {}
    gxe_columns: dict[tuple[str, str], FloatArray] = {}
    for trait_index, (trait, architecture) in enumerate(zip(traits, architectures, strict=True)):
        rng = np.random.default_rng([seed, 4, trait_index])
        mean_error_variance = (1 - trait.h2) / trait.h2
        gxe_fraction = trial.interaction if n_environments > 1 and trial.correlations is None else 0
        error = rng.normal(size=plot_lines.shape)
        if trial.spatial:
            trend = _sample_ar1_field(n_environments, n_blocks * rows_per_block, n_columns, rng)
            error = np.sqrt(1 - trial.spatial) * error + np.sqrt(trial.spatial) * trend[environment, row, column]
        error_sd = np.sqrt(mean_error_variance * (1 - gxe_fraction) * n_environments * n_blocks)
        records = architecture.values[plot_lines] + error_sd * error
        if n_environments > 1:
            # GxE arises from environment-specific effects of the same QTL, so it is heritable.
            gxe_effects = rng.normal(size=(len(architecture.qtl_indices), n_environments))
            gxe = standardize_columns(genotypes.block(architecture.qtl_indices) @ gxe_effects)
            if trial.correlations is None:
                gxe *= np.sqrt(mean_error_variance * gxe_fraction * n_environments)
            else:
                gxe = _correlate_environments(architecture.values, gxe, np.array(trial.correlations))
            gxe_columns |= {
                (trait.name, name): trait.sd * gxe[:, index] for index, name in enumerate(trial.environments)
            }
            records += gxe[plot_lines, environment]
            records += _ENVIRONMENT_SD * standardize_columns(rng.normal(size=n_environments))[environment]
        if n_blocks > 1:
            records += _BLOCK_SD * standardize_columns(rng.normal(size=(n_blocks, n_environments)))[block, environment]
        values[trait.name] = (trait.mean + trait.sd * records).ravel()
    layout = {"line": genotypes.line_ids.to_numpy()[plot_lines], **layout}
    phenotypes = Phenotypes(pd.DataFrame({name: array.ravel() for name, array in layout.items()}), pd.DataFrame(values))
    if 0 < trial.environments_per_line < n_environments:
        is_grown = np.zeros((genotypes.n_lines, n_environments), dtype=bool)
        is_grown[line_indices] = _sample_sparse_design(n_lines, trial, seed)
        phenotypes = phenotypes.select_rows(is_grown[plot_lines, environment].ravel())
    return phenotypes, pd.DataFrame(gxe_columns, index=genotypes.line_ids) if gxe_columns else None


def _correlate_environments(values: FloatArray, scores: FloatArray, correlations: FloatArray) -> FloatArray:
    """Return GxE effects that average to 0 for each line, and give `values` + GxE the matrix of `correlations`.

    `scores` is lines x environments. The correlations are exact if its rank is full after regression on `values`.
    """
    G = correlations / correlations.mean()  # so that the mean over the environments has a variance of 1
    slopes = G.mean(axis=1)
    left, _, right = np.linalg.svd(scores - np.outer(values, values @ scores / len(values)), full_matrices=False)
    eigenvalues, eigenvectors = np.linalg.eigh(G - np.outer(slopes, slopes))
    root = eigenvectors * np.sqrt(np.where(eigenvalues > 1e-12, eigenvalues, 0)) @ eigenvectors.T
    return np.outer(values, slopes - 1) + np.sqrt(len(values)) * left @ right @ root


def _sample_sparse_design(n_lines: int, trial: Trial, seed: int) -> BoolArray:
    """Return a lines x environments mask, in which the environments differ in size by at most one line."""
    rng, is_grown = np.random.default_rng([seed, 6]), np.zeros((n_lines, len(trial.environments)), dtype=bool)
    is_grown[: trial.checks] = True
    sizes = np.zeros(len(trial.environments))
    for line_index in range(trial.checks, n_lines):
        chosen = np.argsort(sizes + rng.random(len(sizes)))[: trial.environments_per_line]
        is_grown[line_index, chosen] = True
        sizes[chosen] += 1
    return is_grown


def _sample_ar1_field(n_environments: int, n_rows: int, n_columns: int, rng: np.random.Generator) -> FloatArray:
    """Sample an AR1 x AR1 random field with unit variance for each environment."""
    row_factor, column_factor = (
        np.linalg.cholesky(_AR1_CORRELATION ** np.abs(np.subtract.outer(np.arange(size), np.arange(size))))
        for size in (n_rows, n_columns)
    )
    return row_factor @ rng.normal(size=(n_environments, n_rows, n_columns)) @ column_factor.T

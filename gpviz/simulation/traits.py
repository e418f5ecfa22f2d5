"""True genetic values from QTL that are sampled among the markers, with additive, dominance and epistatic effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import SimulationTruth
from gpviz.core.genotypes import Genotypes
from gpviz.kernels.dominance import compute_dominance_deviations
from gpviz.simulation.config import Trait
lazy from gpviz.linkage.tagging import compute_tagging_degree

_MIN_QTL_MAF = 0.05
_TAGGING_QUANTILE = 0.2  # "weak" and "strong" are the lowest and highest quintiles of the degree of tagging.


@dataclass(frozen=True, eq=False)
class Architecture:
    """The QTL of one trait, scaled so that `values` has mean 0 and variance 1 over the lines."""

    qtl_indices: IntArray
    effects: FloatArray  # The additive effect of one copy of the counted allele.
    values: FloatArray  # The genetic value of each line.


def standardize_columns(values: FloatArray) -> FloatArray:
    """Scale the columns of `values` to mean 0 and variance 1. A constant column becomes 0."""
    centred = values - values.mean(axis=0)
    return centred / np.maximum(centred.std(axis=0), 1e-12)


def sample_architectures(genotypes: Genotypes, traits: Sequence[Trait], seed: int) -> list[Architecture]:
    """Sample the architecture of each of `traits`, using a separate random stream for each."""
    first, *others = (
        _sample_architecture(genotypes, trait, np.random.default_rng([seed, 2, index]))
        for index, trait in enumerate(traits)
    )
    pairs = zip(others, traits[1:], strict=True)
    return [first, *(_add_pleiotropy(architecture, first, trait.correlation) for architecture, trait in pairs)]


def _find_eligible_markers(genotypes: Genotypes, trait: Trait) -> IntArray:
    """Return the indices of the markers that can be QTL. The MAF limit is ignored if fewer than `n_qtl` meet it."""
    indices = np.flatnonzero(genotypes.maf >= _MIN_QTL_MAF)
    if len(indices) < trait.n_qtl:
        indices = np.arange(genotypes.n_markers)
    if trait.tagging == "any":
        return indices
    tagging_degree = compute_tagging_degree(genotypes)[indices]
    order = np.argsort(tagging_degree if trait.tagging == "weak" else -tagging_degree, kind="stable")
    return indices[order[: max(int(len(indices) * _TAGGING_QUANTILE), trait.n_qtl)]]


def _sample_architecture(genotypes: Genotypes, trait: Trait, rng: np.random.Generator) -> Architecture:
    shuffled_indices = rng.permutation(_find_eligible_markers(genotypes, trait))
    qtl_indices = shuffled_indices[: trait.n_qtl]
    dosages, effects = genotypes.block(qtl_indices), rng.normal(size=len(shuffled_indices))[: len(qtl_indices)]
    if major_fractions := trait.major_qtl_fractions:
        qtl_maf = genotypes.maf[qtl_indices]
        major_qtl = np.flatnonzero(qtl_maf >= np.median(qtl_maf))[: len(major_fractions)]
        signs, effects[major_qtl] = np.sign(effects[major_qtl]), 0
        effects *= np.sqrt(1 - sum(major_fractions)) / (dosages @ effects).std()
        effects[major_qtl] = signs * np.sqrt(major_fractions) / dosages[:, major_qtl].std(axis=0)
    effects *= np.sqrt(max(1 - trait.epistasis - trait.dominance, 0)) / max((dosages @ effects).std(), 1e-12)
    values = dosages @ effects
    if trait.epistasis:
        # The QTL are in random order, and each interacts with its neighbour in that order.
        interactions = (dosages * np.roll(dosages, 1, axis=1)) @ rng.normal(size=len(qtl_indices))
        residuals, _ = _compute_residuals(interactions, values)
        values = values + np.sqrt(trait.epistasis) * standardize_columns(residuals)
    if trait.dominance:
        # The dominance effects have a positive mean, which gives heterosis.
        deviations = compute_dominance_deviations(dosages) @ rng.normal(0.5, size=len(qtl_indices))
        residuals, _ = _compute_residuals(deviations, values)
        values = values + np.sqrt(trait.dominance) * standardize_columns(residuals)
    return Architecture(qtl_indices, effects, values)


def _compute_residuals(y: FloatArray, x: FloatArray) -> tuple[FloatArray, float]:
    """Regress `y` on the centred vector `x`, and return the residuals and the slope."""
    slope = y @ x / max(x @ x, 1e-12)
    return y - slope * x, slope


def _add_pleiotropy(architecture: Architecture, reference: Architecture, correlation: float) -> Architecture:
    """Add the QTL of `reference` to `architecture`, weighted to give exactly `correlation` among the lines."""
    if not correlation:
        return architecture
    residuals, slope = _compute_residuals(architecture.values, reference.values)
    weight = np.sqrt(1 - correlation**2) / max(residuals.std(), 1e-12)
    reference_weight = correlation - weight * slope
    all_indices = np.concatenate([architecture.qtl_indices, reference.qtl_indices])
    all_effects = np.concatenate([weight * architecture.effects, reference_weight * reference.effects])
    qtl_indices, inverse = np.unique(all_indices, return_inverse=True)
    values = weight * architecture.values + reference_weight * reference.values
    return Architecture(qtl_indices, np.bincount(inverse, all_effects), values)


def build_truth(
    genotypes: Genotypes, traits: Sequence[Trait], architectures: Sequence[Architecture]
) -> SimulationTruth:
    """Tabulate the true genetic values and QTL effects in the units of each trait."""
    values, qtl_indices, effects = {}, [], []
    for trait, architecture in zip(traits, architectures, strict=True):
        values[trait.name] = trait.mean + trait.sd * architecture.values
        order = np.argsort(architecture.qtl_indices)
        qtl_indices.append(architecture.qtl_indices[order])
        effects.append(trait.sd * architecture.effects[order])
    qtl = genotypes.markers.iloc[np.concatenate(qtl_indices)].reset_index()
    qtl = qtl.assign(trait=np.repeat(list(values), list(map(len, qtl_indices))), effect=np.concatenate(effects))
    columns = ["trait", "marker", "chromosome", "position", "effect"]
    return SimulationTruth(pd.DataFrame(values, index=genotypes.line_ids), qtl[columns])

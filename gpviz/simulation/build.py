"""Construction of a `Dataset` from a `SimulationConfig`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.core.dataset import Dataset, SimulationTruth
from gpviz.core.genotypes import MISSING_CALL, Genotypes
from gpviz.core.phenotypes import Phenotypes
from gpviz.core.receipt import DropReason, Receipt
from gpviz.runtime.memory import require_memory
from gpviz.simulation.config import SimulationConfig
from gpviz.simulation.field import simulate_phenotypes
from gpviz.simulation.hybrids import cross_parents, replace_heterozygous_calls, sample_tested_hybrids
from gpviz.simulation.population import assign_line_groups, simulate_genotypes
from gpviz.simulation.traits import build_truth, sample_architectures


def build(config: SimulationConfig) -> Dataset:
    """Simulate the dataset that `config` describes. The genotypes are cached independently of the traits."""
    genotypes, groups = simulate_genotypes(config.panel, config.seed), assign_line_groups(config.panel)
    record_count = (config.hybrids or len(groups)) * max(len(config.trial.environments), 1) * config.trial.blocks
    max_qtl_count = min(2 * max(trait.n_qtl for trait in config.traits), genotypes.n_markers)
    required_bytes = record_count * (300 + 16 * len(config.traits)) + 24 * len(groups) * max_qtl_count
    require_memory(required_bytes, "This simulation")
    is_candidate, pedigree = _select_candidates(groups, config.candidates), None
    if config.hybrids:
        genotypes = replace_heterozygous_calls(genotypes, config.seed)
        phenotypes, truth, pedigree = _simulate_hybrid_trial(config, genotypes, groups, is_candidate)
    else:
        phenotypes, truth = _simulate_trial(config, genotypes, np.flatnonzero(~is_candidate))
    return Dataset(
        genotypes=_mask_calls(genotypes, config.missing, config.seed) if config.missing else genotypes,
        receipt=_build_receipt(config, genotypes),
        phenotypes=phenotypes,
        user_groups=groups if len(config.panel.groups) > 1 else None,
        pedigree=pedigree,
        truth=truth,
        name=config.name,
        is_simulated=True,
    )


def _simulate_trial(
    config: SimulationConfig, genotypes: Genotypes, tested_indices: IntArray
) -> tuple[Phenotypes, SimulationTruth]:
    architectures = sample_architectures(genotypes, config.traits, config.seed)
    phenotypes, gxe = simulate_phenotypes(
        genotypes, tested_indices, config.traits, architectures, config.trial, config.seed
    )
    return phenotypes, replace(build_truth(genotypes, config.traits, architectures), gxe=gxe)


def _simulate_hybrid_trial(
    config: SimulationConfig, parents: Genotypes, groups: pd.Series, is_candidate: BoolArray
) -> tuple[Phenotypes, SimulationTruth, pd.DataFrame]:
    """Return the records of the tested hybrids, the truth of all hybrids, and the pedigree of the tested ones."""
    # The hybrids are genotyped only at the markers that can be QTL, which are sampled in the parents.
    architectures = sample_architectures(parents, config.traits, config.seed)
    marker_indices = np.unique(np.concatenate([architecture.qtl_indices for architecture in architectures]))
    hybrids, pedigree = cross_parents(parents, groups, marker_indices)
    tested_indices = sample_tested_hybrids(pedigree, parents.line_ids[is_candidate], config.hybrids, config.seed)
    traits = tuple(replace(trait, tagging="any") for trait in config.traits)
    phenotypes, truth = _simulate_trial(replace(config, traits=traits), hybrids, tested_indices)
    return replace(phenotypes, layout=phenotypes.layout.join(pedigree, on="line")), truth, pedigree.iloc[tested_indices]


def _select_candidates(groups: pd.Series, count: int) -> BoolArray:
    """Return a mask of `count` lines, taken from the end of each group in proportion to its size."""
    grouped = groups.groupby(groups)
    reverse_quantile = (grouped.cumcount(ascending=False) + 0.5) / grouped.transform("size")
    return reverse_quantile.rank(method="first").to_numpy() <= count


def _mask_calls(genotypes: Genotypes, missing_rate: float, seed: int) -> Genotypes:
    """Set calls to missing, at per-marker rates from a Beta distribution with mean `missing_rate`."""
    rng, calls = np.random.default_rng([seed, 5]), genotypes.read_calls()
    marker_rates = rng.beta(1, 1 / missing_rate - 1, genotypes.n_markers).astype(np.float32)
    for indices in genotypes.iter_index_chunks():
        block = calls[indices[0] : indices[-1] + 1]
        block[rng.random(block.shape, dtype=np.float32) < marker_rates[indices, None]] = MISSING_CALL
    phase = genotypes.read_phase().T if genotypes.has_phase else None
    return Genotypes.from_array(calls.T, genotypes.line_ids, genotypes.markers, phase=phase)


def _build_receipt(config: SimulationConfig, genotypes: Genotypes) -> Receipt:
    requested_count, seed = config.panel.genome.n_markers, config.seed
    trait_clauses = [
        t"{trait.name}: heritability {trait.h2:g}, {min(trait.n_qtl, genotypes.n_markers):,} QTL"
        + (t" in addition to those of the first trait" if trait.correlation else t"")
        for trait in config.traits
    ]
    return (
        Receipt(genotypes.n_lines, requested_count)
        .record_dropped_markers(DropReason("fixed_by_drift", t"fixed by drift"), requested_count - genotypes.n_markers)
        .add_note("simulated_source", "Source", t"Simulated with seed {seed}, so the true genetic values are known.")
        .add_note("simulated_coding", "Coding", t"Diploid: 0, 1 or 2 copies of the counted allele.")
        .add_note("simulated_traits", "Traits", t"{trait_clauses:join ; }.")
    )

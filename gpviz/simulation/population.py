"""Forward-time simulation of a panel's genotypes from founders in linkage equilibrium."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.errors import InputError
from gpviz.messages import Option
from gpviz.runtime.cache import cached
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import check_cancelled, track_progress
from gpviz.simulation.config import Epoch, Group, Panel
from gpviz.simulation.meiosis import Meiosis, pack_alleles, unpack_alleles

_LOCI_PER_MARKER = 2.5  # Drift fixes many loci, and markers are sampled from those that still segregate.
_MAX_BATCH_LOCI = 2**17
_CENTROMERE_RATE = 0.1  # The recombination rate at the chromosome midpoint, relative to the mean rate.


def to_genetic_fraction(physical_fraction: FloatArray) -> FloatArray:
    """Convert a relative physical position to a relative genetic position, with few crossovers near the midpoint."""
    x = 2 * physical_fraction - 1
    return (1 + _CENTROMERE_RATE * x + (1 - _CENTROMERE_RATE) * x**3) / 2


@dataclass(frozen=True, eq=False)
class PopulationSimulator:
    """A mating simulator. Parents are sampled from `pedigree_rng`, so that chromosome batches share one pedigree."""

    meiosis: Meiosis
    pedigree_rng: np.random.Generator

    def simulate_founders(self, size: int) -> IntArray:
        """Return `size` unrelated plants, with allele frequencies from Beta(0.8, 0.8) scaled to [0.05, 0.95]."""
        rng, n_loci = self.meiosis.rng, len(self.meiosis.morgans)
        thresholds = (256 * (0.05 + 0.9 * rng.beta(0.8, 0.8, n_loci))).astype(np.uint8)
        return pack_alleles(rng.integers(256, size=(size, 2, n_loci), dtype=np.uint8) < thresholds)

    def simulate_drift(self, plants: IntArray, epoch: Epoch) -> IntArray:
        """Advance `plants` through `epoch` under the Wright-Fisher model, with a random parent for each gamete."""
        for _ in range(epoch.generations):
            check_cancelled()
            parents = self.pedigree_rng.integers(len(plants), size=(epoch.size, 2))
            plants = self.meiosis.simulate_offspring(plants, parents, epoch.scaling_factor)
        return plants

    def simulate_selfing(self, plants: IntArray, generations: int) -> IntArray:
        """Advance `plants` by `generations` of single-seed descent."""
        parents = np.arange(len(plants)).repeat(2).reshape(-1, 2)
        for _ in range(generations):
            check_cancelled()
            plants = self.meiosis.simulate_offspring(plants, parents)
        return plants

    def simulate_lines(self, panel: Panel) -> IntArray:
        """Return the packed haplotypes of all lines of `panel`, in group order."""
        ancestors = self.simulate_drift(self.simulate_founders(panel.ancestors.size), panel.ancestors)
        populations = []
        for group in panel.groups:
            plants = ancestors
            for epoch in group.history:
                plants = self.simulate_drift(plants, epoch)
            populations.append(plants)
        all_plants = np.concatenate(populations)
        progeny = [
            self._simulate_open_pollination(group, plants, all_plants, panel.admixture)
            for group, plants in zip(panel.groups, populations, strict=True)
        ]
        return self.simulate_selfing(np.concatenate(progeny), panel.selfing)

    def _simulate_open_pollination(
        self, group: Group, plants: IntArray, all_plants: IntArray, admixture: float
    ) -> IntArray:
        """Return `group.n_lines` offspring of `plants`. Line i belongs to family i modulo `group.families`."""
        rng, n_plants, n_lines = self.pedigree_rng, len(plants), group.n_lines
        mothers = rng.integers(n_plants, size=n_lines)
        if group.families:
            mothers = np.resize(rng.permutation(n_plants)[: group.families], n_lines)
        fathers = (mothers + rng.integers(1, n_plants, size=n_lines)) % n_plants
        if (admixed_lines := np.flatnonzero(rng.random(n_lines) < admixture)).size:
            migrants = n_plants + rng.integers(len(all_plants), size=len(admixed_lines))
            hybrid_parents = np.c_[fathers[admixed_lines], migrants]
            hybrids = self.meiosis.simulate_offspring(np.concatenate([plants, all_plants]), hybrid_parents)
            plants = np.concatenate([plants, hybrids])
            fathers[admixed_lines] = n_plants + np.arange(len(admixed_lines))
        return self.meiosis.simulate_offspring(plants, np.c_[mothers, fathers])


def assign_line_groups(panel: Panel) -> pd.Series:
    """Generate the line IDs of `panel`, and return the group name of each, indexed by ID."""
    names = np.repeat([group.name for group in panel.groups], [group.n_lines for group in panel.groups])
    n_digits = max(len(str(len(names))), 3)
    line_ids = pd.Index([f"L{number:0{n_digits}}" for number in range(1, len(names) + 1)], name="line", dtype=object)
    return pd.Series(names, index=line_ids, name="group", dtype=object)


@cached
def simulate_genotypes(panel: Panel, seed: int) -> Genotypes:
    """Simulate complete calls at segregating loci. There are fewer markers than requested if drift fixes too many."""
    genome, line_ids = panel.genome, assign_line_groups(panel).index
    epoch_sizes = [epoch.size for group in panel.groups for epoch in group.history]
    max_population_size = max(panel.ancestors.size, len(line_ids), *epoch_sizes)
    marker_counts = np.diff(np.linspace(0, genome.n_markers, len(genome.chromosomes) + 1).round().astype(int))
    length_bp = int(genome.megabases * 1e6)
    n_loci = min(max(int(marker_counts.max() * _LOCI_PER_MARKER), 16), length_bp)  # Per chromosome.
    batch_size = min(max(_MAX_BATCH_LOCI // n_loci, 1), len(marker_counts))
    required_bytes = 2 * len(line_ids) * genome.n_markers + 5 * max_population_size * n_loci * batch_size
    require_memory(required_bytes, "This simulation")

    dosages = np.empty((genome.n_markers, len(line_ids)), dtype=np.int8)
    phase = np.empty_like(dosages) if panel.is_phased else None
    marker_tables, n_markers = [], 0
    for start in track_progress(range(0, len(marker_counts), batch_size), "Simulating the population"):
        rng, chromosomes = np.random.default_rng([seed, 0, start]), genome.chromosomes[start : start + batch_size]
        offsets = np.arange(len(chromosomes))
        positions = np.array([1 + np.sort(rng.choice(length_bp, n_loci, replace=False)) for _ in chromosomes])
        morgans = (offsets[:, None] + to_genetic_fraction(positions / length_bp)) * genome.centimorgans / 100
        meiosis = Meiosis(morgans.ravel(), offsets * n_loci, rng)
        plants = PopulationSimulator(meiosis, np.random.default_rng([seed, 1])).simulate_lines(panel)
        first_haplotypes = unpack_alleles(plants[:, 0], morgans.size)
        calls = first_haplotypes + unpack_alleles(plants[:, 1], morgans.size)
        is_polymorphic = (calls != calls[0]).any(axis=0).reshape(positions.shape)
        for offset, chromosome in enumerate(chromosomes):
            loci = np.sort(rng.permutation(np.flatnonzero(is_polymorphic[offset]))[: marker_counts[start + offset]])
            rows, columns = slice(n_markers, n_markers + len(loci)), offset * n_loci + loci
            dosages[rows] = calls.take(columns, axis=1).T
            if phase is not None:
                phase[rows] = 2 * first_haplotypes.take(columns, axis=1).T - dosages[rows]
            n_markers += len(loci)
            marker_tables.append(_build_marker_table(chromosome, positions[offset, loci], rng))
    if not n_markers:
        raise InputError(
            "all_markers_fixed",
            t"Drift has fixed every marker. Increase {Option('population_size')} or decrease {Option('generations')}.",
        )
    phase = None if phase is None else phase[:n_markers].T
    return Genotypes.from_array(dosages[:n_markers].T, line_ids, pd.concat(marker_tables), phase=phase)


def _build_marker_table(chromosome: str, positions: IntArray, rng: np.random.Generator) -> pd.DataFrame:
    # As on genotyping arrays, no allele pair is palindromic (A/T or C/G).
    allele_pairs = np.array([["A", "G"], ["G", "A"], ["C", "T"], ["T", "C"], ["A", "C"], ["G", "T"]], dtype=object)
    counted, other = allele_pairs[rng.integers(len(allele_pairs), size=len(positions))].T
    return pd.DataFrame(
        {"chromosome": chromosome, "position": positions, "counted_allele": counted, "other_allele": other},
        index=pd.Index([f"S{chromosome}_{position}" for position in positions.tolist()], dtype=object),
        dtype=object,
    )

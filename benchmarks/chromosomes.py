"""Single chromosomes for the benchmarks of tagging and the transforms."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import gpviz
from benchmarks.harness import get_test_data_directory
from gpviz.core.genotypes import Genotypes

LINE_COUNT = 137  # the LD paper's larger population


def simulate_chromosome(n_markers: int, population_size: int = 100) -> Genotypes:
    data = gpviz.simulate(
        n_lines=LINE_COUNT, n_markers=n_markers, n_chromosomes=1, population_size=population_size, seed=7
    )
    return data.genotypes.select_polymorphic()


def load_chromosome(panel: str, chromosome: str, n_markers: int | None = None, n_lines: int | None = None) -> Genotypes:
    """Load the first `n_markers` polymorphic markers of a chromosome of the rice or maize panel."""
    panels = get_test_data_directory() / "panels"
    if panel == "rice":
        genotypes = gpviz.load(panels / "rice44k/rice.bed").genotypes
    else:
        genotypes = gpviz.load(panels / "maize_drops/genotypes.csv.gz", map=panels / "maize_drops/map.csv").genotypes
    genotypes = genotypes.take_subset(lines=np.arange(genotypes.n_lines)[:n_lines]).select_polymorphic()
    subset = genotypes.take_subset(markers=genotypes.chromosomes[chromosome][:n_markers])
    return Genotypes.from_array(
        subset.read_calls().T, subset.line_ids, subset.markers
    )  # no longer a view of the whole panel


def iter_paper_sized_chromosomes() -> Iterator[tuple[str, Genotypes]]:
    yield "simulated", simulate_chromosome(6000)
    yield "rice", load_chromosome("rice", "1", 6000, LINE_COUNT)


def write_r_dosages(genotypes: Genotypes, directory: Path) -> str:
    """Store the imputed dosages, and return R code that reads them as `dosages`."""
    genotypes.block(scale="dosage").T.tofile(directory / "dosages.bin")
    n, q = genotypes.n_lines, genotypes.n_markers
    return f'dosages <- matrix(readBin("dosages.bin", "double", {n * q}), {n})\n'

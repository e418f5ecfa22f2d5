"""LD weights against the faster of HiGHS's two methods. Only gpviz's time includes computing r²."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.chromosomes import load_chromosome, simulate_chromosome
from benchmarks.harness import Comparison, measure_time
from gpviz.transforms.weights import compute_ld_weights
from tests.transforms.highs import compute_squared_correlations, solve_minimum_error

MARKERS = 1500
CHROMOSOMES = {
    "simulated, little LD": partial(simulate_chromosome, MARKERS, population_size=300),
    "simulated, much LD": partial(simulate_chromosome, MARKERS, population_size=15),
    "rice": partial(load_chromosome, "rice", "2", MARKERS),
    "maize": partial(load_chromosome, "maize", "4", MARKERS),
}


def run(directory: Path) -> Iterator[Comparison]:
    for name, create_genotypes in CHROMOSOMES.items():
        genotypes = create_genotypes()
        seconds, solved = measure_time(lambda genotypes=genotypes: compute_ld_weights(replace(genotypes)), repeats=3)
        r2 = compute_squared_correlations(genotypes)
        peer_seconds, optimum = measure_time(partial(solve_minimum_error, r2), repeats=1)
        simplex_seconds, simplex_optimum = measure_time(
            partial(solve_minimum_error, r2, "highs-ds", peer_seconds), repeats=1
        )
        peer_seconds = peer_seconds if simplex_optimum is None else min(peer_seconds, simplex_seconds)
        error = np.abs(r2 @ solved.weights - 1).sum()
        agreement, agrees = f"error {error:.2f} against {optimum:.2f}", error <= 1.01 * optimum + 1e-4 * MARKERS
        yield Comparison(f"LD weights, 1,500 markers, {name}", "HiGHS", seconds, peer_seconds, agreement, agrees, 5, 20)

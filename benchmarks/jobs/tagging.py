"""The degree of tagging against the dense route in R.

Both sides start from the dosages, so means and variances count, and so do keying and writing gpviz's cache.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.chromosomes import iter_paper_sized_chromosomes, write_r_dosages
from benchmarks.harness import Comparison, measure_time, run_r
from gpviz.core.genotypes import Genotypes
from gpviz.linkage.tagging import compute_tagging_degree

R_SCRIPT = """
seconds <- min(replicate(3, system.time({
  tagging <<- colSums(crossprod(scale(dosages) / sqrt(nrow(dosages) - 1))^2)
})[["elapsed"]]))
writeBin(tagging, "tagging.bin")
cat(seconds)
"""


def copy_without_caches(genotypes: Genotypes) -> Genotypes:
    """Return a copy of `genotypes` without its cached statistics and fingerprint."""
    return replace(genotypes, _storage=replace(genotypes._storage))


def run(directory: Path) -> Iterator[Comparison]:
    for name, genotypes in iter_paper_sized_chromosomes():
        seconds, actual = measure_time(
            lambda genotypes=genotypes: compute_tagging_degree(copy_without_caches(genotypes)), repeats=15
        )
        peer_seconds = float(run_r(write_r_dosages(genotypes, directory) + R_SCRIPT, directory))
        error = np.abs(actual / np.fromfile(directory / "tagging.bin") - 1).max()
        job = f"Tagging, 137 x 6,000, {name}"
        yield Comparison(job, "R crossprod", seconds, peer_seconds, f"within {error:.0e}", error < 1e-6, 50, 100)

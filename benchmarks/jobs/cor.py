"""Cor features against nearPD and chol in R, which take over a minute."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.chromosomes import iter_paper_sized_chromosomes, write_r_dosages
from benchmarks.harness import Comparison, measure_time, run_r
from gpviz.transforms.features import build_features

R_SCRIPT = """
library(Matrix)
seconds <- system.time({
  repaired <- as.matrix(nearPD(cor(dosages))$mat)
  features <- tcrossprod(scale(dosages, scale = FALSE), chol(chol2inv(chol(repaired))))
})[["elapsed"]]
writeBin(as.vector(features), "features.bin")
cat(seconds)
"""


def run(directory: Path) -> Iterator[Comparison]:
    name, genotypes = next(iter_paper_sized_chromosomes())
    seconds, actual = measure_time(lambda: build_features(replace(genotypes), "cor").build_matrix(), repeats=15)
    peer_seconds = float(run_r(write_r_dosages(genotypes, directory) + R_SCRIPT, directory))
    expected = np.fromfile(directory / "features.bin").reshape(actual.shape, order="F")
    error = np.abs(actual - expected).max() / np.abs(expected).max()
    job = f"Cor features, 137 x 6,000, {name}"
    yield Comparison(job, "R nearPD and chol", seconds, peer_seconds, f"within {error:.0e}", error < 1e-6, 500, 1500)

"""The transforms at the LD paper's size, and the error from solving LD weights in sections.

python -m benchmarks.studies.transforms size [TRANSFORM ...]
python -m benchmarks.studies.transforms sections
"""

import resource
import sys
import time
from unittest.mock import patch

import numpy as np

import gpviz
from benchmarks.chromosomes import load_chromosome, simulate_chromosome
from gpviz.linkage.gram import compute_r2_sums
from gpviz.transforms import weights
from gpviz.transforms.features import build_features
from gpviz.transforms.registry import TRANSFORMS


def measure_transforms(*names: str) -> None:
    genotypes = gpviz.simulate(n_lines=137, n_markers=108_000, n_chromosomes=18).genotypes
    for name in names or TRANSFORMS.names:
        start, features = time.perf_counter(), build_features(genotypes, name)
        shape, _ = features.build_matrix().shape, features.kernel()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{name}: {shape[0]} x {shape[1]:,} in {time.perf_counter() - start:.1f} s; peak so far {peak:.2f} GB")


def measure_section_error() -> None:
    print("Mean |(R∘R)w - 1| over a chromosome: whole, in sections, and with w in proportion to 1 / tagging")
    for name, genotypes in (
        ("rice", load_chromosome("rice", "1")),
        ("maize", load_chromosome("maize", "1")),
        ("simulated", simulate_chromosome(6000)),
    ):
        markers, errors = np.arange(genotypes.n_markers), []
        for max_markers in (weights.MAX_UNSECTIONED_MARKERS, 3000):
            with patch.object(weights, "MAX_UNSECTIONED_MARKERS", max_markers):
                errors.append(weights.compute_ld_weights(genotypes).chromosomes["error"].item() / len(markers))
        fitted = compute_r2_sums(genotypes, markers, 1 / compute_r2_sums(genotypes, markers))
        errors.append(np.abs(fitted / np.median(fitted) - 1).mean())
        print(f"{name}, {len(markers):,} markers:", *(f"{error:.3f}" for error in errors))


if __name__ == "__main__":
    gpviz.configure_cache(disk_bytes=0)
    {"size": measure_transforms, "sections": measure_section_error}[sys.argv[1]](*sys.argv[2:])

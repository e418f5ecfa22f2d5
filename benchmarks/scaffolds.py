"""The cost of many scaffolds and many groups: `python -m benchmarks.scaffolds`.

It times the analyses that loop over chromosomes or groups, on simulated inbred lines, in CPU seconds.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import gpviz
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.receipt import Receipt
from gpviz.transforms.weights import compute_ld_weights

ANALYSES: dict[str, Callable[[Dataset], Any]] = {
    "LD weights": lambda data: compute_ld_weights(data.genotypes),
    "LD decay": gpviz.ld_decay,
    "Tagging": gpviz.tagging,
    "Distances": lambda data: gpviz.training_distances(data, methods=["s", "su"], sizes=100, realizations=10),
}
# Each is the number of chromosomes, of markers on each, of groups, and of lines.
SHAPES = ((500, 10, 1, 200), (5000, 10, 1, 200), (50, 1000, 1, 200), (10, 300, 4, 800), (10, 300, 40, 800))


def simulate_panel(chromosome_count: int, marker_count: int, group_count: int, line_count: int) -> Dataset:
    """Simulate inbred lines in which each marker repeats the previous one with probability 0.8."""
    rng, total_count = np.random.default_rng(group_count), chromosome_count * marker_count
    alleles = rng.integers(2, size=(total_count, line_count), dtype=np.int8)
    for marker, is_repeated in enumerate(rng.random((total_count - 1, line_count)) < 0.8, 1):
        np.copyto(alleles[marker], alleles[marker - 1], where=is_repeated)
    chromosomes, ranks = np.divmod(np.arange(total_count), marker_count)
    markers = pd.DataFrame({"chromosome": chromosomes, "position": 1000 * ranks})
    genotypes = Genotypes.from_array(2 * alleles.T, pd.RangeIndex(line_count), markers)
    groups = pd.Series(np.arange(line_count) % group_count, index=genotypes.line_ids).astype(str)
    return Dataset(genotypes=genotypes, receipt=Receipt(line_count, total_count), user_groups=groups)


def main() -> None:
    gpviz.configure_cache(disk_bytes=0)
    warm_up_data = simulate_panel(30, 10, 2, 200)
    for analysis in ANALYSES.values():
        analysis(warm_up_data)
    print(f"| Chromosomes x markers | Lines | Groups | {' | '.join(ANALYSES)} |\n|---{'|--:' * (len(ANALYSES) + 2)}|")
    for chromosome_count, marker_count, group_count, line_count in SHAPES:
        data, cells = simulate_panel(chromosome_count, marker_count, group_count, line_count), []
        for analysis in ANALYSES.values():
            start = time.process_time()
            analysis(data)
            cells.append(f"{time.process_time() - start:.2f} s")
        shape = f"{chromosome_count:,} x {marker_count:,}"
        print(f"| {shape} | {line_count} | {group_count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

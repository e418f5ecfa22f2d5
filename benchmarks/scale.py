"""Time and memory on large panels: `python -m benchmarks.scale [LINESxMARKERS ...]`.

Each size is a simulated PLINK file, taken through the five main views, a design and a prediction by one
process on two cores with an empty cache. Its peak memory is compared with 2nq + 64n² bytes + 1 GB.

The steps share a cache, as in a session, so the first to need a matrix includes its cost: the PCA for the kinship,
and the distances (five sizes by each method) for the distance matrix and CD's two matrices.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import gpviz
from benchmarks.harness import run_process

SIZES = ("1400x100000", "1400x300000", "1400x1000000", "10000x2000", "10000x50000")
CORES = 2  # folds and training sets that run side by side each hold their own n x n matrices
CHROMOSOMES, FOUNDERS, SEGMENT = 20, 24, 250
HETEROZYGOUS, MISSING = 0.1, 0.01
STEPS = {
    "PCA": gpviz.pca,
    "LD decay": gpviz.ld_decay,
    "Tagging": gpviz.tagging,
    "5-fold CV": lambda data: gpviz.cv(data, repeats=1),
    "Prediction": gpviz.predict,
    "Design": lambda data: gpviz.design(data, size=200),
    "Distances": gpviz.training_distances,
}


def write_panel(directory: Path, n_lines: int, n_markers: int, seed: int = 0) -> None:
    """Write PLINK files of founder mosaics in three groups, and a trait with h² = 0.5 for 90% of the lines."""
    rng = np.random.default_rng(seed)
    lines, genetic = [f"L{i}" for i in range(n_lines)], np.zeros(n_lines)
    founder_cdf = rng.dirichlet(np.ones(FOUNDERS), 3).cumsum(axis=1)[np.arange(n_lines) % 3, :-1]
    chromosome_size = -(-n_markers // CHROMOSOMES)
    (directory / "panel.fam").write_text("".join(f"0 {line} 0 0 0 -9\n" for line in lines))
    with (directory / "panel.bim").open("w") as bim:
        bim.writelines(
            f"{1 + j // chromosome_size}\tm{j}\t0"
            f"\t{(1 + j % chromosome_size) * (50_000_000 // chromosome_size)}\tA\tG\n"
            for j in range(n_markers)
        )
    with (directory / "panel.bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for start in range(0, n_markers, SEGMENT):
            count = min(SEGMENT, n_markers - start)
            founders = (rng.random((FOUNDERS, count)) < rng.uniform(0.1, 0.9, count)).view(np.uint8)
            first, second = (rng.random((2, n_lines, 1)) > founder_cdf).sum(axis=2)
            codes = founders[first] + founders[np.where(rng.random(n_lines) < HETEROZYGOUS, second, first)]
            genetic += rng.normal() * codes[:, 0]
            codes += codes > 0  # PLINK's codes are 0, 2 and 3, with 1 for missing, and four to a byte
            codes.ravel()[rng.integers(codes.size, size=round(MISSING * codes.size))] = 1
            codes = np.pad(codes, ((0, -n_lines % 4), (0, 0)))
            bed.write((codes[0::4] + 4 * codes[1::4] + 16 * codes[2::4] + 64 * codes[3::4]).T.tobytes())
    trait = pd.Series(
        genetic / genetic.std() + rng.normal(size=n_lines), index=pd.Index(lines, name="id"), name="trait"
    )
    trait.iloc[: n_lines * 9 // 10].to_csv(directory / "phenotypes.csv")


def run_steps(directory: str) -> None:
    start = time.perf_counter()
    data = gpviz.load(Path(directory, "panel.bed"), phenotypes=Path(directory, "phenotypes.csv"))
    seconds = {"Load": time.perf_counter() - start}
    for name, step in STEPS.items():
        start = time.perf_counter()
        step(data).plot()
        seconds[name] = time.perf_counter() - start
    print(json.dumps(seconds))


def main(sizes: list[str]) -> int:
    print(f"| Lines x markers | Load | {' | '.join(STEPS)} | All | Peak | Allowed |\n{'|---' * (len(STEPS) + 5)}|")
    is_within_limit = []
    for n_lines, n_markers in (map(int, size.split("x")) for size in sizes):
        with tempfile.TemporaryDirectory() as directory:
            write_panel(Path(directory), n_lines, n_markers)
            code = f"from benchmarks.scale import run_steps; run_steps({directory!r})"
            process_result = run_process([sys.executable, "-c", code], Path(__file__).parents[1], cores=CORES)
        max_bytes = 2 * n_lines * n_markers + 64 * n_lines * n_lines + 1e9
        times = " | ".join(
            f"{seconds:.1f} s" for seconds in [*json.loads(process_result.output).values(), process_result.seconds]
        )
        print(
            f"| {n_lines:,} x {n_markers:,} | {times} "
            f"| {process_result.peak_bytes / 1e9:.2f} GB | {max_bytes / 1e9:.2f} GB |",
            flush=True,
        )
        is_within_limit.append(process_result.peak_bytes <= max_bytes)
    return 0 if all(is_within_limit) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(SIZES)))

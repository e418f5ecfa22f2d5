"""The distance matrix against PLINK 1.9's `--distance ibs`: `python -m benchmarks.ibs [LINESxMARKERS]`.

Both sides use two cores. PLINK's time is that of its process, which reads the files and writes the matrix. gpviz's
time is given for the matrix alone, and with reading the files.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gpviz
from benchmarks.harness import run_process
from benchmarks.scale import CORES, write_panel
from gpviz.structure.ibs import compute_distance_matrix


def measure_seconds(function: Callable[[], Any]) -> tuple[np.ndarray, Any]:
    """Return the wall time and the CPU time of `function`, including its subprocesses, and its result."""

    def read_clocks() -> np.ndarray:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), time.process_time() + usage.ru_utime + usage.ru_stime])

    start = read_clocks()
    value = function()
    return read_clocks() - start, value


def compare_with_plink(directory: Path) -> bool:
    """Print the times for `panel.bed` in `directory`, and return True if gpviz agrees and is at least as fast."""
    gpviz.configure_cache(disk_bytes=0)
    command = f"plink1.9 --bfile panel --distance ibs flat-missing square bin --threads {CORES} --out ibs".split()
    plink_seconds, _ = measure_seconds(lambda: run_process(command, directory, cores=CORES))
    load_seconds, genotypes = measure_seconds(lambda: gpviz.load(directory / "panel.bed").genotypes)
    with gpviz.workers(CORES):
        compute_distance_matrix(genotypes.take_subset(lines=np.arange(10)))  # loads the kernels
        seconds, distances = measure_seconds(lambda: compute_distance_matrix(genotypes))
    # gpviz drops the monomorphic markers on reading, so PLINK's values are recomputed for the same markers.
    (directory / "markers.txt").write_text("\n".join(genotypes.markers.index))
    run_process([*command, "--extract", "markers.txt"], directory, cores=CORES)
    difference = np.abs(1 - np.fromfile(directory / "ibs.mibs.bin").reshape(distances.shape) - distances).max()
    rows = {"PLINK 1.9": plink_seconds, "gpviz": seconds, "gpviz with reading": seconds + load_seconds}
    for name, (wall_seconds, cpu_seconds) in rows.items():
        print(f"{name}: {wall_seconds:.2f} s, {cpu_seconds:.2f} s of CPU time")
    print(f"The largest difference is {difference:.1g}.")
    return difference < 1e-9 and seconds[0] <= plink_seconds[0]


def main(shape: str = "1400x200000") -> int:
    with tempfile.TemporaryDirectory() as directory:
        write_panel(Path(directory), *map(int, shape.split("x")))
        return 0 if compare_with_plink(Path(directory)) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

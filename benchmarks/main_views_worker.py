"""Run the five main views on one panel with whichever gpviz is importable, and pickle their times and results.

`benchmarks.main_views` runs this module once with each checkout, so it uses only the public API of both.
Usage: `python -P main_views_worker.py OUTPUT_FILE JSON`, where JSON holds the keyword arguments of `run_views`.
"""

import json
import pickle
import sys
import time
from pathlib import Path
from typing import Any

import gpviz


def run_views(genotypes: str, trait: str, **read_options: str) -> dict[str, dict[str, Any]]:
    """Return the wall time, the CPU time and the table of each view, keyed by its name."""
    data = gpviz.load(genotypes, **read_options)
    views = {
        "PCA": gpviz.pca,
        "LD decay": gpviz.ld_decay,
        "Tagging": gpviz.tagging,
        "Distances": gpviz.training_distances,
        "5 x 10 CV": lambda data: gpviz.cv(data, traits=trait),
    }
    measurements = {}
    for name, view in views.items():
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        table = view(data).table
        seconds = {"wall": time.perf_counter() - wall_start, "cpu": time.process_time() - cpu_start}
        measurements[name] = {**seconds, "table": table}
        print(name, seconds, file=sys.stderr, flush=True)
    return measurements


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(run_views(**json.loads(sys.argv[2]))))

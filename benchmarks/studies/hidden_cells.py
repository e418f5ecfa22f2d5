"""Predictive ability in hidden line x environment cells: mt-gblup against two baselines, bWGR and BGLR."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.sparse_trials import METHODS, PANELS, load_trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panels", nargs="+", choices=PANELS, default=list(PANELS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--masks", type=int, default=10)
    args = parser.parse_args()
    for panel in args.panels:
        trial = load_trial(panel)
        masks = [trial.hide_cells(seed) for seed in range(args.masks)]
        print(f"{panel}: {trial.table.shape}, {np.isfinite(masks[0]).sum():,} training cells")
        for method in args.methods:
            try:
                with tempfile.TemporaryDirectory() as directory:
                    runs = [METHODS[method](trial, training, Path(directory)) for training in masks]
            except RuntimeError as error:
                print(f"  {method}: fails ({' '.join(str(error).split())[-150:]})", flush=True)
                continue
            abilities = np.array([trial.score_cells(mask, run[1]) for mask, run in zip(masks, runs, strict=True)])
            seconds = np.mean([run[0] for run in runs])
            print(f"  {method}: {abilities.mean():.3f} in {seconds:.2f} s; by mask {abilities.round(3)}", flush=True)


if __name__ == "__main__":
    main()

"""The five main views against an older checkout: `python -m benchmarks.main_views BASELINE_CHECKOUT [PANEL ...]`.

Each side runs the PCA, LD decay, tagging, training-set distances and 5 x 10 cross-validation with default settings, in
one process on two cores with an empty result cache. An untimed run compiles each side's kernels first. The exit
status is 1 if any results disagree, or if a simulated panel of hard calls is under five times as fast.

`--directory` keeps the panels and the baseline's results, and a later run reuses them, including the baseline's times.
"""

import argparse
import json
import os
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import BenchmarkSkipped, run_process
from benchmarks.main_views_panels import PANEL_NAMES, prepare_panel

CORES = 2
REQUIRED_RATIO = 5
REQUIRED_PANELS = PANEL_NAMES[:3]
WARM_UP_PANEL = "1100x9000"  # just large enough to use all the baseline's kernels
CURRENT_CHECKOUT = Path(__file__).resolve().parents[1]

type Measurements = dict[str, dict[str, Any]]


def run_checkout(checkout: Path, arguments: dict[str, str], output_file: Path) -> None:
    """Run `main_views_worker` with the gpviz of `checkout`."""
    search_path = os.pathsep.join(map(str, [checkout, checkout / "data"]))
    worker = Path(__file__).with_name("main_views_worker.py")
    command = ["env", f"PYTHONPATH={search_path}", sys.executable, "-P", worker, output_file, json.dumps(arguments)]
    run_process(command, checkout, cores=CORES)


def compute_max_difference(actual: pd.DataFrame, expected: pd.DataFrame, scale: Any = 1) -> float:
    """Return the largest absolute difference divided by `scale`, or infinity if the NaNs or the shapes differ."""
    if actual.shape != expected.shape or (actual.isna().to_numpy() != expected.isna().to_numpy()).any():
        return np.inf
    return float(np.nanmax(np.abs(actual.to_numpy() - expected.to_numpy()) / np.asarray(scale)))


def compare_results(current: Measurements, baseline: Measurements) -> dict[str, tuple[float, float]]:
    """Return the largest difference between the two sides and its tolerance, keyed by a description."""

    def compare_columns(view: str, columns: list[str], *, is_relative: bool = False) -> float:
        actual, expected = current[view]["table"][columns], baseline[view]["table"][columns]
        return compute_max_difference(actual, expected, expected.abs() if is_relative else 1)

    distances, expected_distances = current["Distances"]["table"], baseline["Distances"]["table"]
    # The baseline draws 100 sets. The floor covers the deterministic method, whose search depends on rounding.
    errors = np.hypot(distances["mean_se"] * np.sqrt(1 + distances["realizations"] / 100), 5e-4 * distances["mean"])
    return {
        "PC scores": (compare_columns("PCA", ["PC1", "PC2"]), 1e-5),
        "LD curve, relative": (compare_columns("LD decay", ["r2_start", "half_decay"], is_relative=True), 1e-6),
        "tagging, relative": (compare_columns("Tagging", ["tagging"], is_relative=True), 1e-3),
        "mean distance, in SE": (
            compute_max_difference(distances[["mean"]], expected_distances[["mean"]], errors.to_frame()),
            5,
        ),
        "predictive ability": (compare_columns("5 x 10 CV", ["ability"]), 1e-3),
    }


def report_panel(name: str, current: Measurements, baseline: Measurements, clock: str) -> bool:
    """Print the times by `clock` and the differences for one panel, and return True if it meets the requirements."""
    seconds = pd.DataFrame(
        {side: {view: values[clock] for view, values in measurements.items()} for side, measurements in
         (("baseline", baseline), ("current", current))}
    )  # fmt: skip
    seconds.loc["All"] = seconds.sum()
    seconds["ratio"] = seconds["baseline"] / seconds["current"]
    print(f"\n{name}, {clock} seconds\n{seconds.T.round(1).to_string()}")
    differences = compare_results(current, baseline)
    for description, (difference, tolerance) in differences.items():
        print(f"  {description}: differs by {difference:.2g} (tolerance {tolerance:g})", flush=True)
    is_fast = name not in REQUIRED_PANELS or seconds["ratio"]["All"] >= REQUIRED_RATIO
    return is_fast and all(difference <= tolerance for difference, tolerance in differences.values())


def run_panels(baseline_checkout: Path, names: list[str], directory: Path, clock: str) -> bool:
    """Run and report both sides on the panels `names`, and return True if all meet the requirements."""
    is_baseline_compiled, outcomes = False, []
    for name in names:
        try:
            arguments = prepare_panel(name, directory / name)
        except BenchmarkSkipped as reason:
            print(f"\n{name} skipped: {reason}")
            continue
        (directory / name).mkdir(exist_ok=True)
        current_file, baseline_file = directory / name / "current.pickle", directory / name / "baseline.pickle"
        # The current checkout selects its kernels by the panel's shape, so only the panel itself compiles them all.
        for _ in range(2):
            run_checkout(CURRENT_CHECKOUT, arguments, current_file)
        if not baseline_file.exists():
            if not is_baseline_compiled:
                run_checkout(
                    baseline_checkout,
                    prepare_panel(WARM_UP_PANEL, directory / WARM_UP_PANEL),
                    current_file.with_name("warm_up.pickle"),
                )
                is_baseline_compiled = True
            run_checkout(baseline_checkout, arguments, baseline_file)
        current, baseline = (pickle.loads(path.read_bytes()) for path in (current_file, baseline_file))
        outcomes.append(report_panel(name, current, baseline, clock))
    return all(outcomes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline_checkout", type=Path)
    parser.add_argument("panels", nargs="*", default=PANEL_NAMES, help=f"default: {' '.join(PANEL_NAMES)}")
    parser.add_argument("--directory", type=Path, help="default: a temporary directory")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (options.directory or Path(temporary_directory)).resolve()
        return 0 if run_panels(options.baseline_checkout.resolve(), options.panels, directory, options.clock) else 1


if __name__ == "__main__":
    sys.exit(main())

"""The LD paper's 36 procedures on one trait and five folds, and the cancellation latency of the slow ones.

Run with `python -m benchmarks.studies.all_procedures [two-populations] [switchgrass_pvdiv]`.
"""

import sys
import threading
import time
from contextlib import suppress

import gpviz
from benchmarks.harness import get_test_data_directory
from gpviz.cli.output import show_progress
from gpviz.errors import Cancelled
from gpviz.runtime.progress import ProgressMonitor, use_monitor


def _load_panel(name: str) -> tuple[gpviz.Dataset, str]:
    if name != "switchgrass_pvdiv":
        return gpviz.example(name), "Dry matter yield"
    directory = get_test_data_directory() / "panels" / name
    data = gpviz.load(directory / "pvdiv.bed", phenotypes=directory / "phenotypes.csv", groups=directory / "groups.csv")
    return data, "KBSM_BIOMASS"


def _measure_cancellation_latency(data: gpviz.Dataset, trait: str, model: str, delay_seconds: float = 2) -> float:
    monitor = ProgressMonitor()
    timer = threading.Timer(delay_seconds, monitor.cancel_event.set)
    start = time.perf_counter()
    timer.start()
    with use_monitor(monitor), suppress(Cancelled):
        gpviz.cv(data, traits=trait, models=model, repeats=50, seed=1)
    return time.perf_counter() - start - delay_seconds


def main(*names: str) -> None:
    gpviz.configure_cache(disk_bytes=0)
    for name in names or ("two-populations", "switchgrass_pvdiv"):
        data, trait = _load_panel(name)
        start, cpu = time.perf_counter(), time.process_time()
        with show_progress():
            result = gpviz.cv(data, traits=trait, models="ld-paper", transforms="all", repeats=1)
        print(f"{data.summary()} {time.perf_counter() - start:.0f} s, {time.process_time() - cpu:.0f} s of CPU.")
        print(result.grid().round(3).to_string(), result.summary(), sep="\n")
        for model in ("bayesb", "rf", "rkhs-sg"):
            print(f"Cancel stopped {model} in {_measure_cancellation_latency(data, trait, model):.2f} s.", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

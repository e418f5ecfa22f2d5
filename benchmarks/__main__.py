"""Run gpviz and its peers side by side: `python -m benchmarks [JOB ...]`. Linux only.

A job is a module in `jobs/` with `run(directory) -> Iterable[Comparison]`. Each runs in a subprocess, pinned
with its peers to one core, or to the number in the module's `CORES`.
"""

import argparse
import os
import pkgutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import BenchmarkSkipped, Comparison, build_thread_environment

JOBS = [module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("jobs"))])]
COLUMNS = ("Job", "Peer", "gpviz", "Peer's time", "Ratio", "Required", "Goal", "Agreement", "Verdict")


def _format_seconds(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _format_ratio(ratio: float | None) -> str:
    return (
        "" if ratio is None else f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.2g}x" if ratio < 1 else f"{ratio:.1f}x"
    )


def _print_comparison(comparison: Comparison) -> bool:
    ratio = comparison.peer_seconds / comparison.seconds
    verdict = (
        "DISAGREES"
        if not comparison.agrees
        else "SHORT"
        if ratio < (comparison.required_ratio or 0)
        else "met"
        if comparison.required_ratio
        else ""
    )
    if verdict == "met" and comparison.goal_ratio and ratio >= comparison.goal_ratio:
        verdict = "goal met"
    cells = (
        _format_seconds(comparison.seconds),
        _format_seconds(comparison.peer_seconds),
        *map(_format_ratio, (ratio, comparison.required_ratio, comparison.goal_ratio)),
    )
    print(f"| {' | '.join((comparison.job, comparison.peer, *cells, comparison.agreement, verdict))} |", flush=True)
    return not verdict.isupper()


def _run_in_process(job: str) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        try:
            comparisons = import_module(f"benchmarks.jobs.{job}").run(Path(directory))
            passed = [_print_comparison(comparison) for comparison in comparisons]
            return all(passed)
        except BenchmarkSkipped as reason:
            print(f"{job} skipped: {reason}", file=sys.stderr)
            return True


def _run_pinned(job: str) -> bool:
    cores = getattr(import_module(f"benchmarks.jobs.{job}"), "CORES", 1)
    command = ["taskset", "--cpu-list", f"0-{cores - 1}", sys.executable, "-m", "benchmarks", "--here", job]
    return subprocess.run(command, env={**os.environ, **build_thread_environment(cores)}, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join(JOBS)}")
    parser.add_argument("--here", action="store_true", help="run in this process, unpinned, as for profiling")
    args = parser.parse_args()
    if not args.here:
        print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    passed = [(_run_in_process if args.here else _run_pinned)(job) for job in args.jobs or JOBS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())

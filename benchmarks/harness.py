"""Shared code of the benchmark jobs: timing with an empty cache, running peers, and the result type."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

import gpviz


class BenchmarkSkipped(SystemExit):
    """A peer or a data set is not installed. If it is not caught, the program exits with its message."""


@dataclass(frozen=True)
class Comparison:
    """The timings of one job. `agreement` describes how the outputs differ; `agrees` is True within tolerance."""

    job: str
    peer: str
    seconds: float
    peer_seconds: float
    agreement: str
    agrees: bool
    required_ratio: float | None = None  # the minimum of peer_seconds / seconds
    goal_ratio: float | None = None


def get_test_data_directory() -> Path:
    if "GPVIZ_TEST_DATA" not in os.environ:
        raise BenchmarkSkipped(
            "set GPVIZ_TEST_DATA to the directory that contains the real panels (see docs/contributing.md)"
        )
    return Path(os.environ["GPVIZ_TEST_DATA"]).resolve()


def measure_time(function: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """Return the minimum wall time of `function` and its result. Each run starts with an empty cache."""
    min_seconds = float("inf")
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as directory:
            gpviz.configure_cache(directory)
            start = time.perf_counter()
            value = function()
            min_seconds = min(min_seconds, time.perf_counter() - start)
    gpviz.configure_cache(disk_bytes=0)
    return min_seconds, value


def run_r(script: str, directory: Path) -> str:
    """Run R code in `directory` with the Rscript that `GPVIZ_RSCRIPT` names, and return its output."""
    (directory / "peer.R").write_text(script)
    return run_process([os.environ.get("GPVIZ_RSCRIPT", "Rscript"), "peer.R"], directory).output


def find_peer_program(name: str) -> Path:
    """Return the path of program `name` in the environment of the interpreter `GPVIZ_PEER_PYTHON`."""
    if "GPVIZ_PEER_PYTHON" not in os.environ:
        raise BenchmarkSkipped("set GPVIZ_PEER_PYTHON to the Python that has JanusX and cyvcf2")
    return Path(os.environ["GPVIZ_PEER_PYTHON"]).with_name(name)


@dataclass(frozen=True)
class ProcessResult:
    seconds: float
    peak_bytes: int
    output: str


def run_process(command: Sequence[Any], directory: Path, *, cores: int | None = None) -> ProcessResult:
    """Run a command in `directory` with an empty gpviz cache, pinned to `cores` cores if given."""
    with (
        tempfile.TemporaryDirectory() as cache_directory,
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
    ):
        environment = {**os.environ, "GPVIZ_CACHE_DIR": cache_directory}
        if cores:
            environment |= build_thread_environment(cores)
            command = ["taskset", "--cpu-list", f"0-{cores - 1}", *command]
        start = time.perf_counter()
        try:
            process = psutil.Popen(
                list(map(str, command)), cwd=directory, env=environment, stdout=stdout, stderr=stderr
            )
        except FileNotFoundError as error:
            raise BenchmarkSkipped(f"{command[0]} is not installed") from error
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        stdout.seek(0), stderr.seek(0)
        if status:
            raise RuntimeError(f"{command} failed:\n{stdout.read()[-2000:]}{stderr.read()[-2000:]}")
        return ProcessResult(seconds, usage.ru_maxrss * 1024, stdout.read())


def build_thread_environment(cores: int) -> dict[str, str]:
    return {f"{library}_NUM_THREADS": str(cores) for library in ("OPENBLAS", "OMP", "MKL", "RAYON")}


GPVIZ_COMMAND = (sys.executable, "-m", "gpviz")

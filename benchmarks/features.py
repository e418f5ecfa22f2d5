"""Timings of the features that have no peer: `python -m benchmarks.features [small] [large] [FEATURE ...]`.

Each is timed once from simulated files with an empty cache, three ways:

- Python: reading the files and the call, in a process whose imports are done.
- The command line: the whole process.
- The dashboard: from opening a link until its figures have been sent, pressing Run where it asks. The server has read
  the files and shown another page; no browser is used. One server serves all features, so they share their kinship.

  For a reader, it is the server's work on an upload that has arrived: sorting, previewing and loading it.

A dash means that there is no such route. A run that fails or passes a minute is marked, and the exit status is then 1.
"""

import asyncio
import math
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gpviz
from benchmarks.feature_inputs import FORMAT_FILES, write_inputs
from benchmarks.harness import GPVIZ_COMMAND, measure_time, run_process
from benchmarks.visitor import Visitor
from gpviz.errors import Cancelled
from gpviz.io.sources import Upload, is_same_plink_set
from gpviz.runtime.progress import ProgressMonitor, use_monitor
from gpviz_dashboard.pages.data import uploads
from tests.browser.driver import start_server

SIZES = {"small": (130, 1000), "large": (600, 10_000)}  # lines, markers
PANEL = ("panel.bed", "--phenotypes", "phenotypes.csv")
PLOTS = ("panel.bed", "--phenotypes", "plots.csv")
HELP, START_UP = "`gpviz --help`", "Start-up"
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Feature:
    name: str
    call: Callable[[gpviz.Dataset], Any] | None = None
    command: tuple[str, ...] = ()
    link: str = ""
    files: tuple[str, ...] = PANEL

    def run_in_python(self) -> Any:
        data = gpviz.load(self.files[0], phenotypes=self.files[2] if self.files[2:] else None)
        return self.call(data) if self.call else data

    def run_upload(self) -> Any:
        paths = [Path(self.files[0]), *(path for path in Path().iterdir() if _is_companion_file(self.files[0], path))]
        files = uploads.merge_uploads([], [Upload(path.name, path.read_bytes()) for path in paths])
        return uploads.preview_files(files, {}), gpviz.apply_filters(uploads.plan_files(files, {}).data)


def _is_companion_file(name: str, path: Path) -> bool:
    return path.stem == Path(name).stem and is_same_plink_set(name, path.name)


def _create_model_feature(name: str, label: str) -> Feature:
    link = f'page=accuracy&models=["{name}"]&transforms=["base"]&repeats=1'
    command = ("cv", "--model", name, "--repeats", "1")
    return Feature(f"{label}, 5-fold CV", lambda data: gpviz.cv(data, models=name, repeats=1), command, link)


FEATURES = (
    *(Feature(f"Read {name}", command=("inspect",), files=(file,)) for name, file in FORMAT_FILES.items()),
    Feature("Ancestry", gpviz.ancestry, link="page=structure"),
    Feature("IBD", gpviz.ibd, link="page=structure&section=Relatives"),
    Feature("Trial BLUPs", gpviz.trial, ("trial",), "page=data&section=Field+trial", PLOTS),
    _create_model_feature("qtl", "QTL"),
    _create_model_feature("qgblup", "QGBLUP"),
    _create_model_feature("rf", "RF"),
    Feature(
        "Report",
        lambda data: gpviz.report(data, weights={"trait1": 1}).html(),
        ("report", "--weight", "trait1", "1", "--out", "report.html"),
        'page=selection&traits=["trait1"]',
    ),
)


class FeatureVisitor(Visitor):
    """A visitor that ignores hidden buttons."""

    def _find_visible_widgets(self, label: str) -> list[str]:
        labelled_ids = {
            key for key, attributes in self._models.items() if str(attributes.get("label", "")).startswith(label)
        }
        visible_ids = (
            attributes.get("data", {}).get("id")
            for attributes in self._models.values()
            if attributes.get("visible", True)
        )
        return [key for key in visible_ids if key in labelled_ids]

    def _find_widget(self, label: str) -> str:
        return self._find_visible_widgets(label)[0]

    async def run_pending_tasks(self) -> None:
        while run_buttons := self._find_visible_widgets("Run"):
            await self.click_button("Run")
            await self._wait_until(
                lambda: (
                    run_buttons[0] not in self._find_visible_widgets("Run") and not self._find_visible_widgets("Cancel")
                )
            )
        await self._wait_until(self._is_idle)

    async def wait_until_visible(self, label: str) -> None:
        await self._wait_until(lambda: self._find_visible_widgets(label))


async def time_visit(url: str, feature: Feature) -> float:
    start = time.perf_counter()
    visitor = FeatureVisitor()
    await visitor.connect(f"{url}/?{feature.link}")
    await visitor.run_pending_tasks()
    if feature.name == "Report":
        start = time.perf_counter()
        await visitor.click_button("Make report")
        await visitor.wait_until_visible("Download report")
    assert not visitor.errors, visitor.errors
    visitor.disconnect()
    return time.perf_counter() - start


Timings = Iterator[tuple[str, float]]


def _try_timing(name: str, measure: Callable[[], float]) -> tuple[str, float]:
    """Return `name` and the measured time, which is NaN if the run fails or times out."""
    try:
        return name, measure()
    except (Exception, Cancelled) as error:
        print(f"{name}: {error!r}", file=sys.stderr)
        return name, math.nan


def _time_in_process(function: Callable[[], Any], repeats: int = 1) -> float:
    monitor = ProgressMonitor()
    (timer := threading.Timer(_TIMEOUT_SECONDS, monitor.cancel_event.set)).start()
    try:
        with use_monitor(monitor):
            return measure_time(function, repeats)[0]
    finally:
        timer.cancel()


def _time_subprocess(*command: str) -> float:
    return run_process(["timeout", _TIMEOUT_SECONDS, *command], Path()).seconds


def time_python_api(features: list[Feature], is_warm: bool) -> Timings:
    yield _try_timing(
        START_UP, partial(_time_subprocess, sys.executable, "-c", "import gpviz; gpviz.load('panel.bed')")
    )
    for feature in features:  # a first run pays for imports and compilation
        yield _try_timing(feature.name, partial(_time_in_process, feature.run_in_python, 1 if is_warm else 2))


def time_command_line(features: list[Feature]) -> Timings:
    yield _try_timing(HELP, partial(_time_subprocess, *GPVIZ_COMMAND, "--help"))
    yield _try_timing(START_UP, partial(_time_subprocess, *GPVIZ_COMMAND, "inspect", *PANEL))
    for feature in features:
        if command := feature.command:
            yield _try_timing(
                feature.name, partial(_time_subprocess, *GPVIZ_COMMAND, command[0], *feature.files, *command[1:])
            )


def time_dashboard(features: list[Feature]) -> Timings:
    """Yield the dashboard's timings. Start-up is measured from `gpviz serve` to the first page's figures."""
    for feature in features:
        if not feature.link:
            yield _try_timing(feature.name, partial(_time_in_process, feature.run_upload))
    for files in (PLOTS, PANEL):
        linked = [feature for feature in features if feature.link and feature.files == files]
        if files is PLOTS and not linked:
            continue
        start = time.perf_counter()
        with (
            tempfile.TemporaryDirectory() as cache,
            start_server(*files, env={**os.environ, "GPVIZ_CACHE_DIR": cache}) as server,
        ):
            startup_seconds = time.perf_counter() - start
            for feature in (Feature(START_UP, link="page=data"), *linked):
                name, seconds = _try_timing(feature.name, partial(asyncio.run, time_visit(server.url, feature)))
                yield name, seconds + startup_seconds * (name == START_UP)


def _format_cell(seconds: float | None) -> str:
    return "-" if seconds is None else "failed" if math.isnan(seconds) else f"{seconds:.2f} s"


def main(arguments: list[str]) -> int:
    sizes = [size for size in SIZES if size in arguments] or list(SIZES)
    name_filters = [argument.lower() for argument in arguments if argument not in SIZES] or [""]
    features = [feature for feature in FEATURES if any(argument in feature.name.lower() for argument in name_filters)]
    columns = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            write_inputs(*SIZES[size])
            columns[f"Python, {size}"] = dict(time_python_api(features, is_warm=size != sizes[0]))
            columns[f"Command, {size}"] = dict(time_command_line(features))
            columns[f"Dashboard, {size}"] = dict(time_dashboard(features))
    print(f"| Feature | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for name in (HELP, START_UP, *(feature.name for feature in features)):
        print(f"| {name} | {' | '.join(_format_cell(seconds.get(name)) for seconds in columns.values())} |")
    shapes = "; ".join("{}: {:,} x {:,}".format(size, *SIZES[size]) for size in sizes)
    print(f"\nSimulated lines x markers, {shapes}.")
    return int(any(math.isnan(value) for seconds in columns.values() for value in seconds.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

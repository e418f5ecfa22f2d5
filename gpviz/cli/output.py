"""Command output: tables go to standard output or to files, and messages and progress go to standard error."""

import argparse
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import pandas as pd
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

import gpviz
from gpviz.errors import InputError
from gpviz.plots.export.formats import get_figure_format
from gpviz.runtime.progress import ProgressMonitor, Stage, use_monitor
lazy from gpviz.core.result import Result
lazy from gpviz.io.sources import list_input_paths
lazy from gpviz.io.write import validate_output_path, write_file

_BAR_INTERVAL_SECONDS = 0.2
_LOG_INTERVAL_SECONDS = 5


class OutputPath(str):
    """The argument type of an option that names an output file."""


class FigurePath(OutputPath):
    """The argument type of `--figure`."""


def print_message(message: object) -> None:
    """Print `message` to standard error."""
    print(message, file=sys.stderr)


def write_table(table: pd.DataFrame, args: argparse.Namespace) -> None:
    """Write `table` as CSV to `--out`, or else to standard output."""
    if args.out is None:
        write_text(gpviz.write_csv(table), args)
    else:
        gpviz.write_csv(table, args.out)


def write_figure(result: Result, args: argparse.Namespace) -> None:
    """Write the figure `--figure-name` of `result` to `--figure`, if that is given."""
    if args.figure is not None:
        result.save_figure(args.figure, args.figure_name, width=args.figure_width)


def write_additional_tables(result: object, args: argparse.Namespace, *names: str) -> None:
    """Write each attribute of `result` in `names` to the file that the argument of the same name specifies, if any."""
    for name in names:
        if (path := getattr(args, name)) is not None:
            gpviz.write_csv(getattr(result, name), path)


def write_text(text: str, args: argparse.Namespace) -> None:
    """Write `text` to `--out`, or else to standard output."""
    if args.out is not None:
        write_file(args.out, text.encode())
        return
    if not hasattr(sys.stdout, "buffer"):  # A notebook's standard output is text-only.
        sys.stdout.write(text)
        return
    try:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Otherwise the flush at exit fails again.
        if not isinstance(error, BrokenPipeError):  # After a broken pipe, the remaining files are still written.
            raise InputError(
                "incomplete_output", t"The output is incomplete: {error.strerror}. Write it to another location."
            ) from error


def validate_output_paths(args: argparse.Namespace) -> None:
    """Raise `InputError` if an output path is not writable, is an input file, or is given for two outputs."""
    values = [item for value in vars(args).values() for item in (value if isinstance(value, list) else [value])]
    input_paths = [path for value in values if isinstance(value, Path) for path in list_input_paths(value)]
    resolved_paths = set()
    for path in (value for value in values if isinstance(value, OutputPath)):
        if is_figure := isinstance(path, FigurePath):
            get_figure_format(path)
        validate_output_path(path, input_paths, is_figure=is_figure)
        if (resolved_path := Path(path).resolve()) in resolved_paths:
            raise InputError(
                "duplicate_output",
                t"'{path}' is given for two outputs, so one would overwrite the other. Use a different name for each.",
            )
        resolved_paths.add(resolved_path)


@contextmanager
def show_progress() -> Iterator[None]:
    """Report progress during the block: as bars if standard error is a terminal, and otherwise as periodic lines."""
    monitor, stop_event = ProgressMonitor(), threading.Event()
    report_progress = _draw_progress_bars if sys.stderr.isatty() else _log_progress
    thread = threading.Thread(target=report_progress, args=(monitor, stop_event), daemon=True)
    thread.start()
    try:
        with use_monitor(monitor):
            yield
    finally:
        stop_event.set()
        thread.join()


def _format_stage(stage: Stage) -> str:
    return f"{stage.label}: {stage.completed / stage.total:.0%}" if stage.total else stage.label


def _log_progress(monitor: ProgressMonitor, stop_event: threading.Event) -> None:
    while not stop_event.wait(_LOG_INTERVAL_SECONDS):
        if stages := monitor.stages[:2]:
            print_message("; ".join(map(_format_stage, stages)))


def _draw_progress_bars(monitor: ProgressMonitor, stop_event: threading.Event) -> None:
    while not stop_event.wait(_BAR_INTERVAL_SECONDS):
        if monitor.stages:
            _update_bars_until_idle(monitor, stop_event)


def _update_bars_until_idle(monitor: ProgressMonitor, stop_event: threading.Event) -> None:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    task_ids: dict[Stage, Any] = {}
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        display.console.show_cursor()  # Ctrl-C terminates the process, so nothing would restore a hidden cursor.
        while stages := monitor.stages[:3]:
            for stage in task_ids.keys() - set(stages):
                display.remove_task(task_ids.pop(stage))
            for stage in stages:
                if stage not in task_ids:
                    task_ids[stage] = display.add_task(stage.label, total=stage.total)
                display.update(task_ids[stage], completed=stage.completed)
            if stop_event.wait(_BAR_INTERVAL_SECONDS):
                return

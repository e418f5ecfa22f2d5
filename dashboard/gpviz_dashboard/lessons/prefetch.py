"""Prefetching, while the server is idle, of the views that differ from the current one by one step of a control."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import param

from gpviz.core.result import Result
from gpviz.errors import InputError
from gpviz.plots.figure import Figure
from gpviz.runtime.progress import ProgressMonitor, check_cancelled, use_monitor
from gpviz_dashboard.frame.drawing import compute_drawing_key, draw_figure
from gpviz_dashboard.frame.jobs import INTERACTIVE_POOL, RENDER_POOL, SUBPROCESS_POOL

type View = tuple[Callable[[], Result], Sequence[Figure]]

_INITIAL_IDLE_SECONDS = 0.3  # lets the browser paint the last result, and skips the values that a drag passes through
_POLL_INTERVAL_SECONDS = 0.02


def iter_adjacent_values(parameter: param.Parameter, value: Any) -> Iterator[Any]:
    """Yield the value after `value`, then the one before it, of a selector or bounded integer `parameter`."""
    if isinstance(parameter, param.Selector):
        values = list(parameter.objects)
    else:
        values = list(range(parameter.bounds[0], parameter.bounds[1] + 1))
    current_index = values.index(value)
    yield from (values[index] for index in (current_index + 1, current_index - 1) if 0 <= index < len(values))


def _wait_until_idle(idle_seconds: float) -> None:
    """Block until the interactive, subprocess and render pools have all been idle for `idle_seconds`."""
    last_busy_time = time.monotonic()
    while True:
        check_cancelled()
        if INTERACTIVE_POOL.is_busy or SUBPROCESS_POOL.is_busy or RENDER_POOL.is_busy:
            last_busy_time = time.monotonic()
        elif time.monotonic() >= last_busy_time + idle_seconds:
            return
        time.sleep(_POLL_INTERVAL_SECONDS)


def prefetch_views(views: Sequence[View]) -> None:
    """Compute and cache the result and the figures of each of `views`."""
    _wait_until_idle(_INITIAL_IDLE_SECONDS)
    for compute_result, figures in views:
        _wait_until_idle(0)
        with suppress(InputError):
            # A separate monitor prevents cancellation, since the user may have just requested this same result.
            with use_monitor(ProgressMonitor()):
                result = compute_result()
            for figure in figures:
                _wait_until_idle(0)
                drawing_key = compute_drawing_key(result, figure, {})
                RENDER_POOL.submit(partial(draw_figure, result, figure, {}, drawing_key)).future.result()

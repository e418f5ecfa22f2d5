"""Progress reporting, partial results and cancellation.

Computations call `track_progress`, `check_cancelled` and `publish_partial_result`. A progress bar or a dashboard page
installs a `ProgressMonitor` with `use_monitor`; without a monitor, these calls have no effect.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from gpviz.errors import Cancelled

CANCEL_POLL_SECONDS = 0.1
"""The interval at which a blocking wait checks for cancellation."""


@dataclass(eq=False)
class Stage:
    """A progress counter for one step of a computation. `total` is None if it is unknown."""

    label: str
    total: float | None
    completed: float = 0

    def advance(self, amount: float = 1) -> None:
        """Add `amount` to `completed`, and raise `Cancelled` if cancellation was requested."""
        self.completed += amount
        check_cancelled()


@dataclass(frozen=True, eq=False)
class CacheScope:
    """The cache policy of a computation. Unless `is_public`, its results stay in memory and are listed in `keys`."""

    is_public: bool = False
    keys: set[str] = field(default_factory=set)


class ProgressMonitor:
    """The state of a running computation, which another thread can read and cancel.

    `shows_partial_results` is true if partial results are displayed, so that an early one is worth extra work.
    """

    def __init__(self, cache_scope: CacheScope | None = None, *, shows_partial_results: bool = False) -> None:
        self.cache_scope = cache_scope
        self.shows_partial_results = shows_partial_results
        self.stages: list[Stage] = []  # Active stages, outermost first.
        self.build_partial_result: Callable[[], Any] | None = None
        self.cancel_event = threading.Event()

    def create_child(self) -> ProgressMonitor:
        """Return a monitor for worker threads that shares `stages` but has its own `cancel_event`."""
        child = ProgressMonitor(self.cache_scope)
        child.stages = self.stages
        return child


_current_monitor: ContextVar[ProgressMonitor | None] = ContextVar("monitor", default=None)


def get_current_monitor() -> ProgressMonitor:
    """Return the installed monitor, or a temporary one if none is installed."""
    return _current_monitor.get() or ProgressMonitor()


@contextmanager
def use_monitor(monitor: ProgressMonitor) -> Iterator[ProgressMonitor]:
    """Install `monitor` for the duration of the block."""
    token = _current_monitor.set(monitor)
    try:
        yield monitor
    finally:
        _current_monitor.reset(token)


def check_cancelled() -> None:
    """Raise `Cancelled` if cancellation was requested. Long loops must call this at least once per second."""
    monitor = _current_monitor.get()
    if monitor is not None and monitor.cancel_event.is_set():
        raise Cancelled


@contextmanager
def track_stage(label: str, total: float | None = None) -> Iterator[Stage]:
    """Register a `Stage` with the current monitor for the duration of the block."""
    check_cancelled()
    stages, stage = get_current_monitor().stages, Stage(label, total)
    stages.append(stage)
    try:
        yield stage
    finally:
        stages.remove(stage)


def track_progress[T](items: Iterable[T], label: str, total: float | None = None) -> Iterator[T]:
    """Yield `items`, advancing a stage named `label` and checking for cancellation after each one."""
    with track_stage(label, len(items) if total is None and isinstance(items, Sized) else total) as stage:
        for item in items:
            yield item
            stage.advance()


def publish_partial_result(build: Callable[[], Any]) -> None:
    """Register `build` as the factory of the current partial result. It is called on demand from another thread."""
    get_current_monitor().build_partial_result = build

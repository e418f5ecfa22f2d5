"""The task that runs a served lesson's experiment in the worker process, unless its result is cached."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpviz.core.result import Result
from gpviz.runtime.cache import CACHE_MISS, get_active_cache, make_cache_key
from gpviz.runtime.worker_process import run_in_subprocess
from gpviz_dashboard.frame.jobs import INTERACTIVE_POOL, SUBPROCESS_POOL, JobPool
from gpviz_dashboard.frame.task import Task
from gpviz_dashboard.store import Store


def _make_experiment_key(experiment: Callable[..., Result], settings: dict[str, Any]) -> str | None:
    return make_cache_key(__name__, experiment.__module__, experiment.__name__, settings)


def _run_experiment(experiment: Callable[..., Result], /, **settings: Any) -> Result:
    """Return the cached result of `experiment` for `settings`, or compute it in the worker process."""
    compute_result = partial(run_in_subprocess, partial(experiment, **settings))
    return get_active_cache().get_or_compute(_make_experiment_key(experiment, settings), compute_result)


class SubprocessTask(Task):
    """A task for `experiment`. A cached result bypasses the queue of the worker process."""

    def __init__(self, store: Store, experiment: Callable[..., Result], settings: Callable[[], dict[str, Any]]) -> None:
        super().__init__(store, partial(_run_experiment, experiment), settings)
        self._experiment = experiment

    def _select_pool(self, settings: dict[str, Any]) -> JobPool:
        is_cached = get_active_cache().get(_make_experiment_key(self._experiment, settings)) is not CACHE_MISS
        return INTERACTIVE_POOL if is_cached else SUBPROCESS_POOL

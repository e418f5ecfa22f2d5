"""Execution of independent tasks on local threads or on a Dask cluster, with identical results."""

import functools
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController
lazy import distributed

from gpviz.errors import InputError
from gpviz.metadata import VERSION
from gpviz.runtime.cgroups import read_cpu_limit
from gpviz.runtime.fingerprint import compute_source_fingerprint
from gpviz.runtime.memory import get_available_memory
from gpviz.runtime.progress import (
    CANCEL_POLL_SECONDS,
    ProgressMonitor,
    check_cancelled,
    get_current_monitor,
    track_progress,
    use_monitor,
)

# A thread's stack, allocator arena and BLAS buffers take about a third of this address space, and keep it.
_BYTES_PER_THREAD = 450_000_000

# A thread count, a `distributed.Client`, or None for all cores.
_backend: ContextVar[Any] = ContextVar("backend", default=None)


@contextmanager
def workers(where: Any) -> Iterator[None]:
    """Set the cores or the cluster that analyses use inside a `with` block.

    Results do not depend on the choice. Outside such a block, analyses use every core.

    Parameters
    ----------
    where : int, distributed.Client or None
        The number of cores, a client of a Dask cluster, or None for every core.

    Returns
    -------
    context manager
        Restores the previous setting on exit.

    Raises
    ------
    InputError
        `invalid_worker_count` if `where` is an integer below 1.

    Examples
    --------
    >>> with gpviz.workers(2):
    ...     result = gpviz.cv(gpviz.example("wheat"), repeats=1)
    """
    if isinstance(where, int) and where < 1:
        worker_count = where
        raise InputError("invalid_worker_count", t"The number of workers must be at least 1, got {worker_count}.")
    token = _backend.set(where)
    try:
        yield
    finally:
        _backend.reset(token)


@functools.cache
def get_core_count() -> int:
    """Return the number of CPU cores available to this process, under its affinity and its container's quota."""
    return int(min(os.process_cpu_count() or 1, read_cpu_limit()))


def limit_blas_to_quota() -> None:
    """Limit BLAS to `get_core_count()` threads if a CPU quota applies, since BLAS libraries ignore quotas."""
    if get_core_count() < (os.process_cpu_count() or 1):
        controller = single_threaded_blas.controller.select(user_api="blas")
        controller.limit(limits=min([get_core_count(), *(library["num_threads"] for library in controller.info())]))


def get_worker_count() -> int:
    """Return the number of tasks that can run concurrently under the current `workers` setting."""
    backend = _backend.get() or get_core_count()
    return backend if isinstance(backend, int) else max(1, sum(backend.nthreads().values()))


class _BlasThreadLimiter:
    """A reentrant context manager that limits BLAS to one thread. The limit is global, so it is reference-counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0

    @functools.cached_property
    def controller(self) -> ThreadpoolController:
        """The controller of NumPy's and SciPy's thread pools."""
        import_module("scipy.linalg")  # The controller detects only libraries that are already loaded.
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._reference_count:
                self._limiter = self.controller.limit(limits=1, user_api="blas")
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._limiter.restore_original_limits()


single_threaded_blas = _BlasThreadLimiter()
"""A context manager for sequences of small linear-algebra calls, for which BLAS threads only add overhead."""


def run_tasks[S, A, T](
    function: Callable[[S, A], T], shared: S, tasks: Sequence[A], *, distribute: bool = False
) -> Iterator[tuple[int, T]]:
    """Yield `(index, function(shared, task))` for each of `tasks`, in order of completion.

    Tasks run on threads with one BLAS thread each, so they should spend their time in NumPy or in `nogil` kernels.
    If `distribute` is true and a cluster is active, they run on the cluster, and `shared` is sent to each worker
    once. A task's result must not depend on the worker or the execution order, so give each task its own seed.
    Fewer threads are started if memory is scarce.
    """
    backend = _backend.get() or get_core_count()
    if not tasks:
        return
    if distribute and not isinstance(backend, int):
        yield from _run_on_cluster(backend, function, shared, tasks)
        return
    thread_count = min(backend if isinstance(backend, int) else get_core_count(), len(tasks))
    if thread_count > 1:
        thread_count = min(thread_count, max(get_available_memory() // _BYTES_PER_THREAD, 1))
    if thread_count == 1:
        for index, task in enumerate(tasks):
            check_cancelled()
            yield index, function(shared, task)
        return
    monitor = get_current_monitor().create_child()
    with single_threaded_blas, futures.ThreadPoolExecutor(thread_count, thread_name_prefix="gpviz-task") as pool:
        pending = {pool.submit(_run_task, function, shared, task, monitor): index for index, task in enumerate(tasks)}
        try:
            yield from _iter_completed(pending, futures.wait)
        finally:
            monitor.cancel_event.set()
            pool.shutdown(cancel_futures=True)


def map_tasks[S, A, T](function: Callable[[S, A], T], shared: S, tasks: Sequence[A], label: str) -> list[T]:
    """Run `tasks` locally under a progress stage named `label`, and return their results in task order."""
    results = dict(track_progress(run_tasks(function, shared, tasks), label, len(tasks)))
    return [results[index] for index in range(len(tasks))]


def call_in_parallel[T](functions: Sequence[Callable[[], T]]) -> list[T]:
    """Call `functions` on the threads of `run_tasks`, and return their results in order."""
    results = dict(run_tasks(lambda _, function: function(), None, functions))
    return [results[index] for index in range(len(functions))]


def _run_task[S, A, T](function: Callable[[S, A], T], shared: S, task: A, monitor: ProgressMonitor | None = None) -> T:
    with use_monitor(monitor or ProgressMonitor()), workers(1), single_threaded_blas:
        check_cancelled()
        return function(shared, task)


def _iter_completed(pending: dict[Any, int], wait: Callable[..., Any]) -> Iterator[tuple[int, Any]]:
    """Yield `(index, result)` as each future in `pending` completes, polling for cancellation."""
    while pending:
        check_cancelled()
        try:
            completed = wait(list(pending), timeout=CANCEL_POLL_SECONDS, return_when="FIRST_COMPLETED").done
        except TimeoutError:
            continue
        for future in completed:
            yield pending.pop(future), future.result()


class _OpaqueArgument:
    """A wrapper that prevents Dask from traversing `value` as a task graph."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _get_argument(argument: _OpaqueArgument) -> _OpaqueArgument:
    return argument


@functools.cache
def _get_source_fingerprint() -> str:
    return compute_source_fingerprint()


def _create_version_error() -> InputError:
    return InputError(
        "worker_version_mismatch",
        t"A worker of the Dask cluster lacks gpviz, or has another version than this machine ({VERSION}). "
        t"Install the same gpviz on every worker, and restart the workers.",
    )


def _require_source(client_fingerprint: str) -> None:
    """Raise `worker_version_mismatch` unless this process runs the client's gpviz, under which results are cached."""
    if _get_source_fingerprint() != client_fingerprint:
        raise _create_version_error()


def _run_remote_task[T](
    function: Callable[[Any, Any], T], shared: _OpaqueArgument, task: _OpaqueArgument, client_fingerprint: str
) -> T:
    _require_source(client_fingerprint)  # A worker can join after the study has started.
    return _run_task(function, shared.value, task.value)


def _run_on_cluster[S, A, T](
    client: Any, function: Callable[[S, A], T], shared: S, tasks: Sequence[A]
) -> Iterator[tuple[int, T]]:
    fingerprint = _get_source_fingerprint()
    try:
        client.run(_require_source, fingerprint)
    except OSError:
        raise  # A connection failed, which says nothing about the version.
    except Exception as error:  # Dask raises a plain `Exception` if a worker cannot even load `_require_source`.
        raise _create_version_error() from error
    # `shared` is submitted as a task, not scattered, so that Dask can recompute it if the workers that hold it fail.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared_future = client.submit(_get_argument, _OpaqueArgument(shared), pure=False)
    pending = {
        client.submit(_run_remote_task, function, shared_future, _OpaqueArgument(task), fingerprint, pure=False): index
        for index, task in enumerate(tasks)
    }
    try:
        yield from _iter_completed(pending, distributed.wait)
    finally:
        client.cancel([*pending, shared_future])

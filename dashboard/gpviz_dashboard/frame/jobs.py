"""The bounded thread pools that run the jobs of all sessions outside the server's event loop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from gpviz.errors import InputError
from gpviz.runtime.executors import get_core_count, workers
from gpviz.runtime.progress import CacheScope, ProgressMonitor, check_cancelled, use_monitor
from gpviz_dashboard.compat import register_shutdown_callback


class Job:
    """A function call that has been submitted to a `JobPool`."""

    def __init__(self, future: Future[Any], monitor: ProgressMonitor) -> None:
        self.future = future
        self.monitor = monitor

    def cancel(self) -> None:
        """Remove the job from the queue, or make it raise `Cancelled` at its next cancellation check."""
        self.monitor.cancel_event.set()
        self.future.cancel()


class JobPool:
    """A pool that runs `thread_count` jobs at once on `cores_per_job` cores each, and holds at most `max_jobs`."""

    def __init__(self, name: str, *, thread_count: int, cores_per_job: int, max_jobs: int) -> None:
        self._executor = ThreadPoolExecutor(thread_count, thread_name_prefix=f"gpviz-{name}")
        self._cores_per_job = cores_per_job
        self._max_jobs = max_jobs
        self._jobs: set[Job] = set()
        self._lock = threading.Lock()
        register_shutdown_callback(self.cancel_all)

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    @property
    def is_full(self) -> bool:
        return len(self._jobs) >= self._max_jobs

    def submit(self, function: Callable[[], Any], cache_scope: CacheScope | None = None) -> Job:
        """Queue a call of `function`. Raise `job_queue_full` if the pool already holds `max_jobs` jobs."""
        monitor = ProgressMonitor(cache_scope, shows_partial_results=True)
        with self._lock:
            if self.is_full:
                max_jobs = self._max_jobs
                raise InputError(
                    "job_queue_full",
                    t"The server already has {max_jobs} jobs in its queue. Try again in a few minutes.",
                )
            job = Job(self._executor.submit(self._run_job, function, monitor), monitor)
            self._jobs.add(job)
        job.future.add_done_callback(lambda _: self._jobs.discard(job))
        return job

    def _run_job(self, function: Callable[[], Any], monitor: ProgressMonitor) -> Any:
        with use_monitor(monitor), workers(self._cores_per_job):
            check_cancelled()
            return function()

    def cancel_all(self) -> None:
        """Cancel every queued or running job."""
        for job in self._jobs.copy():
            job.cancel()


WORKER_CORE_COUNT = max(1, get_core_count() - 1)  # One core is reserved for the event loop.
_BATCH_THREAD_COUNT = max(1, get_core_count() // 4)

# Jobs that start automatically when a control changes.
INTERACTIVE_POOL = JobPool(
    "interactive", thread_count=max(6, get_core_count()), cores_per_job=WORKER_CORE_COUNT, max_jobs=1000
)
# Jobs that the user starts with the Run button.
BATCH_POOL = JobPool(
    "batch", thread_count=_BATCH_THREAD_COUNT, cores_per_job=WORKER_CORE_COUNT // _BATCH_THREAD_COUNT, max_jobs=64
)
# The queue for the worker process that runs the lessons' simulations.
SUBPROCESS_POOL = JobPool("subprocess", thread_count=1, cores_per_job=1, max_jobs=1000)
# Speculative jobs, whose results no session has requested yet.
PREFETCH_POOL = JobPool("prefetch", thread_count=1, cores_per_job=1, max_jobs=100)
# A single thread, because HoloViews keeps its options in a global store that is not thread-safe.
RENDER_POOL = JobPool("render", thread_count=1, cores_per_job=1, max_jobs=2000)

ALL_POOLS = (INTERACTIVE_POOL, BATCH_POOL, SUBPROCESS_POOL, PREFETCH_POOL, RENDER_POOL)

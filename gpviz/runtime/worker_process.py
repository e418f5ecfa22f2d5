"""A single worker process for short calls that would otherwise contend for the server's GIL.

A call that consists of thousands of small NumPy operations releases and reacquires the GIL at each one. It takes five
times as long while another thread renders figures.
"""

import functools
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from gpviz.runtime.cache import configure_cache, get_active_cache
from gpviz.runtime.executors import workers

_IDLE_TIMEOUT_SECONDS = 900  # The worker exits after this timeout, and the next call starts a new one.
_PARENT_POLL_SECONDS = 0.2
_CACHE_MEMORY_BYTES = 2**27


def _initialize_worker(parent_pid: int, cache_directory: Path, disk_bytes: int) -> None:
    def wait_for_parent_exit() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.status() != psutil.STATUS_ZOMBIE:  # `wait` would block until the parent is reaped.
                time.sleep(_PARENT_POLL_SECONDS)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles Ctrl-C.
    threading.Thread(target=wait_for_parent_exit, daemon=True).start()
    configure_cache(cache_directory, memory_bytes=_CACHE_MEMORY_BYTES, disk_bytes=disk_bytes)


def _run_single_threaded[T](function: Callable[[], T]) -> T:
    with threadpool_limits(1), workers(1):
        return function()


@functools.cache
def _get_executor() -> Any:
    disk = get_active_cache().disk
    arguments = os.getpid(), disk.directory.parent, disk.capacity_bytes
    return ProcessPoolExecutor(1, timeout=_IDLE_TIMEOUT_SECONDS, initializer=_initialize_worker, initargs=arguments)


def run_in_subprocess[T](function: Callable[[], T]) -> T:
    """Call the picklable `function` in the worker process. It reports no progress and cannot be cancelled."""
    try:
        return _get_executor().submit(_run_single_threaded, function).result()
    except BrokenProcessPool:  # The worker was killed; retry once in a new process.
        _get_executor.cache_clear()
        return _get_executor().submit(_run_single_threaded, function).result()

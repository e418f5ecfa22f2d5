"""Cancellation of compiled calls, which cannot poll for it."""

import threading
from collections.abc import Callable
from concurrent import futures
from typing import Any

from gpviz.runtime.progress import CANCEL_POLL_SECONDS, check_cancelled


def run_interruptibly[T](function: Callable[..., T], *arguments: Any) -> T:
    """Call the `nogil` kernel `function` on a daemon thread, polling for cancellation until it returns.

    On cancellation the thread runs to completion and its result is discarded. Polling also continues while numba
    compiles the kernel on first use.
    """
    check_cancelled()
    future: futures.Future[T] = futures.Future()

    def run_kernel() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_kernel, name="gpviz-kernel", daemon=True).start()
    while not futures.wait([future], timeout=CANCEL_POLL_SECONDS).done:
        check_cancelled()
    return future.result()

"""Scheduling of callbacks from worker threads onto the thread that may update a session's widgets."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import panel as pn
from panel.io.state import set_curdoc

from gpviz.runtime.progress import CacheScope
from gpviz_dashboard.compat import get_server_event_loop
from gpviz_dashboard.frame.jobs import Job

_LOAD_TIMEOUT_SECONDS = 15  # The longest time for which callbacks wait for a client to report that it has loaded.
_LOAD_POLL_SECONDS = 0.03


class UiThread:
    """The event loop of a served session or a notebook. A plain script has none, and `call_when_done` blocks there."""

    def __init__(self) -> None:
        document = pn.state.curdoc
        self._document = document if document is not None and document.session_context else None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_closed = False
        self.cache_scope = CacheScope()  # That of the session's jobs. It is private unless the store says otherwise.
        self.private_scope = self.cache_scope
        self._created_at = time.monotonic()
        try:
            self._loop = asyncio.get_running_loop()
        except RuntimeError:
            if self._document is not None:
                self._loop = get_server_event_loop(self._document)

    @property
    def is_served(self) -> bool:
        """Whether this is an open session of a Bokeh server."""
        return self._document is not None

    def call_when_done(self, job: Job, callback: Callable[[], None]) -> None:
        """Call `callback` on the UI thread when `job` has finished, failed or been cancelled."""
        if (loop := self._loop) is None:
            wait([job.future])
            callback()
            return

        def schedule_callback(_: Any) -> None:
            if not self._is_closed:
                loop.call_soon_threadsafe(self._dispatch_callback, callback)

        job.future.add_done_callback(schedule_callback)

    def call_later(self, delay_seconds: float, callback: Callable[[], None]) -> None:
        """Call `callback` on the UI thread after `delay_seconds`. Without an event loop it is never called."""
        if self._loop is not None:
            self._loop.call_soon_threadsafe(self._loop.call_later, delay_seconds, self._dispatch_callback, callback)

    def _dispatch_callback(self, callback: Callable[[], None]) -> None:
        if self._document is not None:
            self._document.add_next_tick_callback(partial(self._call_with_document_lock, callback))
        elif not self._is_closed:
            callback()

    def _call_with_document_lock(self, callback: Callable[[], None]) -> None:
        if (document := self._document) is None:
            return
        with set_curdoc(document):
            is_loading = not pn.state.loaded and document.session_context.session.connection_count
            if is_loading and time.monotonic() < self._created_at + _LOAD_TIMEOUT_SECONDS:
                # Patches that reach a browser while it is building the page can be lost or reordered.
                self.call_later(_LOAD_POLL_SECONDS, callback)
                return
            with self.batch_updates():
                callback()

    def batch_updates(self) -> AbstractContextManager[Any]:
        """Return a context whose changes are sent as one message, so that the browser computes the layout once."""
        return pn.io.unlocked() if self.is_served else nullcontext()

    def close(self) -> None:
        """Discard all pending and future callbacks, because the session has ended."""
        self._is_closed, self._document = True, None

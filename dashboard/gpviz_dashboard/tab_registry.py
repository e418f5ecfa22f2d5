"""The projects of a server's tabs, by secret key. That of a closed session is kept for a limited time and memory."""

import gc
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gpviz.core.dataset import Dataset
from gpviz.errors import InputError
from gpviz.io.limits import BYTES_PER_MARKER, BYTES_PER_TEXT_CELL
from gpviz.runtime.cache import get_active_cache
from gpviz_dashboard.store import Store, TabState

_BYTES_PER_STATE = 100_000  # An allowance for the settings, which also bounds the number of kept states.


class _KeptState(NamedTuple):
    state: TabState
    expires_at: float
    bytes_by_object_id: dict[int, int]


def _estimate_dataset_bytes(data: Dataset) -> int:
    """Return an upper estimate of the memory of `data`, as if it shared its calls with no other dataset."""
    call_bytes = data.n_lines * data.n_markers * (1 if data.genotypes.has_hard_calls else 4)
    phenotypes = data.phenotypes
    record_bytes = (
        0 if phenotypes is None else 16 * phenotypes.values.size + BYTES_PER_TEXT_CELL * phenotypes.layout.size
    )
    return call_bytes + data.n_markers * BYTES_PER_MARKER + record_bytes


def _measure_objects(state: TabState) -> dict[int, int]:
    """Return the bytes of each large object of `state` by its `id`, so that a shared object is counted once."""
    uploads = [file.upload for file in state.uploads[0]] if state.uploads else []
    uploads += [upload for step in state.project.steps for upload in step.sources]
    return (
        {id(state): _BYTES_PER_STATE}
        | {id(data): _estimate_dataset_bytes(data) for data in state.project.list_datasets()}
        | {id(upload): len(upload.content) for upload in uploads}
    )


def _count_bytes(entries: Iterable[_KeptState]) -> int:
    return sum({key: size for entry in entries for key, size in entry.bytes_by_object_id.items()}.values())


class TabRegistry:
    """The open stores, and the states of closed ones for `keep_seconds` and within `max_bytes`."""

    def __init__(self, keep_seconds: float, max_bytes: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.keep_seconds, self.max_bytes, self._clock = keep_seconds, max_bytes, clock
        self._open_stores: dict[str, Store] = {}
        self._kept_states: dict[str, _KeptState] = {}  # In order of expiry.
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None

    @classmethod
    def from_environment(cls) -> TabRegistry:
        """Create a registry with the limits `GPVIZ_KEEP_MINUTES` and `GPVIZ_KEEP_MEMORY_MB`."""
        return cls(_read_limit("GPVIZ_KEEP_MINUTES", 60) * 60, _read_limit("GPVIZ_KEEP_MEMORY_MB", 2048) * 2**20)

    def register_store(self, store: Store) -> str:
        """Return a new, unguessable key for `store`."""
        key = secrets.token_urlsafe(32)
        with self._lock:
            self._open_stores[key] = store
        return key

    def take_state(self, key: str) -> TabState | None:
        """Return the state under `key`, or None. A reloaded or duplicated tab may ask while its session is open."""
        with self._lock:
            if (store := self._open_stores.get(key)) is not None:
                return store.export_state()
            entry = self._kept_states.pop(key, None)
        return entry and entry.state

    def release_store(self, key: str) -> None:
        """Keep the state of the store under `key`, whose session is ending."""
        with self._lock:
            state = self._open_stores.pop(key).export_state()
            entry = _KeptState(state, self._clock() + self.keep_seconds, _measure_objects(state))
            if _count_bytes([entry]) > self.max_bytes:
                self._discard_results(state)
                return
            self._kept_states[key] = entry
            self.evict_states()

    def evict_states(self) -> None:
        """Discard the states that have expired or exceed `max_bytes`, and schedule the next expiry."""
        with self._lock:
            states = self._kept_states
            for key in list(states):
                if states[key].expires_at > self._clock() and _count_bytes(states.values()) <= self.max_bytes:
                    break
                self._discard_results(states.pop(key).state)
            if states and self._timer is None:
                self._timer = threading.Timer(
                    next(iter(states.values())).expires_at - self._clock(), self._handle_timer
                )
                self._timer.daemon = True
                self._timer.start()

    def _handle_timer(self) -> None:
        with self._lock:
            self._timer = None
            self.evict_states()
        gc.collect()  # An idle server allocates too little to collect reference cycles.

    def _discard_results(self, state: TabState) -> None:
        """Remove the cached results of `state`, unless another session continues it."""
        scopes = [store.ui.private_scope for store in self._open_stores.values()]
        if state.private_scope not in scopes + [entry.state.private_scope for entry in self._kept_states.values()]:
            get_active_cache().discard_scope(state.private_scope)


def _read_limit(variable: str, default: int) -> int:
    if not (value := os.environ.get(variable) or str(default)).isdecimal():
        raise InputError(
            "invalid_keep_limit", t"The environment variable {variable} must be an integer, got '{value}'."
        )
    return int(value)

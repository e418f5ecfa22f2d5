"""The result cache, with a memory level and a disk level that are each bounded in bytes.

A key covers the function, every byte of its arguments, and gpviz's source code. Cache small steps and pass each only
its real inputs (`Genotypes` rather than the `Dataset`), so that changing one setting invalidates few entries.
"""

import copy
import dataclasses
import functools
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
from cachetools import LRUCache
from platformdirs import user_cache_path

from gpviz.errors import InputError
from gpviz.runtime.disk import DiskStore
from gpviz.runtime.fingerprint import FingerprintError, compute_code_fingerprint, compute_fingerprint
from gpviz.runtime.progress import CANCEL_POLL_SECONDS, CacheScope, check_cancelled, get_current_monitor
from gpviz.runtime.signatures import get_signature

CACHE_MISS: Any = object()
"""The sentinel that `Cache.get` returns for an absent key."""

_CODE_FINGERPRINT = compute_code_fingerprint()
# A value is written to disk only if computing it took longer than the estimated write time.
_DISK_BYTES_PER_SECOND = 200e6
_DISK_LATENCY_SECONDS = 0.005


def get_cache_directory() -> Path:
    """Return the directory for results and downloads: `GPVIZ_CACHE_DIR`, or else the user's cache directory."""
    return Path(os.environ.get("GPVIZ_CACHE_DIR") or user_cache_path("gpviz"))


def _read_size_limit(variable: str, default_megabytes: int) -> int:
    """Return the size in bytes that the environment `variable` specifies in megabytes."""
    value = os.environ.get(variable) or str(default_megabytes)
    if not value.isdecimal():
        raise InputError(
            "invalid_cache_size",
            t"The environment variable {variable} must be an integer number of megabytes, got '{value}'.",
        )
    return int(value) * 2**20


class _CacheEntry(NamedTuple):
    value: Any
    size_bytes: int


class Cache:
    """A two-level key-value cache. Values are isolated on `put` and `get`, so callers cannot mutate an entry.

    A value is written to disk only under a public `CacheScope`, or under no scope if `is_public_by_default`. A server
    clears that flag, so that nothing derived from a visitor's upload reaches the disk.
    """

    def __init__(self, directory: Path, *, memory_bytes: int, disk_bytes: int) -> None:
        self.memory: LRUCache[str, _CacheEntry] = LRUCache(memory_bytes, getsizeof=lambda entry: entry.size_bytes)
        self.disk = DiskStore(directory, disk_bytes)
        self.is_public_by_default = True
        # Weak references serve arrays that a caller still holds, including those larger than `memory_bytes`.
        self._live_arrays: WeakValueDictionary[str, np.ndarray] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._key_release_events: dict[str, threading.Event] = {}

    def get(self, key: str | None) -> Any:
        """Return the value stored under `key`, or `CACHE_MISS`."""
        if key is None:
            return CACHE_MISS
        with self._lock:
            entry = self.memory.get(key)
            if entry is None and (array := self._live_arrays.get(key)) is not None:
                return array
        if entry is None and (payload := self.disk.get(key)) is not None:
            with suppress(Exception):  # An entry that fails to unpickle is a cache miss.
                entry = _CacheEntry(pickle.loads(payload), len(payload))
                self._store_in_memory(key, entry)
        return CACHE_MISS if entry is None else _freeze_value(entry.value)

    def put(self, key: str | None, value: Any, compute_seconds: float = float("inf")) -> None:
        """Store `value` in memory, and also on disk if `compute_seconds` exceeds the estimated write time."""
        if key is None:
            return
        buffers: list[pickle.PickleBuffer] = []
        size_bytes = len(pickle.dumps(value, protocol=5, buffer_callback=buffers.append))
        size_bytes += sum(memoryview(buffer).nbytes for buffer in buffers)
        self._store_in_memory(key, _CacheEntry(_freeze_value(value), size_bytes))
        scope = get_current_monitor().cache_scope
        if scope is not None and not scope.is_public:
            scope.keys.add(key)
        if not (self.is_public_by_default if scope is None else scope.is_public):
            return
        write_seconds = _DISK_LATENCY_SECONDS + size_bytes / _DISK_BYTES_PER_SECOND
        if size_bytes <= self.disk.capacity_bytes and compute_seconds > write_seconds:
            self.disk.put(key, pickle.dumps(value, protocol=5))

    def discard_scope(self, scope: CacheScope) -> None:
        """Remove the values that were stored under the private `scope`."""
        with self._lock:
            while scope.keys:
                self.memory.pop(scope.keys.pop(), None)

    def get_or_compute[T](self, key: str | None, compute: Callable[[], T]) -> T:
        """Return the value under `key`, calling `compute` on a miss. Concurrent callers share one computation."""
        if key is None:
            return compute()
        with self._lock_key(key):
            value = self.get(key)
            if value is CACHE_MISS:
                start_time = time.perf_counter()
                value = compute()
                self.put(key, value, time.perf_counter() - start_time)
            return value

    def _store_in_memory(self, key: str, entry: _CacheEntry) -> None:
        with self._lock:
            if entry.size_bytes <= self.memory.maxsize:
                self.memory[key] = entry
            if self.memory.maxsize and isinstance(entry.value, np.ndarray):
                self._live_arrays[key] = entry.value

    @contextmanager
    def _lock_key(self, key: str) -> Iterator[None]:
        """Hold an exclusive lock on `key`, checking for cancellation while waiting for it."""
        release_event = threading.Event()
        while (holder_event := self._key_release_events.setdefault(key, release_event)) is not release_event:
            holder_event.wait(CANCEL_POLL_SECONDS)
            check_cancelled()
        try:
            yield
        finally:
            del self._key_release_events[key]
            release_event.set()


def _freeze_value(value: Any) -> Any:
    """Return `value` with no shared writable state: arrays are made read-only, and containers are copied."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, pd.DataFrame | pd.Series):
        return value.copy()
    elif isinstance(value, dict):
        return {key: _freeze_value(item) for key, item in value.items()}
    elif isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(map(_freeze_value, value))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(value, field.name, _freeze_value(getattr(value, field.name)))
    return value


_active_cache: Cache | None = None


def configure_cache(
    folder: str | os.PathLike[str] | None = None,
    *,
    memory_bytes: int | None = None,
    disk_bytes: int | None = None,
) -> Cache:
    """Set the location and size limits of the result cache for this process.

    The memory level starts empty. Entries that are already on disk in `folder` are reused.

    Parameters
    ----------
    folder : str or path, default None
        The cache directory. None uses `GPVIZ_CACHE_DIR`, or else the user's cache directory.
    memory_bytes : int, default None
        The size limit of the memory level; 0 disables it. None uses `GPVIZ_CACHE_MEMORY_MB`, or else 1,024 MB.
    disk_bytes : int, default None
        The size limit of the disk level; 0 disables it. None uses `GPVIZ_CACHE_DISK_MB`, or else 4,096 MB.

    Returns
    -------
    Cache
        The cache that is now active.

    Raises
    ------
    InputError
        `invalid_cache_size` if one of the two size variables is not a non-negative integer.

    Examples
    --------
    >>> cache = gpviz.configure_cache("gpviz-cache", memory_bytes=2**28, disk_bytes=0)
    >>> cache = gpviz.configure_cache()  # restore the defaults
    """
    global _active_cache
    _active_cache = Cache(
        get_cache_directory() if folder is None else Path(folder),
        memory_bytes=_read_size_limit("GPVIZ_CACHE_MEMORY_MB", 1024) if memory_bytes is None else memory_bytes,
        disk_bytes=_read_size_limit("GPVIZ_CACHE_DISK_MB", 4096) if disk_bytes is None else disk_bytes,
    )
    return _active_cache


def get_active_cache() -> Cache:
    """Return the process-wide cache, creating it with the default settings on first use."""
    return _active_cache or configure_cache()


def make_cache_key(*parts: Any) -> str | None:
    """Return the key for `parts` under the current source code, or None if a part cannot be fingerprinted."""
    try:
        return compute_fingerprint(_CODE_FINGERPRINT, *parts)
    except FingerprintError:
        return None


def cached[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Memoize a pure `function`. Its return value must be picklable and should not reference the input genotypes.

    Pass estimator objects rather than their registered names, because a name can be registered again.
    """
    signature = get_signature(function)

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        key = make_cache_key(function.__module__, function.__qualname__, bound.arguments)
        return get_active_cache().get_or_compute(key, lambda: function(*args, **kwargs))

    return wrapper

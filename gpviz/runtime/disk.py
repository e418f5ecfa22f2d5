"""The disk level of the cache. An I/O error is treated as a cache miss and is never raised."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import xxhash

from gpviz.runtime.files import open_atomic

_CHECKSUM_BYTES = 16


def _compute_checksum(key: str, payload: bytes | memoryview) -> bytes:
    digest = xxhash.xxh3_128(key.encode())
    digest.update(payload)
    return digest.digest()


class DiskStore:
    """Checksummed files in an owner-only directory, with least-recently-used eviction."""

    def __init__(self, root: Path, capacity_bytes: int) -> None:
        self.directory = root / f"results-{os.getuid() if hasattr(os, 'getuid') else 'user'}"
        self.capacity_bytes = capacity_bytes
        self._reserved_bytes = 0  # Bytes that can be written before the directory is scanned again.
        self._lock = threading.Lock()

    def get(self, key: str) -> memoryview | None:
        """Return the payload stored under `key`, or None if it is absent or fails its checksum."""
        with suppress(OSError):
            self._check_permissions()
            path = self.directory / key
            content = memoryview(path.read_bytes())
            payload = content[_CHECKSUM_BYTES:]
            if content[:_CHECKSUM_BYTES] == _compute_checksum(key, payload):
                with suppress(OSError):
                    os.utime(path)
                return payload
        return None

    def put(self, key: str, payload: bytes) -> None:
        """Store `payload` under `key`, unless it exceeds `capacity_bytes`."""
        size_bytes = len(payload) + _CHECKSUM_BYTES
        if size_bytes > self.capacity_bytes:
            return
        with suppress(OSError):
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._check_permissions()
            self._reserve_space(size_bytes)
            with open_atomic(self.directory / key) as file:
                file.write(_compute_checksum(key, payload))
                file.write(payload)

    def _check_permissions(self) -> None:
        """Raise `PermissionError` if another user can access the directory, because entries are unpickled."""
        status = self.directory.lstat()
        if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o077):
            raise PermissionError(self.directory)

    def _reserve_space(self, size_bytes: int) -> None:
        with self._lock:
            if size_bytes > self._reserved_bytes:
                free_bytes = self._evict_entries(size_bytes)
                # Other processes share the directory, so reserve at most 1/64 of the capacity in advance.
                self._reserved_bytes = min(free_bytes, size_bytes + self.capacity_bytes // 64)
            self._reserved_bytes -= size_bytes

    def _evict_entries(self, required_bytes: int) -> int:
        """Delete the least recently used entries until `required_bytes` are free, and return the free bytes."""
        entries = []
        for path in self.directory.iterdir():
            with suppress(FileNotFoundError):  # Another process may be evicting concurrently.
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        free_bytes = self.capacity_bytes - sum(entry_bytes for _, entry_bytes, _ in entries)
        for _, entry_bytes, path in sorted(entries):
            if free_bytes >= required_bytes:
                break
            path.unlink(missing_ok=True)
            free_bytes += entry_bytes
        return free_bytes

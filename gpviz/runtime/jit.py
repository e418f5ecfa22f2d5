"""Compilation of numba kernels, with a disk cache whose failures cost only time.

`njit(cache=True)` raises if no cache directory is writable or if an index file is damaged, and it does not recompile
a kernel when a function that it inlines from another module changes. This module is the only user of numba's
internal caching classes.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash
from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like `njit(nogil=True, cache=True, **options)`, for a kernel that Python code calls."""

    def decorator(function: Callable[..., Any]) -> Any:
        dispatcher = njit(nogil=True, **options)(function)
        with suppress(RuntimeError, OSError):  # Without a writable cache directory, each process compiles the kernel.
            dispatcher._cache = _KernelCache(function)
        return dispatcher

    return decorator


class _KernelCache(FunctionCache):
    """A cache that is keyed on all the source of a kernel, and that treats unreadable entries as absent."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = sorted(map(_hash_module_source, _find_kernel_modules(function.__module__)))
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # Unpickling a damaged file can raise any exception.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(Exception):  # The disk may be full, or a damaged index may be read-only.
            super().save_overload(signature, compile_result)


def _find_kernel_modules(module_name: str) -> set[str]:
    """Return `module_name` and the modules whose compiled functions and intrinsics it imports, transitively."""
    module_names, pending_names = set(), {module_name}
    while pending_names:
        module_names.add(name := pending_names.pop())
        compiled = (value for value in vars(sys.modules[name]).values() if type(value).__module__.startswith("numba."))
        functions = filter(inspect.isfunction, map(inspect.unwrap, compiled))
        pending_names |= {function.__module__ for function in functions} - module_names
    return module_names


@functools.cache
def _hash_module_source(module_name: str) -> str:
    return xxhash.xxh3_128_hexdigest(Path(inspect.getfile(sys.modules[module_name])).read_bytes())

"""The kernel cache tolerates unwritable and damaged files, and never returns a stale kernel."""

import importlib
import sys

import pytest
from numba.core import caching

KERNEL_SOURCE = """
from gpviz.runtime.jit import compile_kernel
from inlined_module import get_increment

@compile_kernel()
def increment(value):
    return value + get_increment()
"""
INLINED_SOURCE = "from numba import njit\n@njit(inline='always')\ndef get_increment():\n    return {}\n"


@pytest.fixture
def import_kernel(tmp_path, monkeypatch):
    """A function that imports the kernel as a new process would."""
    (tmp_path / "kernel_module.py").write_text(KERNEL_SOURCE)
    (tmp_path / "inlined_module.py").write_text(INLINED_SOURCE.format(1))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")

    def import_fresh_kernel():
        for name in ("kernel_module", "inlined_module"):
            sys.modules.pop(name, None)
        importlib.import_module("gpviz.runtime.jit")._hash_module_source.cache_clear()
        return importlib.import_module("kernel_module").increment

    return import_fresh_kernel


def test_second_process_loads_the_cached_kernel(import_kernel):
    assert import_kernel()(1) == 2
    kernel = import_kernel()
    assert kernel(1) == 2 and sum(kernel.stats.cache_hits.values()) == 1


def test_edit_to_an_inlined_module_recompiles_the_kernel(import_kernel, tmp_path):
    assert import_kernel()(1) == 2
    (tmp_path / "inlined_module.py").write_text(INLINED_SOURCE.format(10))
    assert import_kernel()(1) == 11


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("content", [b"", b"not a pickle"])
def test_damaged_cache_file_is_rebuilt(import_kernel, tmp_path, suffix, content):
    import_kernel()(1)
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(content)
    assert import_kernel()(1) == 2
    kernel = import_kernel()
    assert kernel(1) == 2 and sum(kernel.stats.cache_hits.values()) == 1


def test_kernel_runs_without_a_writable_directory(import_kernel, tmp_path, monkeypatch):
    def deny_access(*_, **__):
        raise PermissionError

    monkeypatch.setattr(caching.tempfile, "TemporaryFile", deny_access)  # numba's test for a writable directory
    assert import_kernel()(1) == 2
    assert not list(tmp_path.rglob("*.nbi"))

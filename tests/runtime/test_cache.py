import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from gpviz.errors import Cancelled
from gpviz.runtime import cache as cache_module
from gpviz.runtime.cache import CACHE_MISS, Cache, cached, configure_cache, make_cache_key
from gpviz.runtime.fingerprint import compute_code_fingerprint, compute_fingerprint
from tests.support import build_dataset

TIMEOUT_SECONDS = 30
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")


def create_cache(directory, memory_bytes=10**7, disk_bytes=10**7):
    return Cache(directory, memory_bytes=memory_bytes, disk_bytes=disk_bytes)


@pytest.fixture
def memoized_sum(empty_cache, monkeypatch):
    """A cached function, and the list to which each uncached call appends."""
    monkeypatch.setattr(cache_module, "_DISK_LATENCY_SECONDS", -1)  # Write every value to disk.
    calls = []

    @cached
    def sum_dosages(genotypes, power=1):
        calls.append(power)
        return (genotypes.block(scale="dosage") ** power).sum()

    return sum_dosages, calls


def test_changing_any_genotype_invalidates_the_entry(memoized_sum):
    sum_dosages, calls = memoized_sum
    dosages = np.random.default_rng(0).integers(0, 2, (300, 4000))
    initial_sum = sum_dosages(build_dataset(dosages).genotypes)
    assert sum_dosages(build_dataset(dosages).genotypes, power=1) == initial_sum
    assert len(calls) == 1
    for change_count, index in enumerate([(0, 0), (151, 2017), (299, 3999)], start=1):
        dosages[index] += 1
        assert sum_dosages(build_dataset(dosages).genotypes) == initial_sum + change_count


def test_entries_survive_a_restart_but_not_a_code_change(memoized_sum, tmp_path, monkeypatch):
    sum_dosages, calls = memoized_sum
    genotypes = build_dataset(np.eye(4)).genotypes
    sum_dosages(genotypes)
    configure_cache(tmp_path / "cache")
    assert (sum_dosages(genotypes), len(calls)) == (4, 1)
    monkeypatch.setattr(cache_module, "_CODE_FINGERPRINT", "other code")
    assert (sum_dosages(genotypes), len(calls)) == (4, 2)


def test_decorating_does_not_evaluate_annotations(empty_cache):
    @cached
    def add_offset(value: UndefinedType, *, offset=1):  # noqa: F821
        return value + offset

    assert add_offset(1) == 2


def test_code_fingerprint_covers_every_source_file(tmp_path):
    (tmp_path / "deep").mkdir()
    (source := tmp_path / "deep" / "module.py").write_text("x = 1")
    original_fingerprint = compute_code_fingerprint(tmp_path)
    source.write_text("x = 2")
    assert compute_code_fingerprint(tmp_path) != original_fingerprint


def test_similar_values_have_different_fingerprints():
    frame = pd.DataFrame({"a": ["x", None]})
    values = [
        1,
        1.0,
        True,
        "1",
        None,
        (1,),
        [1],
        ((1,), 2),
        (1, (2,)),
        ("a", "b"),
        ("ab",),
        np.zeros(4),
        np.zeros((2, 2)),
    ]
    values += [frame, frame.fillna("nan"), frame.rename(columns={"a": "b"}), frame[::-1], Ridge(1), Ridge(2)]
    assert len(set(map(compute_fingerprint, values))) == len(values)


def test_user_defined_classes_have_no_cache_key():
    class CustomRidge(Ridge):
        pass

    assert make_cache_key(CustomRidge()) is None
    assert make_cache_key(Ridge(alpha=lambda: 1)) is None


def test_callers_cannot_mutate_a_cached_value(tmp_path):
    cache = create_cache(tmp_path)
    table, array = cache.get_or_compute("k", lambda: (pd.DataFrame({"a": [1.0]}), np.ones(2)))
    table.loc[0, "a"] = 9
    with pytest.raises(ValueError):
        array[0] = 9
    assert cache.get("k")[0].loc[0, "a"] == 1


def test_an_oversized_array_is_shared_while_referenced(tmp_path):
    cache = create_cache(tmp_path, memory_bytes=100, disk_bytes=0)
    array = cache.get_or_compute("k", lambda: np.ones(1000))
    assert cache.get("k") is array
    del array
    assert cache.get("k") is CACHE_MISS


def test_both_levels_respect_their_size_limits(tmp_path):
    cache = create_cache(tmp_path, memory_bytes=250_000, disk_bytes=450_000)
    (unrelated_file := tmp_path / "notes.txt").write_text("not a cache entry")
    for index in range(12):
        cache.put(f"k{index}", np.full(10_000, float(index)))
        assert cache.memory.currsize <= 250_000
        assert sum(path.stat().st_size for path in cache.disk.directory.iterdir()) <= 450_000
    assert cache.get("k0") is CACHE_MISS
    assert create_cache(tmp_path).get("k11")[0] == 11
    assert unrelated_file.exists()


@pytest.mark.parametrize(
    "corrupt_content", [lambda data: b"", lambda data: data[:-9], lambda data: data[:200] + b"\x01" + data[201:]]
)
def test_a_corrupt_entry_is_a_miss(tmp_path, corrupt_content):
    create_cache(tmp_path).put("k", np.zeros(100))
    path = create_cache(tmp_path).disk.directory / "k"
    path.write_bytes(corrupt_content(path.read_bytes()))
    assert create_cache(tmp_path).get_or_compute("k", lambda: "computed") == "computed"


def test_an_unwritable_directory_falls_back_to_computing(tmp_path):
    (tmp_path / "file").write_text("")
    cache = create_cache(tmp_path / "file" / "cache", memory_bytes=0)
    cache.put("k", 1)
    assert cache.get_or_compute("k", lambda: 2) == 2


@requires_posix
def test_directory_is_private_and_ignored_if_others_can_write(tmp_path):
    cache = create_cache(tmp_path, memory_bytes=0)
    cache.put("k", 1)
    assert cache.disk.directory.stat().st_mode & 0o777 == 0o700
    assert cache.get("k") == 1
    cache.disk.directory.chmod(0o777)
    assert cache.get("k") is CACHE_MISS


WRITER_SCRIPT = """
import resource, sys, numpy as np
from pathlib import Path
from gpviz.runtime.cache import CACHE_MISS, Cache
cache = Cache(Path(sys.argv[1]), memory_bytes=0, disk_bytes=3_000_000)
if sys.argv[2] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for step in range(int(sys.argv[3])):
    cache.put(f"k{step % 7}", np.full(100_000, float(step % 7)))
    value = cache.get(f"k{(step + 5) % 7}")
    assert value is CACHE_MISS or (value == (step + 5) % 7).all()
    if step == 10:
        print("writing", flush=True)
"""


@requires_posix
def test_entries_stay_valid_with_killed_limited_and_concurrent_writers(tmp_path):
    def start_writer(mode, step_count):
        return subprocess.Popen(
            [sys.executable, "-c", WRITER_SCRIPT, tmp_path, mode, str(step_count)], stdout=subprocess.PIPE
        )

    with (
        start_writer("free", 20_000) as killed_writer,
        start_writer("free", 150) as normal_writer,
        start_writer("full", 20) as limited_writer,
    ):
        assert killed_writer.stdout.readline()
        killed_writer.kill()
        assert (normal_writer.wait(), limited_writer.wait()) == (0, 0)
    cache = create_cache(tmp_path)
    entries = {index: value for index in range(7) if (value := cache.get(f"k{index}")) is not CACHE_MISS}
    assert entries
    assert all(np.array_equal(value, np.full(100_000, index)) for index, value in entries.items())


@pytest.fixture
def waiter_event(monkeypatch):
    """An event that is set once a thread is waiting for a key that another thread has locked."""
    event = threading.Event()
    monkeypatch.setattr(cache_module, "check_cancelled", event.set)
    return event


def test_concurrent_callers_share_one_computation(tmp_path, waiter_event):
    cache, calls = create_cache(tmp_path), []

    def compute_value():
        calls.append(threading.get_ident())
        assert waiter_event.wait(TIMEOUT_SECONDS)
        return 4

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(cache.get_or_compute, ["k"] * 8, [compute_value] * 8)) == [4] * 8
    assert len(calls) == 1


def test_cancelling_one_caller_does_not_fail_a_waiting_caller(tmp_path, waiter_event):
    cache, start_event = create_cache(tmp_path), threading.Event()

    def raise_cancelled():
        start_event.set()
        assert waiter_event.wait(TIMEOUT_SECONDS)
        raise Cancelled

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(cache.get_or_compute, "k", raise_cancelled)
        assert start_event.wait(TIMEOUT_SECONDS)
        assert cache.get_or_compute("k", lambda: 5) == 5
        assert isinstance(future.exception(), Cancelled)

"""The number of concurrent fits that a `MemoryBudget` admits."""

import os
import pickle
import subprocess
import sys
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import numpy as np
import pytest

from gpviz.core.records import Records
from gpviz.errors import Cancelled
from gpviz.models.registry import create_model
from gpviz.runtime.progress import ProgressMonitor, use_monitor
from gpviz.validation import memory_budget


def count_admitted_fits(budget, model_name, n_lines, n_markers):
    """Reserve up to 16 fits. The monitor is cancelled, so the first reservation that blocks raises `Cancelled`."""
    features = SimpleNamespace(genotypes=SimpleNamespace(n_lines=n_lines, n_markers=n_markers), n_features=n_markers)
    n_train, monitor, admitted_count = n_lines * 4 // 5, ProgressMonitor(), 0
    training_sets = [Records(np.arange(n_train), np.zeros(n_train))]
    monitor.cancel_event.set()
    with use_monitor(monitor), ExitStack() as reservations, suppress(Cancelled):
        while admitted_count < 16:
            reservations.enter_context(budget.reserve_for_fit(create_model(model_name), features, training_sets))
            admitted_count += 1
    return admitted_count


@pytest.mark.parametrize(
    ("model_name", "n_lines", "n_markers", "expected"),
    [
        ("gblup", 400, 40_000, 16),
        ("gblup", 10_000, 50_000, 1),
        ("rkhs-wg", 10_000, 50_000, 1),
        ("bayesb", 1000, 10**5, 5),
    ],
)
def test_budget_limits_concurrent_fits(monkeypatch, model_name, n_lines, n_markers, expected):
    monkeypatch.setattr(memory_budget, "get_available_memory", lambda: 8.1e9)
    budget = pickle.loads(pickle.dumps(memory_budget.MemoryBudget()))
    assert [count_admitted_fits(budget, model_name, n_lines, n_markers) for _ in range(2)] == [expected] * 2


@pytest.mark.parametrize(
    ("available_bytes", "n_lines", "expected"), [(6e8, 3000, 1), (8e9, 3000, 3), (6e10, 10_000, 2)]
)
def test_budget_follows_available_memory(monkeypatch, available_bytes, n_lines, expected):
    monkeypatch.setattr(memory_budget, "get_available_memory", lambda: available_bytes)
    assert count_admitted_fits(memory_budget.MemoryBudget(), "gblup", n_lines, 5 * n_lines) == expected


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_large_study_with_many_workers_completes_within_one_gigabyte():
    script = """
import gpviz, resource
gpviz.configure_cache(disk_bytes=0)
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
data = gpviz.simulate(n_lines=3000, n_markers=3000, n_traits=1)
with gpviz.workers(4):
    print(gpviz.cv(data, repeats=1).table["ability"].count())
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=environment, check=False
    )
    assert process.stdout.strip() == "5", process.stderr

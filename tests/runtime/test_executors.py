import threading

import pytest
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that its thread pool is counted)
from threadpoolctl import threadpool_info

from gpviz.errors import Cancelled, InputError
from gpviz.runtime.executors import map_tasks, run_tasks, workers
from gpviz.runtime.files import open_atomic
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import (
    ProgressMonitor,
    check_cancelled,
    get_current_monitor,
    track_progress,
    use_monitor,
)
from tests.support import raises_code

TIMEOUT_SECONDS = 30


def get_blas_thread_counts(*_):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def wait_for_cancellation(cancelled_tasks, task):
    assert get_current_monitor().cancel_event.wait(TIMEOUT_SECONDS)
    try:
        check_cancelled()
    except Cancelled:
        cancelled_tasks.append(task)
        raise


@pytest.mark.parametrize("worker_count", [1, 2])
def test_results_are_in_task_order(worker_count):
    last_task_event = threading.Event()

    def add_offset(offset, task):
        if task == 1 and worker_count > 1:  # The first task completes after the second and third.
            assert last_task_event.wait(TIMEOUT_SECONDS)
        if task == 4:
            last_task_event.set()
        return offset + task

    with workers(worker_count):
        assert map_tasks(add_offset, 10, [1, 2, 3, 4], "Adding") == [11, 12, 13, 14]


def test_blas_is_single_threaded_during_parallel_tasks_and_restored_afterwards():
    original_counts = get_blas_thread_counts()
    with workers(2):
        assert map_tasks(get_blas_thread_counts, None, [0, 1], "Counting") == [{1}, {1}]
    assert get_blas_thread_counts() == original_counts


def test_cancellation_propagates_to_running_tasks():
    monitor, cancelled_tasks = ProgressMonitor(), []
    barrier = threading.Barrier(2, action=monitor.cancel_event.set, timeout=TIMEOUT_SECONDS)

    def run_task(cancelled_tasks, task):
        barrier.wait()
        wait_for_cancellation(cancelled_tasks, task)

    with pytest.raises(Cancelled), use_monitor(monitor), workers(2):
        list(run_tasks(run_task, cancelled_tasks, ["a", "b"]))
    assert sorted(cancelled_tasks) == ["a", "b"]


def test_an_error_in_one_task_cancels_the_others():
    barrier, cancelled_tasks = threading.Barrier(2, timeout=TIMEOUT_SECONDS), []

    def run_task(cancelled_tasks, task):
        barrier.wait()
        if task == "failing":
            raise InputError("task_failed", t"The task failed.")
        wait_for_cancellation(cancelled_tasks, task)

    with raises_code("task_failed"), workers(3):
        list(run_tasks(run_task, cancelled_tasks, ["a", "failing"]))
    assert cancelled_tasks == ["a"]


def test_monitor_lists_only_active_stages():
    with use_monitor(ProgressMonitor()) as monitor:
        snapshots = [
            (stage.label, stage.completed, stage.total)
            for _ in track_progress("abc", "Letters")
            for stage in monitor.stages
        ]
    assert snapshots == [("Letters", 0, 3), ("Letters", 1, 3), ("Letters", 2, 3)]
    assert monitor.stages == []


def test_a_failed_atomic_write_keeps_the_original_and_removes_the_temporary_file(tmp_path):
    (target_path := tmp_path / "out.csv").write_text("old")
    error = OSError("disk full")
    with pytest.raises(OSError) as exc_info, open_atomic(target_path) as file:
        file.write(b"partial")
        raise error
    assert exc_info.value is error
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


def test_an_oversized_allocation_is_rejected():
    with raises_code("insufficient_memory", operation="The kinship", required_gb=1e6):
        require_memory(1e15, "The kinship")

"""Analyses on a local Dask cluster."""

import os
import signal
from pathlib import Path

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import gpviz
from gpviz.cli.main import main
from gpviz.runtime.executors import run_tasks
from tests.support import raises_code, simulate_panel

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options, silence_logs=50) as cluster, distributed.Client(cluster) as client:
        yield client


def run_serially(study):
    gpviz.configure_cache(memory_bytes=0, disk_bytes=0)
    with gpviz.workers(1):
        return study().table


STUDIES = {
    "cv": lambda data: gpviz.cv(data, traits="y", models=["gblup", "rkhs", "gblup-wg"], repeats=3),
    "designs": lambda data: gpviz.compare_designs(data, traits="y", methods=["u", "cd", "r"], sizes=20, realizations=4),
}


@pytest.mark.parametrize("name", STUDIES)
def test_results_are_independent_of_the_backend(client, empty_cache, name):
    data = simulate_panel(groups=2)
    expected = run_serially(lambda: STUDIES[name](data))
    for backend in (3, client):
        with distributed.get_task_stream(client) as stream, gpviz.workers(backend):
            pd.testing.assert_frame_equal(STUDIES[name](data).table, expected, rtol=1e-9)
        assert bool(stream.data) == (backend is client)


def test_cli_accepts_a_scheduler(client, empty_cache, capsys):
    command = ["cv", "--example", "wheat", "--repeats", "2"]
    gpviz.configure_cache(memory_bytes=0, disk_bytes=0)
    assert main([*command, "--jobs", "1"]) == 0
    expected = capsys.readouterr().out
    assert main([*command, "--scheduler", client.scheduler.address]) == 0
    assert capsys.readouterr().out.count("\n") == expected.count("\n") > 10


def test_each_worker_holds_one_copy_of_the_shared_data(client):
    def get_object_identity(shared, task):
        return os.getpid(), id(shared)

    with gpviz.workers(client):
        identities = {
            value for _, value in run_tasks(get_object_identity, list(range(1000)), range(30), distribute=True)
        }
    assert len(identities) == len({pid for pid, _ in identities}) < 30


def test_a_study_completes_after_a_worker_is_killed(client, empty_cache, restore_models, tmp_path):
    class CrashingRidge(Ridge):
        def fit(self, X, y):
            if os.getpid() != parent_pid:
                Path(tmp_path, f"fit-{os.urandom(4).hex()}").touch()
                if len(list(tmp_path.glob("fit-*"))) >= 8 and not (tmp_path / "killed").exists():
                    (tmp_path / "killed").touch()
                    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            return super().fit(X, y)

    parent_pid, data = os.getpid(), simulate_panel()
    gpviz.register_model("fatal", CrashingRidge())
    expected = run_serially(lambda: gpviz.cv(data, traits="y", models="fatal", repeats=4))
    with gpviz.workers(client):
        result = gpviz.cv(data, traits="y", models="fatal", repeats=4)
    assert (tmp_path / "killed").exists()
    pd.testing.assert_frame_equal(result.table, expected, rtol=1e-9)


def test_workers_with_another_version_are_refused(client, empty_cache, monkeypatch):
    monkeypatch.setattr("gpviz.runtime.executors._get_source_fingerprint", lambda: "another version")
    with gpviz.workers(client), raises_code("worker_version_mismatch"):
        gpviz.cv(simulate_panel(), models="rkhs", repeats=1)

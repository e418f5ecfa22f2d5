"""The worker process returns results and errors, restarts after it is killed, and exits with its parent."""

import os
import subprocess
import sys
from functools import partial

import psutil
import pytest

from gpviz.errors import InputError
from gpviz.lessons.accuracy import simulate_accuracy_factors
from gpviz.runtime.worker_process import run_in_subprocess
from tests.support import raises_code


def test_results_and_errors_match_a_local_call_after_the_worker_is_killed():
    worker = psutil.Process(run_in_subprocess(os.getpid))
    assert worker.pid != os.getpid()
    worker.kill()
    actual, expected = (
        run_in_subprocess(partial(simulate_accuracy_factors, size=25)),
        simulate_accuracy_factors(size=25),
    )
    assert (actual.summary(), actual.code) == (expected.summary(), expected.code)
    with pytest.raises(InputError) as exc_info:
        simulate_accuracy_factors(size=7)
    with raises_code(exc_info.value.code, **exc_info.value.fields):
        run_in_subprocess(partial(simulate_accuracy_factors, size=7))


def test_worker_exits_when_its_parent_is_killed(tmp_path):
    script = tmp_path / "unguarded.py"  # It has no `__main__` guard, so the worker must not import it.
    script.write_text(
        "import os\nfrom gpviz.runtime.worker_process import run_in_subprocess\n"
        "print(run_in_subprocess(os.getpid), flush=True)\ninput()"
    )
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    assert not psutil.wait_procs([worker], timeout=30)[1] or worker.status() == psutil.STATUS_ZOMBIE

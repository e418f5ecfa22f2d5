import threading

import pytest

import gpviz
from gpviz.errors import Cancelled
from gpviz.runtime.interruptible import run_interruptibly
from gpviz.runtime.progress import ProgressMonitor, Stage, use_monitor
from tests.support import simulate_panel


@pytest.mark.parametrize(
    ("model", "settings", "label"),
    [("bayesb", {"burn_in": 10**6}, "Gibbs sampling"), ("rf", {"trees": 10_000}, "Growing trees")],
)
def test_cancellation_interrupts_a_running_fit(model, settings, label, monkeypatch):
    monitor, cancelled_stages, original_advance = ProgressMonitor(), [], Stage.advance

    def advance_and_cancel(stage, amount=1):
        original_advance(stage, amount)
        if stage.label == label:
            cancelled_stages.append(stage)
            monitor.cancel_event.set()

    monkeypatch.setattr(Stage, "advance", advance_and_cancel)
    with use_monitor(monitor), pytest.raises(Cancelled):
        gpviz.predict(simulate_panel(100, 1000), traits="y", model=model, settings=settings)
    assert 0 < cancelled_stages[0].completed < cancelled_stages[0].total / 2


def test_cancellation_does_not_wait_for_a_blocking_call():
    monitor, release_event = ProgressMonitor(), threading.Event()

    def cancel_and_block():
        monitor.cancel_event.set()
        release_event.wait(60)

    with use_monitor(monitor), pytest.raises(Cancelled):
        run_interruptibly(cancel_and_block)
    release_event.set()
    with pytest.raises(ZeroDivisionError):
        run_interruptibly(divmod, 1, 0)

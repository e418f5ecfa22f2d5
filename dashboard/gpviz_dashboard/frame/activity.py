"""The user-visible state of a background job: its progress, its Cancel button and its error."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import Any

import panel as pn
import panel_material_ui as pmui
import param

from gpviz.errors import Cancelled, InputError, Unavailable
from gpviz.messages import OptionFormatter
from gpviz.reporting.markup import render_notice
from gpviz.runtime.progress import Stage
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.jobs import INTERACTIVE_POOL, Job, JobPool
from gpviz_dashboard.frame.option_labels import format_shared_option
from gpviz_dashboard.frame.ui_thread import UiThread

STATUS_PARAMETERS = ["state", "message", "progress"]

_POLL_SECONDS = 0.4
_MIN_EXTRAPOLATION_SECONDS = 3  # The remaining time is displayed only after a stage has run for this long.


def to_input_error(error: BaseException) -> InputError:
    """Return `error` in a form that may be displayed. An unexpected error is logged, and only its type is disclosed."""
    if isinstance(error, InputError):
        return error
    if isinstance(error, MemoryError):
        return InputError("out_of_memory", t"There is not enough memory for this. Use fewer lines or markers.")
    logging.getLogger("gpviz").error("Unexpected error", exc_info=error)
    error_type = type(error).__name__
    return InputError(
        "unexpected_error", t"An unexpected {error_type} occurred. The server's log has the details to report."
    )


@dataclass(frozen=True)
class _ProgressBaseline:
    """The first observation of a stage, from which its remaining time is extrapolated."""

    stage: Stage
    observed_at: float
    completed: float


def _render_progress(label: str, fraction: float | None = None) -> str:
    """Return the HTML of a progress bar under `label`. The bar is indeterminate if `fraction` is None."""
    value_attribute = "" if fraction is None else f'value="{fraction:.3f}"'
    return f'<p class="hint" role="status">{escape(label)}</p><progress {value_attribute}></progress>'


def _render_stage_progress(baseline: _ProgressBaseline) -> str:
    """Return the HTML of the progress of `baseline.stage`, with the remaining time once it can be estimated."""
    stage = baseline.stage
    if not stage.total:
        return _render_progress(stage.label)
    fraction = stage.completed / stage.total
    label = f"{stage.label}: {fraction:.0%}"
    elapsed_seconds, completed_units = time.monotonic() - baseline.observed_at, stage.completed - baseline.completed
    if completed_units > 0 and elapsed_seconds > _MIN_EXTRAPOLATION_SECONDS:
        remaining_seconds = elapsed_seconds * (stage.total - stage.completed) / completed_units
        label += f", {text.format_duration(remaining_seconds)} left"
    return _render_progress(label, fraction)


class Activity(param.Parameterized):
    """A runner of one job at a time. Starting a job cancels the previous one and discards its outcome.

    `format_option` spells the options in the message of an error. If `is_private`, the jobs read uploads that the
    store does not hold yet, so their results stay out of the disk cache.
    """

    state = param.Selector(default="idle", objects=["idle", "waiting", "running", "done", "unavailable", "failed"])
    message = param.String(doc="The reason why there is no result, as plain text.")
    progress = param.String(doc="The HTML of the progress bar. Empty until the running job is first polled.")

    def __init__(
        self, ui: UiThread, format_option: OptionFormatter = format_shared_option, *, is_private: bool = False
    ) -> None:
        super().__init__()
        self.format_option = format_option
        self._ui, self._is_private = ui, is_private
        self._job: Job | None = None
        self._on_done: Callable[[Any], None] | None = None
        self._error: InputError | None = None

    @property
    def error(self) -> InputError | None:
        """The error behind the state "failed" or "unavailable"; None in any other state."""
        return self._error if self.state in ("failed", "unavailable") else None

    def start_job(
        self, function: Callable[[], Any], on_done: Callable[[Any], None], pool: JobPool = INTERACTIVE_POOL
    ) -> None:
        """Call `function` on `pool`, then pass its return value to `on_done` on the UI thread."""
        self._cancel_job()
        try:
            job = pool.submit(function, self._ui.private_scope if self._is_private else self._ui.cache_scope)
        except InputError as error:
            self.report_error(error)
            return
        self._job, self._on_done = job, on_done
        self.param.update(state="running", message="", progress="")
        self._ui.call_later(_POLL_SECONDS, partial(self._poll_progress, job, None))
        self._ui.call_when_done(job, partial(self._finish_job, job))

    def cancel(self) -> None:
        """Cancel the running job, if any, and enter the state "waiting"."""
        if self._job is not None:
            self._cancel_job()
            self.param.update(state="waiting", message="Cancelled.", progress="")

    def reset(self) -> None:
        """Cancel the running job, if any, and enter the state "idle"."""
        self._cancel_job()
        self.param.update(state="idle", message="", progress="")

    def report_error(self, error: BaseException) -> None:
        """Cancel the running job, if any, and display `error`."""
        self._cancel_job()
        self._error = to_input_error(error).with_traceback(None)  # The frames could keep large arrays alive.
        state = "unavailable" if isinstance(error, Unavailable) else "failed"
        self.param.update(state=state, message=self._error.format_text(self.format_option), progress="")

    def wait(self, deadline: float | None = None) -> None:
        """Block until the job's outcome has been applied, or until `time.monotonic()` reaches `deadline`."""
        while (job := self._job) is not None:
            timeout = None if deadline is None else max(deadline - time.monotonic(), 0)
            if not wait([job.future], timeout).done:
                return
            self._finish_job(job)

    def dispose(self) -> None:
        """Reset without notifying any watcher."""
        with param.discard_events(self):
            self.reset()

    def call_guarded(self, callback: Callable[[], None]) -> None:
        """Call `callback`, and display any error that it raises, so that a stale result is not left on screen."""
        try:
            callback()
        except Exception as error:
            self.report_error(error)

    def _cancel_job(self) -> None:
        if self._job is not None:
            self._job.cancel()
        self._job = self._on_done = self._error = None

    def _finish_job(self, job: Job) -> None:
        if job is not self._job or (on_done := self._on_done) is None:
            return
        error = Cancelled() if job.future.cancelled() else job.future.exception()
        if isinstance(error, Cancelled):
            self.cancel()
        elif error is not None:
            self.report_error(error)
        else:
            self._job = self._on_done = None
            with param.parameterized.batch_call_watchers(self):
                self.param.update(state="done", progress="")
                self.call_guarded(partial(on_done, job.future.result()))

    def _poll_progress(self, job: Job, baseline: _ProgressBaseline | None) -> None:
        """Update `progress` from the outermost stage of `job`, and schedule the next poll."""
        if job is not self._job:
            return
        match job.monitor.stages[:1]:
            case [stage]:
                if baseline is None or baseline.stage is not stage:
                    baseline = _ProgressBaseline(stage, time.monotonic(), stage.completed)
                self.progress = _render_stage_progress(baseline)
            case _:
                label = "Computing" if job.future.running() else "Waiting for other jobs to finish"
                self.progress = _render_progress(label)
        self._handle_poll(job)
        self._ui.call_later(_POLL_SECONDS, partial(self._poll_progress, job, baseline))

    def _handle_poll(self, job: Job) -> None:
        """Do nothing. Subclasses override this hook, which is called on every poll of the running `job`."""

    def render_status(self) -> str:
        """Return the HTML of the progress bar, or else of `message`."""
        return self.progress or render_notice(self.message, "error" if self.state == "failed" else "info")

    def create_status_bar(self) -> pn.Column:
        """Create a view of the progress bar or message, with a Cancel button while the job runs."""
        status_pane = text.create_html_pane(self.render_status())
        cancel_button = pmui.Button(label="Cancel", variant="text", size="small", margin=0, visible=False)
        cancel_button.on_click(lambda _: self.cancel())

        def update_status_bar(*_: Any) -> None:
            status_pane.object, cancel_button.visible = self.render_status(), bool(self.progress)

        self.param.watch(update_status_bar, STATUS_PARAMETERS)
        return pn.Column(status_pane, cancel_button, sizing_mode="stretch_width", margin=0)

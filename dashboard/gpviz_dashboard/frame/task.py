"""A library call that is repeated whenever a page's dataset or settings change."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import param

from gpviz.core.dataset import Dataset
from gpviz.core.result import Result
from gpviz.errors import InputError
from gpviz.estimates import estimate_runtime
from gpviz.prepare.line_sets import assign_groups, select_line_set
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.activity import Activity
from gpviz_dashboard.frame.drawing import compute_result_key
from gpviz_dashboard.frame.jobs import BATCH_POOL, INTERACTIVE_POOL, Job, JobPool
from gpviz_dashboard.store import LineSet, Store

AUTO_RUN_MAX_SECONDS = 4.0
"""The longest estimated runtime for which a task starts without the Run button."""

type Preview = tuple[Result | None, float, str]
"""The part of a result that is already cached, the estimated seconds for the remainder, and a description of it."""


@dataclass(frozen=True)
class _Request:
    """The arguments of one call. `data` is None for a function that takes no dataset."""

    data: Dataset | None
    settings: dict[str, Any]
    line_sets: dict[str, LineSet]  # The sets of lines that stand for groups, by their keyword in `settings`.
    keeps_groups: bool  # Whether the function may fit an effect of the dataset's own groups within `population`.

    def bind_arguments[T](self, function: Callable[..., T]) -> Callable[[], T]:
        data, settings = self.data, self.settings
        if data is not None and self.keeps_groups and (line_set := self.line_sets.get("population")):
            data = select_line_set(data, name=line_set.label, lines=line_set.line_ids)
            settings = settings | {"population": None}
        elif data is not None and self.line_sets:
            data = assign_groups(data, groups=dict(self.line_sets.values()))
            settings = settings | {keyword: line_set.label for keyword, line_set in self.line_sets.items()}
            settings.pop("n_groups", None)
        return partial(function, *(() if data is None else (data,)), **settings)


def _compute_keyed_result(compute_result: Callable[[], Result]) -> Result:
    """Return `compute_result()`, and compute its cache key on this worker thread instead of the UI thread."""
    result = compute_result()
    compute_result_key(result)
    return result


class Task(Activity):
    """An activity that keeps `function(data, **settings())` up to date, and never holds a stale result.

    The store's dataset is passed only if the first parameter of `function` is named `data`. `settings` may raise
    `InputError`. The runtime comes from `estimate_runtime`, unless `estimate` is given to return it in seconds.

    While the task waits for Run, `preview` is called on a worker thread with the arguments of `function`. If the
    remainder that it reports is at most `AUTO_RUN_MAX_SECONDS`, the task starts.
    """

    latest_result = param.Parameter(doc="The complete or partial result for the current settings, or None.")

    def __init__(
        self,
        store: Store,
        function: Callable[..., Result],
        settings: Callable[[], dict[str, Any]] = dict,
        *,
        estimate: Callable[[], float] | None = None,
        preview: Callable[..., Preview] | None = None,
    ) -> None:
        super().__init__(store.ui)
        self.store, self.function = store, function
        self.estimated_seconds = 0.0
        self._get_settings, self._estimate, self._preview = settings, estimate, preview
        parameters = inspect.signature(function).parameters
        self._takes_data = next(iter(parameters), None) == "data"
        self._takes_group_effect = "group_effect" in parameters
        self._request: _Request | None = None
        self._last_partial_builder: Callable[[], Any] | None = None
        self._preview_activity = Activity(store.ui)
        self._preview_activity.param.watch(self._propagate_preview_error, "state")
        store.add_disposable(self)

    @property
    def result(self) -> Result:
        """The complete result for the current settings. Reading it computes or awaits the result if necessary."""
        self.sync_request()
        if self.state == "waiting":
            self.run()
        self.wait()
        if self.state != "done":
            raise self.error or InputError("task_cancelled", t"The computation was cancelled.")
        return self.latest_result

    @property
    def requires_run(self) -> bool:
        """Whether the estimated runtime is too long for the task to start automatically."""
        return self.estimated_seconds > AUTO_RUN_MAX_SECONDS

    def sync_request(self) -> None:
        """Restart, or wait for Run, if the dataset or the settings have changed."""
        try:
            settings = self._get_settings()
            data = self.store.data if self._takes_data else None
            keeps_groups = self._takes_group_effect and "schemes" not in settings
            request = _Request(data, settings, self._find_line_sets(settings), keeps_groups)
            if request == self._request:
                return
            self.estimated_seconds = self._estimate_seconds(request)
        except InputError as error:
            self._request = None
            with param.parameterized.batch_call_watchers(self):
                self.latest_result = None
                self.report_error(error)
            return
        self._request = request
        if not self.requires_run:
            self.run()
            return
        self._cancel_job()
        message = f"Press Run to compute this. It should take {text.format_duration(self.estimated_seconds)}."
        self.param.update(latest_result=None, state="waiting", message=message, progress="")
        if self._preview is not None:
            self._preview_activity.start_job(request.bind_arguments(self._preview), self._show_preview)

    def run(self) -> None:
        """Start the call for the settings of the last `sync_request`, whatever its estimated runtime."""
        if (request := self._request) is None:
            return
        compute_result = partial(_compute_keyed_result, request.bind_arguments(self.function))
        with param.parameterized.batch_call_watchers(self):
            self.latest_result = self._last_partial_builder = None
            self.start_job(compute_result, self._set_result, self._select_pool(request.settings))

    def wait(self, deadline: float | None = None) -> None:
        self._preview_activity.wait(deadline)
        super().wait(deadline)

    def pause_job(self) -> None:
        """Cancel the job of a task that is no longer displayed, unless the user started it with Run."""
        if self._preview_activity.state == "running" or (self.state == "running" and not self.requires_run):
            self.reset()

    def discard_stale_result(self) -> None:
        """Discard the result or job if it belongs to a dataset that the store no longer holds."""
        if self._takes_data and self._request is not None and self._request.data is not self.store.data:
            self.reset()

    def reset(self) -> None:
        self._request = None
        with param.parameterized.batch_call_watchers(self):
            self.latest_result = None
            super().reset()

    def _find_line_sets(self, settings: dict[str, Any]) -> dict[str, LineSet]:
        """Return the values of `settings` that are a `LineSet`, and the named set or batch in `population`."""
        if line_set := self.store.line_sets.get(settings.get("population")):
            return {"population": line_set}
        return {keyword: value for keyword, value in settings.items() if isinstance(value, LineSet)}

    def _estimate_seconds(self, request: _Request) -> float:
        if self._estimate is not None:
            return float(self._estimate())
        return 0.0 if request.data is None else request.bind_arguments(partial(estimate_runtime, self.function))()

    def _select_pool(self, settings: dict[str, Any]) -> JobPool:
        return BATCH_POOL if self.requires_run else INTERACTIVE_POOL

    def _set_result(self, result: Result) -> None:
        self.latest_result = result

    def _show_preview(self, preview: Preview) -> None:
        cached_result, self.estimated_seconds, remainder = preview
        if self.requires_run:
            message = f"Press Run for {remainder}: {text.format_duration(self.estimated_seconds)}."
            self.param.update(latest_result=cached_result, message=message)
        else:
            self.run()

    def _propagate_preview_error(self, *_: Any) -> None:
        if (error := self._preview_activity.error) is not None:
            self.report_error(error)

    def _cancel_job(self) -> None:
        self._preview_activity.dispose()
        super()._cancel_job()

    def _handle_poll(self, job: Job) -> None:
        """Build and display the partial result that `job` has published since the last poll, if any."""
        build_partial_result = job.monitor.build_partial_result
        if build_partial_result is None or build_partial_result is self._last_partial_builder:
            return
        self._last_partial_builder = build_partial_result
        build_job = INTERACTIVE_POOL.submit(build_partial_result, job.monitor.cache_scope)

        def show_partial_result() -> None:
            if job is self._job and build_job.future.exception() is None:
                self.latest_result = build_job.future.result()

        self._ui.call_when_done(build_job, show_partial_result)

"""The card that displays one figure with its summary sentence, downloads, method and Python code."""

from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from typing import Any

import pandas as pd
import panel as pn
import param

from gpviz.core.result import Result
from gpviz.errors import InputError, Unavailable
from gpviz.plots.figure import Figure
from gpviz.plots.registry import find_figure
from gpviz.plots.style import FIGURE_HEIGHT
from gpviz.reporting.markup import render_details, render_markdown
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.activity import STATUS_PARAMETERS, Activity
from gpviz_dashboard.frame.card_export import CardExport
from gpviz_dashboard.frame.drawing import Drawing, DrawRequest, compute_drawing_key, draw_figure, get_cached_drawing
from gpviz_dashboard.frame.jobs import RENDER_POOL
from gpviz_dashboard.frame.live_plot import LivePlot
from gpviz_dashboard.frame.search import FOUND_PARAMETERS, list_found_names
from gpviz_dashboard.frame.table import LinkedTable
from gpviz_dashboard.frame.task import Task

_PLACEHOLDER_HEIGHT = FIGURE_HEIGHT + 70  # Reserves space for the plot, the sentence and the footer, in pixels.
_ENLARGED_STYLESHEET = """
:host(:popover-open) {
    --enlarged-height: calc(100vh - 190px);
    position: fixed !important; inset: 12px !important; width: auto !important; overflow: auto; color: inherit;
    background: var(--mui-palette-background-default, Canvas); box-shadow: 0 0 0 12px #0008;
}"""
_UNAVAILABLE_STYLES = {"flex": "1 1 100%", "min-width": "0"}  # A figure that the data cannot support is one line.


def create_card_layout(*objects: Any, wide: bool = False, **options: Any) -> pn.Column:
    """Create a bordered grid cell around `objects`. It takes the full width if `wide`, and otherwise half of it."""
    styles = {
        "flex": "1 1 100%" if wide else "1 1 max(380px, 40%)",
        "min-width": "0",
        "height": "auto",
        "align-self": "stretch",
        "box-sizing": "border-box",
        "border": "1px solid #8884",
        "border-radius": "8px",
        "padding": "12px 14px 6px",
    }
    return pn.Column(*objects, margin=0, styles=styles, **options)


class FigureCard(pn.viewable.Viewer):
    """A card for the figure named `figure` of the result of `task`, or for the main figure of `result_type`.

    `options` returns the drawing options. A change in them redraws the figure without rerunning `task`.
    """

    unavailable_reason = param.String(doc="Why the data cannot support this figure, or an empty string.")

    def __init__(
        self,
        task: Task,
        result_type: type[Result],
        figure: str | None = None,
        options: Callable[[], dict[str, Any]] = dict,
        *,
        wide: bool = False,
    ) -> None:
        super().__init__()
        self.task = task
        self.figure: Figure = find_figure(result_type, figure)
        self._get_options = options
        self._draw_activity = task.store.add_disposable(
            Activity(task.store.ui, lambda option: task.format_option(option))
        )
        self._latest_request: DrawRequest | None = None
        self._displayed_request: DrawRequest | None = None
        self._sentence = self._subset = ""
        self._is_table = False
        self._is_from_current_run = False  # Whether the displayed drawing is of a result of the task's current job.

        self._plot = LivePlot(task.store)
        self._linked_table: LinkedTable | None = None
        self._header, self._details_pane = text.create_html_pane(), text.create_html_pane()
        self._export = CardExport(task.store, self.figure, self._show_export_error)
        self._key_pane = text.create_html_pane(text.render_hint(self.figure.key), visible=bool(self.figure.key))
        self._body = pn.Column(self._plot.pane, self._key_pane, sizing_mode="stretch_width", margin=0)
        self._footer = pn.Row(self._details_pane, self._export.buttons, sizing_mode="stretch_width", margin=0)
        self._layout = create_card_layout(
            self._header,
            self._body,
            self._footer,
            wide=wide,
            css_classes=["figure-card"],
            stylesheets=[_ENLARGED_STYLESHEET],
        )
        self._card_styles = self._layout.styles
        # The line for a half-width card moves to the end of the section, so that it splits no row of cards.
        self._unavailable_styles = _UNAVAILABLE_STYLES | {"order": "0" if wide else "1"}
        task.store.param.watch(self._handle_search, FOUND_PARAMETERS)
        task.param.watch(self.sync_figure, ["latest_result", *STATUS_PARAMETERS])
        self._draw_activity.param.watch(self._update_view, ["state", "progress"])
        self._update_view()

    def __panel__(self) -> pn.Column:
        return self._layout

    @property
    def error(self) -> InputError | None:
        """The error that is displayed instead of the figure, or None."""
        return self._draw_activity.error or self.task.error

    @property
    def code(self) -> str:
        """The Python code that draws this figure."""
        request = self._get_export_request()
        arguments = [repr(self.figure.name), *(f"{name}={value!r}" for name, value in request.options.items())]
        return f"{request.result.code}\nresult.plot({', '.join(arguments)})"

    @property
    def table(self) -> pd.DataFrame:
        """The data that this figure displays."""
        request = self._get_export_request()
        return self.figure.get_table(request.result, **request.options)

    def sync_figure(self, *_: Any) -> None:
        """Redraw the figure if the task's result or the drawing options have changed."""
        result = self.task.latest_result
        request = None if result is None else self._create_request(result)
        # Partial results can arrive faster than they are drawn, so the drawing in progress is allowed to finish.
        is_drawing_partial_result = result is not None and self._draw_activity.state == self.task.state == "running"
        if request != self._latest_request and not is_drawing_partial_result:
            self._latest_request = request
            self._draw_activity.dispose()
            if request is None:
                self._is_from_current_run = False
            else:
                self._start_drawing(request)
        self._update_view()

    def wait(self, deadline: float | None = None) -> None:
        """Block until the figure is displayed or its task waits for Run, or `time.monotonic()` reaches `deadline`."""
        self.task.wait(deadline)
        self._draw_activity.wait(deadline)

    def _create_request(self, result: Result) -> DrawRequest:
        names = [] if self._is_table else list_found_names(self.task.store)  # A table outlines its rows in the browser.
        return DrawRequest(result, self._get_options() | ({"highlight": names} if names else {}))

    def _handle_search(self, *_: Any) -> None:
        if self._linked_table is not None:
            self._linked_table.found = list_found_names(self.task.store)

    def _start_drawing(self, request: DrawRequest) -> None:
        key = compute_drawing_key(request.result, self.figure, request.options)
        on_done = partial(self._show_drawing, request)
        if (drawing := get_cached_drawing(key)) is not None:
            self._draw_activity.call_guarded(partial(on_done, drawing))
        else:
            function = partial(draw_figure, request.result, self.figure, request.options, key)
            self._draw_activity.start_job(function, on_done, RENDER_POOL)

    def _show_drawing(self, request: DrawRequest, drawing: Drawing) -> None:
        self._displayed_request = None  # If the update raises, the partly updated plot stays hidden.
        if drawing.snapshot is not None:
            self._plot.show_snapshot(drawing.snapshot)
        self._displayed_request, self._sentence, self._is_from_current_run = request, drawing.sentence, True
        self._plot.pane.visible = drawing.snapshot is not None
        self._subset, self._is_table = drawing.subset, drawing.snapshot is None
        self._export.set_plot_available(not self._is_table)
        if self._linked_table is not None:
            self._linked_table.content = drawing.table_json
        elif self._is_table:
            store = self.task.store
            self._linked_table = LinkedTable(store, content=drawing.table_json, found=list_found_names(store))
            self._body.insert(1, self._linked_table)
        details = render_details("How this is computed", render_markdown(self.figure.method))
        if request.result.history:
            details += render_details("Show Python", f"<pre>{escape(self.code)}</pre>")
        self._details_pane.object = f'<div class="card-details">{details}</div>'
        self._update_view()

    def _update_view(self, *_: Any) -> None:
        """Update the header, and hide a stale figure unless its replacement has yet to report any progress."""
        task, draw_activity = self.task, self._draw_activity
        has_drawing = self._displayed_request is not None
        is_current = has_drawing and self._displayed_request == self._latest_request
        is_pending = not is_current and "running" in (task.state, draw_activity.state)
        is_provisional = self._is_from_current_run and task.state == "running" and not draw_activity.message
        status = ("" if draw_activity.message else task.render_status()) or draw_activity.render_status()

        is_visible = has_drawing and (is_current or is_provisional or (is_pending and not status))
        if is_visible:
            caption = status or f'<p class="sentence">{escape(self._sentence)}</p>'
        else:
            caption = f'<div style="min-height:{_PLACEHOLDER_HEIGHT}px">{status}</div>' if is_pending else status
        is_busy = is_pending or task.state == "running"
        attributes = f'data-figure="{self.figure.name}" data-busy="{int(is_busy)}"'
        if (error := self.error) is not None:
            attributes += f' data-error="{escape(error.code)}"'
        reason = (draw_activity.message or task.message) if isinstance(error, Unavailable) else ""
        title = escape(self.figure.title)
        if reason:
            content = f'<p class="unavailable notice"><b>{title}.</b> {escape(reason)}</p>'
        else:
            subset = f' <span class="subset">{escape(self._subset)}</span>' if is_visible and self._subset else ""
            content = f"<h2>{title}{subset}</h2>{caption}"
        self._header.object = f"<div {attributes}>{content}</div>"
        self._layout.styles = self._unavailable_styles if reason else self._card_styles
        self.unavailable_reason = reason
        self._export.set_source(self._displayed_request if is_current else None, is_busy=is_busy)
        self._body.visible = self._footer.visible = is_visible

    def _get_export_request(self) -> DrawRequest:
        """Return the displayed request, or else the request for the task's complete result."""
        return self._displayed_request or self._create_request(self.task.result)

    def _show_export_error(self, markup: str) -> None:
        self._details_pane.object += markup


def link_cards(cards: Sequence[FigureCard]) -> None:
    """Make the `cards` of one section state each reason for a missing figure only once."""

    def hide_repeated_reasons(*_: Any) -> None:
        reasons = [card.unavailable_reason for card in cards]
        for index, (card, reason) in enumerate(zip(cards, reasons, strict=True)):
            card.__panel__().visible = not reason or reason not in reasons[:index]

    for card in cards:
        card.param.watch(hide_repeated_reasons, "unavailable_reason")
    hide_repeated_reasons()

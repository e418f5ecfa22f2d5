"""The downloads of a figure card: its table as CSV, and its plot as SVG, PDF or PNG."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gpviz
from gpviz.io.write import encode_csv
from gpviz.plots.export.formats import FIGURE_FORMATS, WIDTHS_MM
from gpviz.plots.figure import Figure
from gpviz_dashboard.frame.activity import Activity
from gpviz_dashboard.frame.download import DownloadButtons
from gpviz_dashboard.frame.drawing import DrawRequest
from gpviz_dashboard.frame.jobs import INTERACTIVE_POOL, RENDER_POOL
from gpviz_dashboard.store import Store
lazy from gpviz.plots.export.document import export_figure

_CSV_KEY = "csv"
_MAX_FILE_STEM_LENGTH = 100
_MAX_QUEUED_REQUESTS = 8
_CSV_BUTTON = {"label": "CSV", "key": _CSV_KEY}
_FIGURE_MENU = {
    "label": "Figure",
    "choices": {
        f"{width.capitalize()} width ({millimetres} mm)": {name.upper(): f"{name} {width}" for name in FIGURE_FORMATS}
        for width, millimetres in WIDTHS_MM.items()
    },
}


def _build_file(figure: Figure, request: DrawRequest, key: str, selected_lines: Sequence[str]) -> tuple[str, bytes]:
    """Return the name, which includes the subset, and the content of the file for the button `key`."""
    file_format, _, width = key.partition(" ")
    subset = figure.describe_subset(request.result, **request.options)
    stem = "-".join(re.findall(r"\w+", f"{figure.name} {subset}".lower()))[:_MAX_FILE_STEM_LENGTH]
    if key == _CSV_KEY:
        content = encode_csv(gpviz.write_csv(figure.get_table(request.result, **request.options)))
    else:
        content = export_figure(request.result, figure, file_format, width, request.options, selected_lines)
    return f"{stem}.{file_format}", content


class CardExport:
    """The download `buttons` of the card for `figure`. A click waits until the card shows the current settings.

    `on_error` receives the HTML of the message if a file cannot be built.
    """

    def __init__(self, store: Store, figure: Figure, on_error: Callable[[str], None]) -> None:
        self._store, self._figure, self._on_error = store, figure, on_error
        self._keys: deque[str] = deque(maxlen=_MAX_QUEUED_REQUESTS)
        self._request: DrawRequest | None = None
        self._is_busy = False
        self._activity = store.add_disposable(Activity(store.ui))
        self._activity.param.watch(self._handle_state_change, "state")
        self.buttons = DownloadButtons(store.ui, self._queue_request, can_enlarge=True)

    def set_plot_available(self, has_plot: bool) -> None:
        """Offer the figure formats if `has_plot`, and otherwise only CSV."""
        self.buttons.buttons = [_FIGURE_MENU, _CSV_BUTTON] if has_plot else [_CSV_BUTTON]

    def set_source(self, request: DrawRequest | None, *, is_busy: bool) -> None:
        """Follow the card, which displays `request` for the current settings, or nothing, or `is_busy` computing."""
        if (request, is_busy) != (self._request, self._is_busy):
            self._request, self._is_busy = request, is_busy
            self._activity.dispose()  # A file that is being built belongs to the previous settings.
            self._start_next_file()

    def _queue_request(self, key: str) -> None:
        self._keys.append(key)
        self._start_next_file()

    def _start_next_file(self) -> None:
        if not self._keys or self._is_busy or self._activity.state == "running":
            return
        if self._request is None:
            self._discard_requests()
            return
        key = self._keys[0]
        build_file = partial(_build_file, self._figure, self._request, key, list(self._store.selected))
        self._activity.start_job(build_file, self._send_file, INTERACTIVE_POOL if key == _CSV_KEY else RENDER_POOL)

    def _send_file(self, file: tuple[str, bytes]) -> None:
        self._keys.popleft()
        self.buttons.send_file(*file)
        self._start_next_file()

    def _handle_state_change(self, *_: Any) -> None:
        if self._activity.error is not None:
            self._discard_requests()
            self._on_error(self._activity.render_status())

    def _discard_requests(self) -> None:
        self._keys.clear()
        self.buttons.end_request()

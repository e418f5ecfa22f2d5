"""The buttons that generate and download the HTML report."""

from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
import panel_material_ui as pmui

import gpviz
from gpviz.errors import InputError
from gpviz.messages import OptionFormatter
from gpviz_dashboard.frame.activity import Activity
from gpviz_dashboard.frame.download import create_download_button
from gpviz_dashboard.frame.jobs import BATCH_POOL, RENDER_POOL
from gpviz_dashboard.store import Store

_FULL_WIDTH = {"sizing_mode": "stretch_width", "margin": 0}


class ReportButton(pn.viewable.Viewer):
    """A button that runs `gpviz.report` with `get_settings()`, and then becomes the button that downloads it."""

    def __init__(
        self, store: Store, get_settings: Callable[[], dict[str, Any]], format_option: OptionFormatter
    ) -> None:
        super().__init__()
        self._store, self._get_settings = store, get_settings
        self._activity = store.add_disposable(Activity(store.ui, format_option))
        self._report_bytes = b""
        self._generate_button = pmui.Button(
            label="Make report", variant="outlined", on_click=self._generate_report, **_FULL_WIDTH
        )
        self._download_button = create_download_button(
            store.ui, "Download report", self._get_report_file, variant="contained", visible=False, **_FULL_WIDTH
        )
        self._activity.param.watch(self._update_buttons, "state")
        status_bar = self._activity.create_status_bar()
        self._view = pn.Column(self._generate_button, self._download_button, status_bar, **_FULL_WIDTH)

    def __panel__(self) -> pn.Column:
        return self._view

    def discard_report(self, *_: Any) -> None:
        """Discard the report, or cancel its generation. Call this whenever the dataset or the settings change."""
        self._report_bytes = b""
        self._activity.reset()
        self._update_buttons()

    def _get_report_file(self) -> tuple[str, bytes] | None:
        return ("gpviz-report.html", self._report_bytes) if self._report_bytes else None

    def _generate_report(self, *_: Any) -> None:
        try:
            compute_report = partial(gpviz.report, self._store.data, **self._get_settings())
        except InputError as error:
            self._activity.report_error(error)
        else:
            self._activity.start_job(compute_report, self._render_report, BATCH_POOL)

    def _render_report(self, report: Any) -> None:
        self._activity.start_job(report.html, self._enable_download, RENDER_POOL)

    def _enable_download(self, html: str) -> None:
        self._report_bytes = html.encode()
        self._update_buttons()

    def _update_buttons(self, *_: Any) -> None:
        has_report = bool(self._report_bytes)
        self._generate_button.param.update(visible=not has_report, disabled=self._activity.state == "running")
        self._download_button.visible = has_report

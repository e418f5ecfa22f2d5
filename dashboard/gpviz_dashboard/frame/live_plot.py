"""A pane that displays figure snapshots and keeps their selection in sync with the store."""

import time
from typing import Any

import panel as pn
from bokeh.models import Column, ColumnDataSource, Pane

from gpviz.plots.highlight import find_selected_rows, list_line_columns
from gpviz_dashboard.frame.snapshot import FigureSnapshot, SessionFigure
from gpviz_dashboard.store import Store

_PAINT_TIMEOUT_SECONDS = 10
_SELECTION_DEBOUNCE_SECONDS = 0.03


class LivePlot:
    """A Bokeh pane in which every data source of lines or crosses displays and edits `store.selected`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._figure: SessionFigure | None = None
        self._line_sources: list[ColumnDataSource] = []
        self._is_applying_selection = False
        self._paint_deadline = 0.0  # Until this `time.monotonic()` value, the browser may be building the figure.
        self.pane = pn.pane.Bokeh(sizing_mode="stretch_width", margin=0, autodispatch=True)
        store.param.watch(self._apply_store_selection, "selected")

    def show_snapshot(self, snapshot: FigureSnapshot) -> None:
        """Display `snapshot`, by updating the current figure in place if possible."""
        figure = self._figure
        if figure is not None and figure.snapshot is snapshot:
            return
        is_painted = time.monotonic() >= self._paint_deadline
        if figure is not None and is_painted and figure.snapshot.is_compatible_with(snapshot):
            with pn.io.unlocked():
                figure.apply_snapshot(snapshot)
            self._apply_store_selection()
        else:
            self._replace_figure(SessionFigure(snapshot))

    def _replace_figure(self, figure: SessionFigure) -> None:
        self._figure = figure
        if self._store.ui.is_served:
            # A figure misses the patches that arrive while the browser builds it, and reports its size when built.
            self._paint_deadline = time.monotonic() + _PAINT_TIMEOUT_SECONDS
            figure.root.syncable = True
            figure.root.on_change("inner_width", self._handle_paint)
        self._line_sources = [
            model for model in figure.models if isinstance(model, ColumnDataSource) and list_line_columns(model)
        ]
        for source in self._line_sources:
            source.selected.indices = self._find_selected_rows(source)
            source.selected.on_change("indices", self._handle_plot_selection)
        # A `Pane` is a separate layout root. Without it, every change on the page lays out all figures again.
        container = Pane(
            elements=[figure.root], styles={"display": "flex", "flex-direction": "column", "width": "100%"}
        )
        self.pane.object = Column(container, sizing_mode="stretch_width")

    def _handle_paint(self, attr: str, old: Any, new: Any) -> None:
        self._paint_deadline = 0.0

    def _find_selected_rows(self, source: ColumnDataSource) -> list[int]:
        """Return the indices of the rows of `source` whose line is selected in the store."""
        return find_selected_rows(source, self._store.selected)

    def _apply_store_selection(self, *_: Any) -> None:
        self._is_applying_selection = True
        try:
            with pn.io.unlocked():
                for source in self._line_sources:
                    if (row_indices := self._find_selected_rows(source)) != sorted(source.selected.indices):
                        source.selected.indices = row_indices
        finally:
            self._is_applying_selection = False
        if not self._store.ui.is_served:
            pn.io.push_notebook(self.pane)

    def _handle_plot_selection(self, attr: str, old: Any, new: Any) -> None:
        if not self._is_applying_selection:
            # A lasso over several layers sends one event for each layer.
            self._store.ui.call_later(_SELECTION_DEBOUNCE_SECONDS, self._update_store_selection)

    def _update_store_selection(self) -> None:
        sources = self._line_sources
        if any(self._find_selected_rows(source) != sorted(source.selected.indices) for source in sources):
            self._store.select_lines(
                source.data[name][row]
                for source in sources
                for name in list_line_columns(source)
                for row in source.selected.indices
            )

"""The list of a project's steps and named line sets, each with a button that removes it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
import panel_material_ui as pmui

from gpviz.core.project import STEP_OPERATIONS, Step
from gpviz.messages import format_count, format_items
from gpviz_dashboard.frame import text
from gpviz_dashboard.pages.data.loader import DataLoader

_OPERATION = "steps"


def _format_step(step: Step) -> str:
    values = [item for value in step.arguments.values() for item in (value if isinstance(value, list) else [value])]
    details = step.batch.name if step.batch is not None else format_items(filter(None, values), 3)
    return f"{STEP_OPERATIONS[step.operation].label}: {details}"


def _create_row(label: str, on_remove: Callable[[], None]) -> pn.Row:
    button = pmui.Button(label="Remove", variant="text", size="small", margin=0, on_click=lambda _: on_remove())
    label_pane = text.create_html_pane(text.render_hint(label), align="center")
    return pn.Row(label_pane, button, sizing_mode="stretch_width", margin=0, css_classes=["project-item"])


def create_step_list(loader: DataLoader) -> pn.Column:
    """Create a view of the steps other than the filters, and of the line sets. It is empty if there are none."""
    store, view = loader.store, pn.Column(sizing_mode="stretch_width", margin=0)

    def remove_step(index: int) -> None:  # A button holds no step, because it can outlive its session.
        loader.change_project(_OPERATION, lambda project: project.remove_step(project.steps[index]))

    def update_view(*_: Any) -> None:
        rows = [
            _create_row(_format_step(step), partial(remove_step, index))
            for index, step in enumerate(store.project.steps)
            if step.operation != "filter"
        ]
        rows += [
            _create_row(f"Set: {name} ({format_count(len(ids), 'line')})", partial(store.save_line_set, name, []))
            for name, ids in store.project.line_sets.items()
        ]
        view.objects = [text.create_heading("In this project"), *rows] if rows else []

    store.param.watch(update_view, ["data", "line_sets"])
    update_view()
    return pn.Column(view, loader.create_status_bar(_OPERATION), sizing_mode="stretch_width", margin=0)

"""The button that starts and cancels the tasks of a section."""

from collections.abc import Sequence
from typing import Any

import panel_material_ui as pmui

from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.activity import STATUS_PARAMETERS
from gpviz_dashboard.frame.task import Task

_STICKY_STYLES = {"position": "sticky", "bottom": "8px", "z-index": "2"}  # Keeps the button inside the viewport.


def create_run_button(tasks: Sequence[Task]) -> pmui.Button:
    """Create a button that reads Cancel while a slow task runs, reads Run while a task waits, and is else hidden."""
    button = pmui.Button(sizing_mode="stretch_width", margin=0, styles=_STICKY_STYLES, css_classes=["run-button"])

    def list_waiting_tasks() -> list[Task]:
        return [task for task in tasks if task.state == "waiting"]

    def list_cancellable_tasks() -> list[Task]:
        # An automatically started task must not turn Run into Cancel just as the user clicks.
        has_waiting_task = bool(list_waiting_tasks())
        running_tasks = (task for task in tasks if task.state == "running")
        return [task for task in running_tasks if task.requires_run or (task.progress and not has_waiting_task)]

    def handle_click(_: Any) -> None:
        if cancellable_tasks := list_cancellable_tasks():
            for task in cancellable_tasks:
                task.cancel()
        else:
            for task in list_waiting_tasks():
                task.run()

    def update_button(*_: Any) -> None:
        if list_cancellable_tasks():
            button.param.update(label="Cancel", color="warning", visible=True)
        elif waiting_tasks := list_waiting_tasks():
            duration = text.format_duration(sum(task.estimated_seconds for task in waiting_tasks))
            button.param.update(label=f"Run ({duration})", color="primary", visible=True)
        else:
            button.visible = False

    button.on_click(handle_click)
    for task in tasks:
        task.param.watch(update_button, STATUS_PARAMETERS)
    update_button()
    return button

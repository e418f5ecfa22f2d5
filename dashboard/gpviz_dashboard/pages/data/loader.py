"""Changes of a session's data and steps. The current project stays in use until the new one is complete."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from html import escape
from typing import Any

import panel as pn

from gpviz.core.dataset import Dataset
from gpviz.core.project import Project
from gpviz.errors import InputError
from gpviz.io.batch_step import reread_batch_step
from gpviz.messages import OptionFormatter
from gpviz.reporting.markup import render_details, render_notice
from gpviz_dashboard.frame.activity import Activity
from gpviz_dashboard.store import Origin, Store, create_project


class DataLoader:
    """A runner of one dataset change at a time. Each named operation has its own `Activity` and status bar."""

    def __init__(self, store: Store, format_option: OptionFormatter) -> None:
        self.store, self.format_option = store, format_option
        self._activities: dict[str, Activity] = {}
        store.param.watch(self._cancel_operations, "restore_count")

    def get_activity(self, operation: str) -> Activity:
        """Return the activity of `operation`, creating it on first use."""
        if operation not in self._activities:
            activity = Activity(self.store.ui, self.format_option, is_private=operation != "example")
            self._activities[operation] = self.store.add_disposable(activity)
        return self._activities[operation]

    def _cancel_operations(self, *_: Any) -> None:
        for activity in self._activities.values():
            if activity.state == "running":
                activity.reset()

    def create_status_bar(self, operation: str) -> pn.Column:
        """Create a view of the progress or error of `operation`."""
        return self.get_activity(operation).create_status_bar()

    def render_confirmation(self, topic: str = "") -> str:
        """Return the HTML that confirms a load: the summary, the notes under `topic`, the warnings and the receipt."""
        data = self.store.data
        notes = [(note, note.format_text(self.format_option)) for note in data.receipt.list_entries()]
        details = [text for note, text in notes if note.topic == topic and not note.is_warning]
        warnings = [f"{note.topic}: {text}" for note, text in notes if note.is_warning]
        receipt = "".join(f"<p><b>{escape(note.topic)}:</b> {escape(text)}</p>" for note, text in notes)
        return (
            render_notice("\n".join([f"Loaded {data.summary()} All pages now show it.", *details]))
            + render_notice("\n".join(warnings), "warning")
            + render_details("Data receipt", receipt)
        )

    def start_operation(self, operation: str, function: Callable[[], Any], on_done: Callable[[Any], None]) -> None:
        """Cancel all other operations, and run `function` and then `on_done` under the activity of `operation`."""

        def call_with_error_context() -> Any:
            try:
                return function()
            except InputError as cause:
                raise InputError(cause.code, t"{cause}\nThe data in use has not changed.", **cause.fields) from None

        for activity in self._activities.values():
            activity.reset()
        self.get_activity(operation).start_job(call_with_error_context, on_done)

    def change_project(self, operation: str, change: Callable[[Project], Project]) -> None:
        """Put `change(project)`, a change of the steps, in the store. It is computed in the background."""
        self.start_operation(operation, partial(change, self.store.project), self.store.update_project)

    def replace_data(self, operation: str, read_source: Callable[[], Dataset], example: str = "") -> None:
        """Start a new project on the unfiltered dataset `read_source()`, which is `example` if that is given."""
        show_project = partial(self.store.replace_project, origin=Origin(example, is_private=not example))
        self.start_operation(operation, lambda: create_project(read_source()), show_project)

    def load_files(self, operation: str, read_source: Callable[[], Dataset]) -> None:
        """Make the unfiltered dataset `read_source()` the source, and replay the steps if it is the same panel."""
        current, is_example = self.store.project, bool(self.store.example)

        def build_project() -> tuple[Project, bool]:
            source = read_source()
            if is_example or not _is_same_panel(source, current.source):
                return create_project(source), False
            steps = tuple(reread_batch_step(step, source) for step in current.steps)
            project = replace(current, source=source, steps=steps)
            return project if project.find_steps("filter") else project.set_step("filter"), True

        def show_project(outcome: tuple[Project, bool]) -> None:
            project, is_same_panel = outcome
            set_project = self.store.update_project if is_same_panel else self.store.replace_project
            set_project(project, Origin(is_private=True))

        self.start_operation(operation, build_project, show_project)


def _is_same_panel(first: Dataset, second: Dataset) -> bool:
    """Return True if most lines and most markers of the smaller dataset are also in the other."""
    label_pairs = (first.line_ids, second.line_ids), (first.genotypes.markers.index, second.genotypes.markers.index)
    return all(2 * left.isin(right).sum() > min(len(left), len(right)) for left, right in label_pairs)

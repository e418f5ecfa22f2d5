"""The header's Open and Save buttons, and the form that saves the selected lines as a named set."""

import io
from functools import partial
from itertools import count
from typing import Any

import panel as pn
import panel_material_ui as pmui

from gpviz.core.project import MAX_SET_NAME_LENGTH, Project
from gpviz.errors import InputError
from gpviz.io.project_file import load_project, write_project
from gpviz.io.sources import PROJECT_SUFFIX, Upload
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.activity import Activity
from gpviz_dashboard.frame.download import DownloadButtons
from gpviz_dashboard.frame.drop_zone import DropZone
from gpviz_dashboard.store import Origin, Store

_BUTTON_STYLE = """
  padding: 6px 10px !important; font-size: 15px !important; font-weight: 500 !important; color: #fff !important;
  white-space: nowrap; text-transform: none !important; border: 0 !important; border-radius: 4px !important;
"""
_NARROW_STYLESHEET = "@media (max-width: 599px) { :host { display: none !important; } }"  # Leaves room for the menu.
_SAVE_STYLESHEET = (
    f"button {{ {_BUTTON_STYLE} }} button:hover, button:focus-visible {{ background: #fff3 !important; }}"
)
_OPEN_STYLESHEET = f"""
.zone {{ {_BUTTON_STYLE} }}
.zone:hover, .zone:focus-within {{ background: #fff3 !important; }}
.zone b {{ font-weight: inherit; }}
.zone .hint {{ display: none; }}
input {{ width: 0 !important; height: 0 !important; }}
.upload-status, .notice {{ position: fixed; top: 72px; right: 12px; width: 320px; padding: 8px; background: Canvas;
                          color: CanvasText; border-radius: 4px; box-shadow: 0 1px 6px #0006; }}
"""


def _serialize_project(project: Project) -> bytes:
    write_project(project, stream := io.BytesIO())
    return stream.getvalue()


def _read_project(uploads: list[Upload]) -> Project:
    try:
        if (file_count := len(uploads)) > 1:
            raise InputError("several_projects", t"Choose one project file, not {file_count}.")
        return load_project(uploads[0])
    except InputError as cause:
        raise InputError(cause.code, t"{cause}\nThe open project has not changed.", **cause.fields) from None


class ProjectBar:
    """The buttons that open a project file into `store`, and save its project."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.open_activity = store.add_disposable(Activity(store.ui, is_private=True))
        self.save_activity = store.add_disposable(Activity(store.ui))
        options = {"margin": 0, "align": "center", "sizing_mode": None}
        self.open_button = DropZone("Open project", self.open_project)
        self.open_button.param.update(
            stylesheets=[_OPEN_STYLESHEET, _NARROW_STYLESHEET], css_classes=["open-project"], **options
        )
        buttons = [{"label": "Save project", "key": ""}]
        self.save_button = DownloadButtons(
            store.ui, self.save_project, buttons=buttons, stylesheets=[_SAVE_STYLESHEET, _NARROW_STYLESHEET], **options
        )
        self.save_activity.param.watch(self._handle_save_state, "state")
        store.param.watch(self._clear_errors, ["data", "page_name"])

    def create_status_views(self) -> list[Any]:
        """Create the views of the progress and the errors of both buttons."""
        return [self.open_activity.create_status_bar(), self.save_activity.create_status_bar()]

    def open_project(self, uploads: list[Upload]) -> None:
        """Replace the store's project with the one in `uploads`, if that is valid."""
        show_project = partial(self._store.restore_project, origin=Origin(is_private=True), is_saved=True, uploads=None)
        self.open_activity.start_job(partial(_read_project, uploads), show_project)

    def save_project(self, *_: Any) -> None:
        """Download the store's project."""
        project = self._store.project

        def send_file(content: bytes) -> None:
            self.save_button.send_file(f"{project.source.name}{PROJECT_SUFFIX}", content)
            self._store.is_saved = self._store.data is project.data

        self.save_activity.start_job(partial(_serialize_project, project), send_file)

    def _handle_save_state(self, event: Any) -> None:
        if event.new in ("failed", "waiting"):
            self.save_button.end_request()

    def _clear_errors(self, *_: Any) -> None:
        for activity in (self.open_activity, self.save_activity):
            if activity.state in ("failed", "waiting"):
                activity.reset()


def create_set_form(store: Store) -> pn.Row:
    """Create a form, visible while lines are selected, that saves them as a set under the entered name."""
    name_input = pmui.TextInput(
        placeholder="Name of a set",
        max_length=MAX_SET_NAME_LENGTH,
        size="small",
        width=140,
        margin=0,
        css_classes=["param-set_name"],
        sx={"& input": {"py": "3px", "px": 1, "fontSize": 13}},
    )
    confirmation_pane = text.create_html_pane(sizing_mode=None, align="center")

    def save_set(_: Any) -> None:
        free_names = (name for number in count(1) if (name := f"Selection {number}") not in store.project.line_sets)
        name = name_input.value_input.strip()[:MAX_SET_NAME_LENGTH] or next(free_names)
        store.save_line_set(name, store.selected)
        confirmation_pane.object = text.render_hint(f"Saved as “{name}”.")

    def update_form(*_: Any) -> None:
        form.visible, confirmation_pane.object = bool(store.selected), ""

    button = pmui.Button(label="Save as set", variant="text", size="small", margin=0, height=26, on_click=save_set)
    name_input.param.watch(save_set, "enter_pressed")
    form = pn.Row(name_input, button, confirmation_pane, margin=0, align="center")
    store.param.watch(update_form, "selected")
    update_form()
    return form

"""The form for a user's own files: the upload control, the open questions, and each file's preview and options."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from html import escape
from typing import Any

import panel as pn
import panel_material_ui as pmui

from gpviz.core.dataset import Dataset
from gpviz.errors import InputError
from gpviz.io.preview import FilePreview
from gpviz.io.questions import Choice, Question
from gpviz.io.read_options import OPTION_SPECS
from gpviz.io.read_plan import ReadPlan, assign_column_role, merge_choices
from gpviz.io.sources import Upload
from gpviz.reporting.markup import render_details, render_markdown
from gpviz_dashboard.compat import escape_label
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.drop_zone import DropZone
from gpviz_dashboard.pages.data.loader import DataLoader
from gpviz_dashboard.pages.data.plan_views import create_question_views, create_role_menus
from gpviz_dashboard.pages.data.read_controls import (
    create_field_row,
    create_form_field,
    create_option_control,
    discard_options,
    list_applicable_options,
)
from gpviz_dashboard.pages.data.uploads import (
    UNUSED_ROLE,
    UNUSED_ROLE_LABEL,
    UploadedFile,
    merge_uploads,
    plan_files,
    preview_files,
)

type _Update = tuple[list[UploadedFile], dict[str, Any], dict[str, FilePreview]]

_OPERATION = "files"
# Each label is also the topic of the receipt's notes about that file.
_ROLES_BY_LABEL = {
    "Genotypes": "genotypes",
    "Map": "map",
    "Phenotypes": "phenotypes",
    "Groups": "groups",
    "Pedigree": "pedigree",
    UNUSED_ROLE_LABEL: UNUSED_ROLE,
}
_COMMON_OPTIONS = ("ploidy", "env_column", "group_effect", "sheet")
_PREVIEW_ROW_COUNT = 3
_MAX_LABEL_NAME_LENGTH = 24
_PREVIEW_STYLESHEET = """
.table { contain: inline-size; }
table { width: auto; }
td, th { white-space: nowrap; font-size: 12px; padding: 2px 12px 2px 0; }
thead th { cursor: default; }
"""
_INSTRUCTIONS = """
Choose all your files at once, or one after another. They may be compressed with gzip or packed in a zip archive.
gpviz detects what each file contains, shows how it was read, and lets you correct that.

| File | Formats |
|---|---|
| **Genotypes** | VCF; HapMap; PLINK (`.bed` with `.bim` and `.fam`, `.ped` with `.map`, `.raw`); Flapjack; \
KASP; a table of numbers or letters, with markers in rows or columns, or with a row for each call |
| **Map**, if the genotypes have none | A table of marker, chromosome and position, in bp or cM |
| **Phenotypes**, needed for prediction | CSV, text, Excel or TASSEL: one row for each line, or plot records with \
environments and blocks. They are joined to the genotypes by line ID |
| **Groups**, optional | A table of lines and their families or subpopulations, or a column of the phenotypes |
| **Pedigree**, optional | A table of lines and their two parents |
"""


def _create_text_button(**options: Any) -> pmui.Button:
    return pmui.Button(variant="text", size="small", margin=0, align="center", sx={"textTransform": "none"}, **options)


def _render_preview(preview: FilePreview) -> str:
    """Return the HTML of the summary and the first rows of `preview`, with the headings exactly as in the file."""
    table = preview.rows.head(_PREVIEW_ROW_COUNT).to_html(index=False, border=0, justify="left", escape=True)
    return f'{text.render_hint(preview.summary)}<div class="table">{table}</div>'


def _shorten_name(file: UploadedFile) -> str:
    return escape_label(file.upload.name[-_MAX_LABEL_NAME_LENGTH:])


class FileForm:
    """An editable `ReadPlan`, which loads the dataset whenever a file, a role or a read option changes."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self.files: list[UploadedFile] = []
        self.read_options: dict[str, Any] = {}
        self._previews: dict[str, FilePreview] = {}
        self._plans: list[ReadPlan] = []  # The latest load appends its plan, so that a cancelled one has no effect.
        self._column_roles: dict[str, str] = {}
        self._carried_files: set[UploadedFile] = set()  # Those that were uploaded for the previous genotypes.
        self._shows_all_options = False
        self._file_list, self._question_list = (pn.Column(sizing_mode="stretch_width", margin=0) for _ in range(2))
        self._role_row = create_field_row()
        self._confirmation_pane = text.create_html_pane()
        self._note_panes: dict[str, pn.pane.HTML] = {}  # By the topic of the receipt's notes that each displays.
        self._clear_button = _create_text_button(label="Clear the list", on_click=self.clear_files)
        self._retry_button = _create_text_button(label="Load them again", visible=False, on_click=self.load_data)
        loader.store.add_disposable(self)
        loader.get_activity(_OPERATION).param.watch(self._handle_state_change, "state", precedence=1)
        loader.store.param.watch(self._restore_files, "restore_count")
        self._show_files()
        self._restore_files()

    @property
    def questions(self) -> tuple[Question, ...]:
        """The open questions of the latest load."""
        return self._plans[0].questions if self._plans else ()

    def create_controls(self) -> list[Any]:
        """Create the sidebar items."""
        return [DropZone("Choose your files", self.add_uploads), self._retry_button, self._clear_button]

    def create_status_views(self) -> list[Any]:
        """Create the card items: the status bar, the questions, the confirmation and the file list."""
        status_bar = self._loader.create_status_bar(_OPERATION)
        return [status_bar, self._question_list, self._confirmation_pane, self._file_list]

    def add_uploads(self, uploads: list[Upload]) -> None:
        """Add `uploads` to the file list, and reload."""
        self._update_files(partial(merge_uploads, self.files, uploads))

    def remove_file(self, file: UploadedFile, *_: Any) -> None:
        """Remove `file` from the file list, and reload."""
        if remaining_files := [other for other in self.files if other is not file]:
            self._update_files(lambda: remaining_files)
        else:
            self.clear_files()

    def set_role(self, file_index: int, role: str) -> None:
        """Assign `role` to `files[file_index]`, and reload."""
        files = self.files.copy()
        files[file_index] = UploadedFile(files[file_index].upload, role)
        self._update_files(lambda: files)

    def set_option(self, name: str, value: Any) -> None:
        """Set the read option `name` to `value`, or unset it if `value` is empty, and reload."""
        self.read_options = {key: item for key, item in (self.read_options | {name: value}).items() if item}
        if name == "sheet" or OPTION_SPECS[name].subject == "text files":  # The previews and menus change too.
            self._update_files(self.files.copy)
        else:
            self.load_data()

    def set_column_role(self, column: str, role: str) -> None:
        """Give the phenotype `column` its `role`, and reload."""
        self.read_options = assign_column_role(self.read_options, self._column_roles, column, role)
        self._column_roles = self._column_roles | {column: role}
        self._update_files(self.files.copy)

    def apply_choices(self, choices: list[Choice]) -> None:
        """Add the answers `choices` to the read options, and reload."""
        self.read_options = merge_choices(self.read_options, choices)
        self._update_files(self.files.copy)

    def load_data(self, *_: Any) -> None:
        """Replace the session's dataset with the one that `files` and `read_options` give, or show the questions."""
        files, options = self.files, self.read_options
        plans = self._plans = []

        def read_dataset() -> Dataset:
            plan = plan_files(files, options)
            plans.append(replace(plan, files={}, data=None))
            if plan.data is None:
                question_count = len(plan.questions)
                raise InputError("open_questions", t"Answer {question_count:count question} to load these files.")
            return plan.data

        self._loader.store.uploads = files, options
        self._loader.load_files(_OPERATION, read_dataset)

    def clear_files(self, *_: Any) -> None:
        """Discard all files and read options. The session's dataset is unchanged."""
        self.files, self.read_options, self._previews, self._plans, self._carried_files = [], {}, {}, [], set()
        self._loader.store.uploads = None
        self._loader.get_activity(_OPERATION).reset()
        self._show_files()

    def dispose(self) -> None:
        """Release the uploaded bytes, because Panel may keep the widgets of a closed session alive."""
        self.files, self._carried_files, self._file_list.objects = [], set(), []

    def _restore_files(self, *_: Any) -> None:
        """Show the files and read options that the store holds, without loading them again."""
        files, options = self._loader.store.uploads or ([], {})
        if files is self.files or not (files or self.files):
            return
        if not files:
            self.clear_files()
            return

        def inspect_files() -> tuple[dict[str, FilePreview], dict[str, str]]:
            with suppress(InputError):
                return preview_files(files, options), plan_files(files, options).get_column_roles()
            return {}, {}

        def show_files(inspection: tuple[dict[str, FilePreview], dict[str, str]]) -> None:
            self._previews, column_roles = inspection
            self._show_column_roles(column_roles)
            self._show_files()

        self.files, self.read_options = files, options
        self._loader.start_operation("restore", inspect_files, show_files)

    def _update_files(self, get_new_files: Callable[[], list[UploadedFile]]) -> None:
        """Preview and load `get_new_files()`. Read options that affect an added or removed file are unset."""
        old_files, old_options = set(self.files), self.read_options

        def prepare_update() -> _Update:
            files = get_new_files()
            options = discard_options(old_options, {file.role for file in old_files ^ set(files)})
            return files, options, preview_files(files, options)

        def apply_update(update: _Update) -> None:
            self.files, self.read_options, self._previews = update
            removed_roles = {file.role for file in old_files - set(self.files)}
            if "genotypes" in removed_roles:
                self._carried_files = {file for file in old_files if file.role != "genotypes"}
            if "phenotypes" in removed_roles:
                self._show_column_roles({})
            self._carried_files &= set(self.files)
            self._show_files()
            self.load_data()

        self._loader.start_operation(_OPERATION, prepare_update, apply_update)

    def _handle_state_change(self, _: Any) -> None:
        loader, activity = self._loader, self._loader.get_activity(_OPERATION)
        state, error = activity.state, activity.error
        if error is not None and error.code == "no_matching_ids" and self._carried_files:  # This is another panel.
            files, self._carried_files = [file for file in self.files if file not in self._carried_files], set()
            self._update_files(lambda: files)
            return
        self._confirmation_pane.object = ""
        if state == "done":
            self._carried_files = set()
            code = render_details("Show Python", f"<pre>{escape(loader.store.data.code)}</pre>")
            self._confirmation_pane.object = loader.render_confirmation() + code
        if state != "running":
            questions = self.questions if error is not None else ()
            self._question_list.objects = create_question_views(questions, loader.format_option, self.apply_choices)
            if self._plans and self._plans[0].get_column_roles() != self._column_roles:
                self._show_column_roles(self._plans[0].get_column_roles())
        notes = loader.store.data.receipt.notes if state == "done" else ()
        for topic, pane in self._note_panes.items():
            topic_notes = (note for note in notes if note.topic == topic and not note.is_warning)
            pane.object = "".join(f"<p>{escape(note.format_text(loader.format_option))}</p>" for note in topic_notes)
        self._retry_button.visible = bool(self.files) and state in ("idle", "waiting")

    def _show_column_roles(self, roles: dict[str, str]) -> None:
        self._column_roles = roles
        self._role_row.objects = create_role_menus(roles, self.set_column_role)

    def _show_all_options(self, _: Any) -> None:
        self._shows_all_options = True
        self._show_files()
        self._handle_state_change(None)

    def _show_files(self) -> None:
        self._clear_button.visible = bool(self.files)
        views, self._note_panes = [], {}
        for label, role in _ROLES_BY_LABEL.items():
            if any(file.role == role for file in self.files):
                views += self._create_role_views(label, role, self._previews.get(role))
        instructions = f"<h2>Load your own data</h2>{render_markdown(_INSTRUCTIONS)}"
        self._file_list.objects = views or [text.create_html_pane(instructions, margin=(0, 0, 8, 0))]

    def _create_role_views(self, label: str, role: str, preview: FilePreview | None) -> list[Any]:
        """Create the heading, the notes, the controls and the preview for the files of `role`."""
        files = [file for file in self.files if file.role == role]
        heading = f"<h2>{label}: {escape(', '.join(file.upload.name for file in files))}</h2>"
        preview_html, column_names = "", []
        if preview is not None:
            preview_html = _render_preview(preview)
            column_names = preview.columns
        fields = [self._create_role_menu(file, is_only_file=len(files) == 1) for file in files]
        specs = list_applicable_options(role, self.files)
        visible_specs = [
            spec
            for spec in specs
            if self._shows_all_options or spec.name in _COMMON_OPTIONS or spec.name in self.read_options
        ]
        for spec in visible_specs:
            on_change = partial(self.set_option, spec.name)
            fields.append(create_option_control(spec, self.read_options.get(spec.name), column_names, on_change))
        buttons = [
            _create_text_button(label=f"Remove {_shorten_name(file)}", on_click=partial(self.remove_file, file))
            for file in files
        ]
        if len(visible_specs) < len(specs):
            buttons.insert(0, _create_text_button(label="All options", on_click=self._show_all_options))
        self._note_panes[label] = text.create_html_pane()
        return [
            text.create_html_pane(heading, margin=(12, 0, 0, 0)),
            self._note_panes[label],
            *([self._role_row] if role == "phenotypes" else []),
            text.create_html_pane(
                preview_html, margin=(0, 0, 8, 0), stylesheets=[*text.STYLESHEETS, _PREVIEW_STYLESHEET]
            ),
            create_field_row([*fields, *buttons]),
        ]

    def _create_role_menu(self, file: UploadedFile, *, is_only_file: bool) -> pmui.Select:
        name = "this file" if is_only_file else _shorten_name(file)
        is_recognized = file.error is None
        return create_form_field(
            pmui.Select,
            "role",
            partial(self.set_role, self.files.index(file)),
            label=f"Role of {name}",
            options=_ROLES_BY_LABEL if is_recognized else {"Not recognized": None} | _ROLES_BY_LABEL,
            value=file.role if is_recognized else None,
        )

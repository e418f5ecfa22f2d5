"""The form that adds a second batch of genotypes to the current dataset."""

from typing import Any

import panel_material_ui as pmui
import param

from gpviz.core.project import Project, get_recorded_filters
from gpviz.io.batch_step import read_batch_step
from gpviz.io.sources import Upload
from gpviz.messages import Option
from gpviz.prepare.align import SECOND_BATCH_TOPIC
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.controls import get_widget_options
from gpviz_dashboard.frame.drop_zone import DropZone
from gpviz_dashboard.frame.option_labels import format_control_reference
from gpviz_dashboard.pages.data.loader import DataLoader

_OPERATION = "batch"
_ALLELE_LABEL = "Alleles"
_ALLELE_RULES = {"Check them": "", "Same in both": "same", "Inferred from relatives": "inferred"}


def format_allele_option(option: Option) -> str:
    """Spell `option`, the `alleles` argument of `add_batch`, as the label of its menu and of its value."""
    value_label = next((label for label, rule in _ALLELE_RULES.items() if rule == option.value), None)
    return format_control_reference(_ALLELE_LABEL, value_label)


class BatchForm:
    """An upload form for new lines. A rejected batch is kept, and is retried when the Alleles menu changes."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self._uploads: list[Upload] = []
        self._confirmation_pane = text.create_html_pane()
        self._allele_menu = pmui.Select(
            label=_ALLELE_LABEL,
            options=_ALLELE_RULES,
            value="",
            visible=False,
            **get_widget_options(pmui.Select, "alleles"),
        )
        self._allele_menu.param.watch(self._retry_batch, "value")
        loader.store.add_disposable(self)
        loader.get_activity(_OPERATION).param.watch(self._handle_state_change, "state", precedence=1)

    def create_controls(self) -> list[Any]:
        """Create the sidebar items."""
        hint = "Add a second batch of lines to the data in use. Its markers are aligned by name and allele."
        return [
            text.create_heading("Candidates"),
            text.create_hint(hint),
            DropZone("Choose new genotypes", self.add_uploads),
            self._allele_menu,
        ]

    def create_status_views(self) -> list[Any]:
        """Create the card items: the status bar and the confirmation."""
        return [self._loader.create_status_bar(_OPERATION), self._confirmation_pane]

    def add_uploads(self, uploads: list[Upload]) -> None:
        """Add the lines in `uploads` as a step, which precedes the filters."""
        self._uploads = uploads
        options = {"alleles": rule} if (rule := self._allele_menu.value) else {}

        def add_batch_step(project: Project) -> Project:
            project = project.add_step(read_batch_step(uploads, project.source, **options))
            if project.find_steps("filter"):
                return project
            return project.set_step("filter", **get_recorded_filters(project.source))

        self._loader.change_project(_OPERATION, add_batch_step)

    def dispose(self) -> None:
        """Release the uploaded bytes."""
        self._uploads = []

    def _retry_batch(self, _: Any) -> None:
        if self._uploads:
            self.add_uploads(self._uploads)

    def _handle_state_change(self, event: param.parameterized.Event) -> None:
        is_done = event.new == "done"
        self._confirmation_pane.object = self._loader.render_confirmation(SECOND_BATCH_TOPIC) if is_done else ""
        self._allele_menu.visible = event.new == "failed"
        if is_done:
            self._uploads, self._allele_menu.value = [], ""

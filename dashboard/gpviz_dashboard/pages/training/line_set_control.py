"""A control that specifies a set of lines: a named set, a batch, a group, the plot selection, or a list of IDs."""

import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

import panel as pn
import panel_material_ui as pmui
import param

from gpviz.sampling.pool import LineSelection
from gpviz_dashboard.frame.controls import control, set_options
from gpviz_dashboard.frame.page import Page
from gpviz_dashboard.pages.menus import GROUP_PREFIX, create_group_options, create_line_set_options

# The menu's values, which also appear in links.
PHENOTYPED = "phenotyped"
UNPHENOTYPED = "unphenotyped"
_UNCONSTRAINED = "none"
_PLOT_SELECTION = "selection"
_ID_LIST = "list"


def parse_line_ids(id_text: str, known_ids: Container[str]) -> list[str]:
    """Split each row of `id_text` at commas, tabs and semicolons, unless the whole row is in `known_ids`."""
    rows = (row.strip() for row in id_text.splitlines())
    split_rows = ([row] if row in known_ids else re.split(r"[,;\t]", row) for row in rows)
    return [field.strip() for fields in split_rows for field in fields if field.strip()]


class LineSetControl:
    """The selector parameter `name` of `page`, with the text parameter `{name}_ids` for a list of IDs.

    `default_label` labels the choice that sets no constraint. `phenotype_options` maps labels to `PHENOTYPED` or
    `UNPHENOTYPED`.
    """

    def __init__(self, page: Page, name: str, default_label: str, phenotype_options: Mapping[str, str]) -> None:
        self._page = page
        self._default_label = default_label
        self._phenotype_options = phenotype_options
        self._options: dict[str, str] = {}
        self._selector: param.Selector = page.param[name]
        self._id_text: param.String = page.param[f"{name}_ids"]

    def update_options(self, group_names: Iterable[str]) -> None:
        """Offer `group_names`, and the phenotype options if the data has both phenotyped and unphenotyped lines."""
        is_phenotyped = self._page.data.phenotyped
        options = {
            self._default_label: _UNCONSTRAINED,
            "Selected on a plot": _PLOT_SELECTION,
            "A list of IDs": _ID_LIST,
        }
        if 0 < is_phenotyped.sum() < len(is_phenotyped):
            options |= self._phenotype_options
        options |= create_line_set_options(self._page.store) | create_group_options(group_names)
        if options != self._options:
            self._options = options
            set_options(self._selector, options)

    @property
    def lines(self) -> LineSelection:
        """The library argument for the current choice. An empty selection or list gives None, for no constraint."""
        data, choice = self._page.data, getattr(self._page, self._selector.name)
        if choice in (PHENOTYPED, UNPHENOTYPED):
            return data.line_ids[data.phenotyped == (choice == PHENOTYPED)].tolist()
        if choice == _PLOT_SELECTION:
            return self._page.selected or None
        if choice in self._page.store.line_sets:
            return self._page.store.line_sets[choice].line_ids
        if choice == _ID_LIST:
            return self._parse_ids() or None
        return None if choice == _UNCONSTRAINED else choice.removeprefix(GROUP_PREFIX)

    def _parse_ids(self) -> list[str]:
        return parse_line_ids(getattr(self._page, self._id_text.name), self._page.data.line_ids)

    def create_widgets(self) -> list[Any]:
        """Create the menu, and a container whose text area is built when the ID list is first chosen."""

        def append_selected_lines(_: Any) -> None:
            line_ids = dict.fromkeys([*self._parse_ids(), *self._page.selected])
            setattr(self._page, self._id_text.name, "\n".join(line_ids))

        def update_container(choice: str) -> None:
            if choice == _ID_LIST and not container.objects:
                button = pmui.Button(label="Add the selected lines", variant="text", size="small", margin=0)
                button.on_click(append_selected_lines)
                container.objects = [control(self._id_text, pmui.TextAreaInput, rows=3, max_length=2_000_000), button]
            container.visible = choice == _ID_LIST

        container = pn.Column(sizing_mode="stretch_width", margin=0)
        update_container(getattr(self._page, self._selector.name))
        self._page.param.watch(lambda event: update_container(event.new), self._selector.name)
        return [control(self._selector), container]

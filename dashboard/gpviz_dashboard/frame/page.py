"""The base class of all pages: sections of controls and figure cards, of which only the open one is computed."""

import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from typing import Any, ClassVar

import panel as pn
import panel_material_ui as pmui
import param

from gpviz.core.dataset import Dataset
from gpviz.core.project import Project
from gpviz.core.result import Result
from gpviz.messages import Option
from gpviz_dashboard.frame import links, text
from gpviz_dashboard.frame.card import FigureCard, link_cards
from gpviz_dashboard.frame.controls import control, set_options
from gpviz_dashboard.frame.option_labels import format_parameter_option
from gpviz_dashboard.frame.run_button import create_run_button
from gpviz_dashboard.frame.search import FOUND_PARAMETERS
from gpviz_dashboard.frame.task import Preview, Task
from gpviz_dashboard.store import Store

_CACHED_RESULT_TIMEOUT_SECONDS = 0.1
_VISIBLE_STYLES = {"content-visibility": "visible", "height": "auto", "overflow": "visible"}
_HIDDEN_STYLES = {"content-visibility": "hidden", "height": "0", "overflow": "hidden"}
_WRAP_STYLES = {"flex-wrap": "wrap", "gap": "12px", "align-items": "flex-start", "align-content": "flex-start"}
_SECTION_MENU_OPTIONS = {
    "label": "",
    "sizing_mode": None,
    "margin": 0,
    "sx": {
        "flexWrap": {"xs": "wrap", "sm": "nowrap"},
        "gap": {"xs": "4px", "sm": 0},
        "& button": {"textTransform": "none", "whiteSpace": "nowrap", "px": 1.5, "py": 0.5},
        "&& button": {"color": "text.primary", "borderColor": "#8888"},
        "&& button.Mui-selected": {"color": "#fff", "backgroundColor": "primary.main"},
        "@media (max-width: 599px)": {"&& button": {"width": "auto", "border": "1px solid #8885", "borderRadius": 1}},
    },
}


def _set_visibility(layout: pn.viewable.Viewable, is_visible: bool) -> None:
    """Show or hide `layout` without resizing its content, so that its figures need no repaint when shown again."""
    layout.styles = layout.styles | (_VISIBLE_STYLES if is_visible else _HIDDEN_STYLES)


@dataclass(frozen=True)
class Section:
    """One screen of a page. Each of `cards` is a `FigureCard` or a layout from `create_card_layout`."""

    controls: Sequence[Any]
    cards: Sequence[Any]

    @property
    def figures(self) -> list[FigureCard]:
        """The figure cards among `cards`."""
        return [card for card in self.cards if isinstance(card, FigureCard)]

    @property
    def tasks(self) -> list[Task]:
        """The distinct tasks of `figures`, in order."""
        return list(dict.fromkeys(card.task for card in self.figures))


def _create_section_layout(section: Section) -> pn.Row:
    """Create the layout of `section`: a sidebar with its controls and Run button, beside a grid of its cards."""
    sidebar_styles = {"flex": "1 0 236px", "min-width": "0", "gap": "6px"}
    sidebar = pn.Column(*section.controls, create_run_button(section.tasks), margin=0, styles=sidebar_styles)
    grid = pn.Row(*section.cards, margin=0, styles=_WRAP_STYLES | {"flex": "999 1 380px", "min-width": "0"})
    return pn.Row(sidebar, grid, sizing_mode="stretch_width", styles=_WRAP_STYLES | {"gap": "16px"})


class Page(pn.viewable.Viewer):
    """A dashboard page that answers `question`. `source` is a session's `Store`, or a `Dataset` in a notebook.

    A subclass declares its settings as parameters, sets their choices in `adapt_to_data`, and lists its screens in
    `sections`. Any change of a parameter or of the store updates the open section. After `bind_settings`, the public
    selector, number, boolean, dictionary and text parameters are stored in the project, except `derived_parameters`.
    """

    question: ClassVar[str]
    derived_parameters: ClassVar[Sequence[str]] = ()

    section = param.Selector(doc="The name of the open section.")

    def __init__(self, source: Store | Project | Dataset | None = None, **settings: Any) -> None:
        super().__init__()
        self.store = source if isinstance(source, Store) else Store(source)
        self._section_builders = self.sections()
        self._built_sections: dict[str, tuple[Section, pn.Row]] = {}
        self._is_open = self._is_adapting = False
        self._view: pn.Column | None = None
        self._settings_key, self._restore_count = "", self.store.restore_count
        self._adapted_data_ref: Callable[[], Dataset | None] = lambda: None  # Weak, so a closed session frees its data.
        set_options(self.param.section, list(self._section_builders))
        self._handle_store_change()
        self.update_settings(**settings)
        self.param.watch(self.sync_view, list(self.param), precedence=10)
        store_parameters = ["data", "line_sets", "restore_count", "selected", "n_groups", *FOUND_PARAMETERS]
        self.store.param.watch(self._handle_store_change, store_parameters)

    def update_settings(self, **settings: Any) -> None:
        """Set the parameters `settings`, in order."""
        for name, value in settings.items():
            if name not in self.param:
                raise TypeError(f"{type(self).__name__} has no setting '{name}'. Choose from {', '.join(self.param)}.")
            setattr(self, name, value)

    def bind_settings(self, key: str) -> None:
        """Take the settings from the project's `page_settings[key]`, and write every later change there."""
        if self.store.project is not None:
            self._settings_key = key
            self._apply_settings(self.store.project.page_settings.get(key, {}))
            self._record_settings()

    def _apply_settings(self, settings: Mapping[str, Any]) -> None:
        with self._suspend_updates():
            links.apply_settings(self, settings, self.derived_parameters)

    def _record_settings(self) -> None:
        if self._settings_key:
            self.store.record_settings(self._settings_key, links.collect_settings(self, self.derived_parameters))

    def _restore_settings(self) -> None:
        """Take the settings from a newly opened project. Those that it lacks return to their defaults."""
        default_store = Store(self.store.project)
        defaults = links.collect_settings(type(self)(default_store))
        default_store.close()
        self._apply_settings(defaults | dict(self.store.project.page_settings.get(self._settings_key, {})))

    @contextmanager
    def _suspend_updates(self) -> Iterator[None]:
        """Make `sync_view` do nothing during the block, in which the settings may be inconsistent."""
        was_adapting, self._is_adapting = self._is_adapting, True
        try:
            yield
        finally:
            self._is_adapting = was_adapting

    def sections(self) -> dict[str, Callable[[], Section]]:
        """Return the builder of each section by name. A builder is called when its section is first opened."""
        raise NotImplementedError

    def adapt_to_data(self, data: Dataset) -> None:
        """Set the choices and values of the parameters for `data`. This runs on the UI thread, so it must be fast."""

    @property
    def parameters_by_option(self) -> Mapping[str, str]:
        """The page's parameter for each library keyword of a different name, so that errors can name its control."""
        return {}

    def format_option(self, option: Option) -> str:
        """Spell `option`, from an error or note, as the label of this page's control for it."""
        return format_parameter_option(self, option, self.parameters_by_option)

    @property
    def data(self) -> Dataset:
        """The store's dataset."""
        return self.store.data

    @property
    def selected(self) -> list[str]:
        """The IDs of the selected lines."""
        return list(self.store.selected)

    @property
    def result(self) -> Result:
        """The result of the open section's first figure, for the current settings."""
        return self._get_section().tasks[0].result

    @property
    def figures(self) -> list[FigureCard]:
        """The figure cards of the open section."""
        return self._get_section().figures

    def task(
        self,
        function: Callable[..., Result],
        settings: Callable[[], dict[str, Any]] = dict,
        *,
        estimate: Callable[[], float] | None = None,
        preview: Callable[..., Preview] | None = None,
    ) -> Task:
        """Create a `Task` that keeps `function(data, **settings())` up to date for this page's store."""
        return Task(self.store, function, settings, estimate=estimate, preview=preview)

    def create_controls(self, *names: str) -> list[Any]:
        """Create the default control for each of the parameters `names`."""
        return [control(self.param[name]) for name in names]

    def _get_section(self) -> Section:
        """Return the open section, building it on first use."""
        if self.section not in self._built_sections:
            section = self._section_builders[self.section]()
            link_cards(section.figures)
            for task in section.tasks:
                task.format_option = self.format_option
            self._built_sections[self.section] = section, _create_section_layout(section)
        return self._built_sections[self.section][0]

    def _handle_store_change(self, *_: Any) -> None:
        if self.data is not self._adapted_data_ref():
            self._adapted_data_ref = weakref.ref(self.data)
            with self._suspend_updates():
                self.adapt_to_data(self.data)
            for section, _layout in self._built_sections.values():
                for task in section.tasks:
                    task.discard_stale_result()
        if self._restore_count != self.store.restore_count:
            self._restore_count = self.store.restore_count
            if self._settings_key:
                self._restore_settings()
        self.sync_view()

    def sync_view(self, *_: Any) -> None:
        """Record the settings, update the open section, and pause the tasks of all other sections."""
        if self._is_adapting or self._restore_count != self.store.restore_count:
            return
        with self.store.ui.batch_updates():
            self._record_settings()
            if self._view is not None:
                self._sync_sections(self._view)

    def _sync_sections(self, view: pn.Column) -> None:
        active_tasks = self._get_section().tasks if self._is_open else []
        for name, (section, layout) in self._built_sections.items():
            _set_visibility(layout, name == self.section)
            for task in section.tasks:
                if task not in active_tasks:
                    task.pause_job()
        if self._is_open:
            for task in active_tasks:
                task.sync_request()
            for card in self.figures:
                card.sync_figure()
            if (layout := self._built_sections[self.section][1]) not in view.objects:
                self.wait(_CACHED_RESULT_TIMEOUT_SECONDS)  # Cached figures are then sent with the section's layout.
                view.append(layout)

    def wait(self, timeout_seconds: float | None = None) -> None:
        """Block until the open section's figures are displayed, or for at most `timeout_seconds`."""
        deadline = None if timeout_seconds is None else time.monotonic() + timeout_seconds
        for card in self.figures:
            card.wait(deadline)

    def get_view(self) -> pn.Column:
        """Return the page's layout, creating it on first use."""
        if self._view is None:
            title = f"<h1>{escape(self.question)}</h1>"
            items = [text.create_html_pane(title, styles={"flex": "1 1 320px"}, align="center")]
            if len(self._section_builders) > 1:
                items.append(control(self.param.section, pmui.RadioButtonGroup, **_SECTION_MENU_OPTIONS))
            styles = _WRAP_STYLES | {"gap": "6px 16px"}
            header = pn.Row(*items, sizing_mode="stretch_width", margin=(0, 0, 12, 0), styles=styles)
            self._view = pn.Column(header, sizing_mode="stretch_width", margin=0)
        return self._view

    def open(self, is_open: bool = True) -> None:
        """Show the page and keep its figures up to date, or hide and pause it if `is_open` is False."""
        self._is_open = is_open
        _set_visibility(self.get_view(), is_open)
        self.sync_view()

    def __panel__(self) -> pn.Column:
        self.open()
        if not self.store.ui.is_served:  # A notebook cell's first output should already contain the figures.
            self.wait()
        return self.get_view()

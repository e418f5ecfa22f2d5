"""The application shell of a session: the page menu, the dataset summary, and the URL of the current view."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import panel as pn
import panel_material_ui as pmui
from bokeh.document import Document

from gpviz.core.registry import Registry
from gpviz.errors import InputError
from gpviz.messages import Message, format_count
from gpviz.plots.style import ACCENT_COLOR
from gpviz.reporting.markup import render_notice
from gpviz_dashboard import compat
from gpviz_dashboard.frame import links, text
from gpviz_dashboard.frame.activity import to_input_error
from gpviz_dashboard.frame.page import Page
from gpviz_dashboard.frame.search import SearchBox
from gpviz_dashboard.project_bar import ProjectBar, create_set_form
from gpviz_dashboard.store import Store
from gpviz_dashboard.tab_registry import TabRegistry
from gpviz_dashboard.tab_session import RELOAD_COOKIE, TabSession

_SESSION_DATA = "own"  # The value of the URL parameter `data` when the dataset exists only in the session.
_INFERRED_GROUP = re.compile(r"(?:group:)?Group ([1-3]?[0-9])")
_SCRIPT = compat.BROWSER_SCRIPT + Path(__file__).with_name("shell.js").read_text(encoding="utf-8")
_FIRST_PAGE_DELAY_SECONDS = 0.1  # The browser fetches its scripts first, and runs them while the page is built.
_HEADER_COLOR = "#1B5E8F"
_THEME = {
    "light": {"palette": {"primary": {"main": _HEADER_COLOR}}},
    "dark": {"palette": {"primary": {"main": ACCENT_COLOR}}},
}
_PAGE_STYLE = {
    "& .header": {"backgroundColor": _HEADER_COLOR, "backgroundImage": "none", "boxShadow": "none"},
    "& .header .MuiToolbar-root > div:last-of-type": {"minWidth": 0},
    "& .title": {"whiteSpace": "nowrap", "display": {"xs": "none", "sm": "block"}},
}
_MENU_STYLE = {
    "ml": {"sm": 2},
    "& .MuiTab-root": {"color": "#fffc", "textTransform": "none", "fontSize": 15, "minWidth": 0, "px": 1.5},
    "& .MuiTab-root.Mui-selected": {"color": "#fff"},
    "& .MuiTabs-indicator": {"backgroundColor": "#fff", "height": 3},
    "& .MuiTabs-scrollButtons.MuiTabs-scrollButtonsHideMobile": {"display": "inline-flex", "width": 24},
}
_SESSION_DATA_EXPIRED = Message(
    "session_data_expired",
    t"The server does not have the data of this view. Open its project, or load the files again on the Data page. "
    t"In the tab that had the data, the settings and ID lists then return.",
)


class Shell:
    """A layout that shows one page of `registry` at a time, and builds each page when it is first opened.

    `linked_app` is the name of the app that the header links to. `warnings` are displayed above the first page.
    `tabs` lets a reloaded tab continue its previous session.
    """

    def __init__(
        self,
        store: Store,
        registry: Registry,
        *,
        title: str,
        linked_app: str,
        warnings: Sequence[Message] = (),
        tabs: TabRegistry | None = None,
    ) -> None:
        self.store, self._registry = store, registry
        self.pages: dict[str, Page] = {}
        self._default_settings: dict[str, Mapping[str, str]] = {}
        self._query, self._warnings = links.get_url_query(), list(warnings)
        self._app_name, self._is_dark_theme = self._query.get("show"), self._query.get("theme") == "dark"
        self.page_name = store.page_name if store.page_name in registry.names else registry.names[0]
        try:
            self.page_name = registry[self._query.get("page", self.page_name)].name
        except InputError as error:
            self._warnings.append(error)
        store.page_name = self.page_name

        self._notice_pane = text.create_html_pane(margin=(0, 6))
        self._page_container = pn.Column(sizing_mode="stretch_width", margin=(0, 6))
        self._summary_pane = text.create_html_pane(align="center", styles={"flex": "1 1 260px"})
        self._clear_button = pmui.Button(
            variant="text", size="small", icon="deselect", margin=0, height=26, visible=False
        )
        self._clear_button.on_click(lambda _: store.select_lines([]))
        self._menu = self._create_menu()
        self.project_bar = None if store.project is None else ProjectBar(store)
        self._tab_session = TabSession(store, tabs, self._handle_resume) if tabs and store.ui.is_served else None
        self.layout = self._create_layout(title, linked_app)

        store.param.watch(self._update_summary, ["data", "selected"])
        store.param.watch(self._update_url, ["origin", "data", "n_groups"], precedence=1)
        store.param.watch(self._show_restored_page, "restore_count", precedence=1)
        self.layout.param.watch(self._handle_theme_change, "dark_theme")
        self._update_summary()
        self._is_resumed = self._tab_session is None
        # A tab that may have a previous session shows no page until it has sent its key.
        self._is_deferred = not self._is_resumed and (RELOAD_COOKIE in pn.state.cookies or "data" in self._query)
        if not self._is_deferred:
            self._apply_query()
        if store.ui.is_served:
            self._configure_document(pn.state.curdoc)
            if not self._is_deferred:
                store.ui.call_later(_FIRST_PAGE_DELAY_SECONDS, self._show_current_page)
        else:
            self._show_current_page()

    def _apply_query(self) -> None:
        """Apply the settings in the URL, and show a warning for each part that is rejected."""
        query, warnings = self._query, self._warnings
        if query.get("data") == _SESSION_DATA:
            warnings.append(_SESSION_DATA_EXPIRED)
            query = {}
        warnings += links.apply_query(self.store, {"n_groups": query["n_groups"]} if "n_groups" in query else {})
        for value in query.values():  # The groups are inferred only after the page has opened.
            if match := _INFERRED_GROUP.fullmatch(value):
                self.store.inferred_group_count = max(self.store.inferred_group_count, int(match[1]))
        warnings += links.apply_query(self._get_current_page(), query)
        self._notice_pane.object = render_notice("\n".join(map(str, warnings)), "warning")

    def _handle_resume(self, is_restored: bool) -> None:
        """Show the page in the URL, now that the tab's previous session has been restored or is known to be absent."""
        self._is_resumed, self.store.page_name = True, self.page_name
        if is_restored:
            is_complete = self.store.pending_snapshot is None
            self._notice_pane.object = "" if is_complete else render_notice(str(_SESSION_DATA_EXPIRED), "warning")
            self._update_url()
        elif self._is_deferred:
            self._apply_query()
        self._show_current_page()

    def _show_restored_page(self, _: Any) -> None:
        if self._is_resumed:
            name = self.store.page_name if self.store.page_name in self._registry.names else self.page_name
            self._menu.active = self._registry.names.index(name)
            self.open_page(name)

    def _create_menu(self) -> pmui.TabMenu:
        menu = pmui.TabMenu(
            items=[entry.label for entry in self._registry],
            active=self._registry.names.index(self.page_name),
            variant="scrollable",
            sizing_mode="stretch_width",
            margin=0,
            styles={"min-width": "0"},
            sx=_MENU_STYLE,
        )
        compat.disable_debounce(menu)
        menu.param.watch(lambda event: self.open_page(self._registry.names[event.new]), "active")
        return menu

    def _create_layout(self, title: str, linked_app: str) -> pmui.Page:
        link_style = "color:#fff;white-space:nowrap"
        app_link = f'<a href="?show={linked_app.lower()}" target="_blank" style="{link_style}">{linked_app}</a>'
        summary_row = pn.Row(
            self._summary_pane,
            self._clear_button,
            *([] if self.store.data is None else [create_set_form(self.store), SearchBox(self.store)]),
            sizing_mode="stretch_width",
            margin=(0, 6, 4, 6),
            min_height=26,
            styles={"flex-wrap": "wrap", "column-gap": "8px"},
        )
        bar = self.project_bar
        status_views = [] if bar is None else bar.create_status_views()
        content = pn.Column(
            summary_row,
            *status_views,
            self._notice_pane,
            self._page_container,
            sizing_mode="stretch_width",
            margin=(0, 4, 16, 4),
        )
        layout = pmui.Page(
            title=title,
            header=[
                self._menu,
                *([] if bar is None else [bar.open_button, bar.save_button]),
                *([] if self._tab_session is None else [self._tab_session]),
                text.create_html_pane(app_link, sizing_mode=None, align="center", margin=(0, 12)),
            ],
            main=[content],
            theme_config=_THEME,
            busy_indicator=None,
            meta_viewport="width=device-width, initial-scale=1",
            sx=_PAGE_STYLE,
            template=Path(__file__).with_name("shell.html"),
        )
        compat.disable_busy_sync(layout)
        return layout

    def _configure_document(self, document: Document) -> None:
        """Set the variables of `shell.html`, and close the store when the session ends."""
        document.template_variables.update(
            material_bundle=compat.get_material_bundle_url(self.layout),
            header_color=_HEADER_COLOR,
            page_names=self._registry.names,
            shell_script=_SCRIPT,
        )
        compat.use_local_stylesheets(document)
        store, context = self.store, document.session_context
        pn.state.on_session_destroyed(lambda _: store.close())
        if not pn.config.reconnect:  # No client can reconnect, so the session may expire as soon as it disconnects.
            pn.state.onload(lambda: context.session.request_expiration())

    def _get_current_page(self) -> Page:
        """Return the page `page_name`, creating it on first use."""
        if self.page_name not in self.pages:
            page = self.pages[self.page_name] = self._registry[self.page_name].load()(self.store)
            self._default_settings[self.page_name] = links.serialize_settings(page)
            page.bind_settings(self.page_name)
            page.param.watch(self._update_url, links.list_link_parameters(page))
        return self.pages[self.page_name]

    def open_page(self, name: str) -> None:
        """Switch to the page `name` and update the URL."""
        self.page_name, self._notice_pane.object = name, ""
        with self.store.ui.batch_updates():
            self.store.page_name = name
            self._show_current_page()
            self._update_url()

    def _show_current_page(self) -> None:
        try:
            current_page = self._get_current_page()
            for page in self.pages.values():
                page.open(page is current_page)
            if current_page.get_view() not in self._page_container.objects:
                self._page_container.append(current_page.get_view())
        except Exception as error:  # An uncaught error would leave the page blank.
            self._notice_pane.object = render_notice(str(to_input_error(error)), "error")

    def _update_summary(self, *_: Any) -> None:
        data, selected_count = self.store.data, len(self.store.selected)
        self._summary_pane.object = text.render_hint(data.summary() if data else "All data here is simulated.")
        label = f"Clear {format_count(selected_count, 'selected line')}"
        self._clear_button.param.update(visible=selected_count > 0, label=label)

    def _handle_theme_change(self, *_: Any) -> None:
        self._is_dark_theme = self.layout.dark_theme
        self._update_url()

    def _get_changed_settings(self) -> dict[str, str]:
        """Return the current page's serialized settings that differ from their defaults."""
        if (defaults := self._default_settings.get(self.page_name)) is None:  # The page could not be created.
            return {}
        settings = links.serialize_settings(self._get_current_page())
        return {name: value for name, value in settings.items() if value != defaults[name]}

    def _update_url(self, *_: Any) -> None:
        if pn.state.location is None:
            return
        session_settings = {
            "show": self._app_name,
            "theme": "dark" if self._is_dark_theme else None,
            "example": self.store.example,
            "n_groups": self.store.n_groups,
            "page": self.page_name,
        }
        steps = self.store.project.steps if self.store.example else ()
        if self.store.has_private_data or any(step.operation != "filter" for step in steps):
            session_settings["data"] = _SESSION_DATA
        query = {name: value for name, value in session_settings.items() if value} | self._get_changed_settings()
        pn.state.location.search = f"?{urlencode(query)}"

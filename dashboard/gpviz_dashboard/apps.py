"""Factories for the dashboard and the lessons, called once for each session, and for single pages in notebooks."""

import functools
import gc
import sys
from typing import Any

import panel as pn
import panel_material_ui as pmui
from threadpoolctl import threadpool_limits

import gpviz
from gpviz.core.dataset import Dataset
from gpviz.core.project import Project
from gpviz.errors import InputError
from gpviz.examples import EXAMPLES
from gpviz.messages import Message
from gpviz.runtime.cache import get_active_cache
from gpviz_dashboard.compat import cache_bokeh_defaults
from gpviz_dashboard.frame.jobs import WORKER_CORE_COUNT
from gpviz_dashboard.frame.links import get_url_query
from gpviz_dashboard.frame.page import Page
from gpviz_dashboard.lessons import LESSONS
from gpviz_dashboard.pages import PAGES
from gpviz_dashboard.shell import Shell
from gpviz_dashboard.store import Origin, Store, create_project
from gpviz_dashboard.tab_registry import TabRegistry


@functools.cache
def initialize_server_process() -> None:
    """Configure the process for concurrent sessions, and import all pages so that none blocks the event loop later."""
    for entry in (*PAGES, *LESSONS):
        entry.load()
    cache_bokeh_defaults()
    get_tab_registry()  # Validates its limits at start-up.
    threadpool_limits(WORKER_CORE_COUNT, user_api="blas")
    sys.setswitchinterval(0.001)  # A CPU-bound job then holds the GIL for 1 ms at a time instead of 5 ms.
    gc.freeze()  # Bokeh runs a full collection whenever a session closes; exclude the imported modules from it.


@functools.cache
def get_tab_registry() -> TabRegistry:
    """Return the process's registry of tabs."""
    return TabRegistry.from_environment()


def create_example_store(name: str) -> Store:
    """Return a store that holds the built-in example `name`, with the default filters applied."""
    return Store(create_project(gpviz.example(name, filtered=False)), Origin(EXAMPLES[name].name))


def create_dashboard(source: Project | Dataset | None = None, *, app_name: str = "dashboard") -> pmui.Page:
    """Create one session's layout, on the example named in the URL, or else on `source`, or else on the default one.

    The URL parameter `show` overrides `app_name` ("dashboard" or "lessons"), so either entry script serves both apps.
    """
    initialize_server_process()
    if pn.state.curdoc is not None and pn.state.curdoc.session_context:
        get_active_cache().is_public_by_default = False
    query = get_url_query()
    if query.get("show", app_name) == "lessons":
        return Shell(Store(), LESSONS, title="gpviz lessons", linked_app="Dashboard").layout
    warnings: list[Message] = []
    store = None
    if example_name := query.get("example"):
        try:
            store = create_example_store(example_name)
        except InputError as error:
            warnings.append(error)
    if store is None:
        store = create_example_store(EXAMPLES.names[0]) if source is None else Store(source)
    return Shell(store, PAGES, title="gpviz", linked_app="Lessons", warnings=warnings, tabs=get_tab_registry()).layout


def create_lessons() -> pmui.Page:
    """Create one session's layout for the lessons, which simulate their own data."""
    return create_dashboard(app_name="lessons")


def create_page(name: str, data: Dataset | Project | Store, **settings: Any) -> Page:
    """Create the page `name` for display in a notebook. Pages with the same `Store` share their line selection."""
    pn.extension(inline=True)
    page = PAGES[name].load()(data)
    page.bind_settings(PAGES[name].name)
    page.update_settings(**settings)
    return page

"""Every patch of a dependency and every use of its private names. `compat.js` holds those that run in the browser.

Each docstring gives the reason. Check them whenever Bokeh, Panel or panel-material-ui has a new minor version.
"""

import asyncio
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import panel as pn
import panel_material_ui as pmui
import param
from bokeh.core.has_props import HasProps
from bokeh.core.property.descriptors import PropertyDescriptor
from bokeh.document import Document
from panel.io.resources import BUNDLE_DIR, get_dist_path

BROWSER_SCRIPT = Path(__file__).with_name("compat.js").read_text(encoding="utf-8")


@functools.cache
def cache_bokeh_defaults() -> None:
    """Patch Bokeh to cache, for each model class, the scalar property defaults that no instance can change.

    Bokeh 3.10 recomputes a default on every read. Without the cache, rendering a figure takes 17% more CPU time, and
    copying it into a session 37% more.
    """
    compute_is_unstable, compute_default = PropertyDescriptor.has_unstable_default, PropertyDescriptor.instance_default
    instability_cache: dict[tuple[type, str], bool] = {}
    default_cache: dict[tuple[type, str], Any] = {}

    def has_unstable_default(self: Any, obj: HasProps) -> bool:
        if (key := (type(obj), self.name)) not in instability_cache:
            instability_cache[key] = compute_is_unstable(self, obj)
        return instability_cache[key]

    def get_instance_default(self: Any, obj: HasProps) -> Any:
        if self.name in (obj.themed_values() or ()):
            return compute_default(self, obj)
        if (key := (type(obj), self.name)) in default_cache:
            return default_cache[key]
        value = compute_default(self, obj)
        if value is None or (isinstance(value, str | int | float) and not has_unstable_default(self, obj)):
            default_cache[key] = value
        return value

    PropertyDescriptor.has_unstable_default = has_unstable_default
    PropertyDescriptor.instance_default = get_instance_default


def get_server_event_loop(document: Document) -> asyncio.AbstractEventLoop:
    """Return the event loop of the server that holds `document`.

    Bokeh 3.10 builds sessions and runs their callbacks in worker threads, where `asyncio.get_running_loop` fails.
    """
    return document.session_context.server_context.application_context.io_loop.asyncio_loop


def use_local_stylesheets(document: Document) -> None:
    """Make every model of `document` load Panel's style sheets from the server.

    Panel 1.12 links them to its CDN until it renders the session's HTML, and then rewrites the links of the attached
    models. It misses those that a callback is building in a worker thread at that moment.
    """
    document.template_variables["dist_url"] = get_dist_path(cdn=False)


def disable_debounce(widget: pn.viewable.Viewable) -> None:
    """Make the server process each change of `widget` immediately.

    Panel 1.12 waits 20 ms for further changes, which only a dragged slider or a number input sends. The wait makes a
    switch to an already computed page about 50% slower.
    """
    widget._debounce = 0


def disable_busy_sync(page: pmui.Page) -> None:
    """Stop `page` from following Panel's process-wide `busy` flag.

    In panel-material-ui 0.18, every click in any session otherwise sends a message to every other session.
    """
    while page._busy_watchers:
        pn.state.param.unwatch(page._busy_watchers.pop())
    page._watch_busy = lambda: None  # Rendering the page would subscribe again.


def get_material_bundle_url(page: pmui.Page) -> str:
    """Return the URL of panel-material-ui's JavaScript bundle, for preloading. The library has no public accessor."""
    return page._render_esm(server=True)


def find_tabulator_files() -> dict[str, Path]:
    """Return the path, by relative URL, of the script and the style sheet of the Tabulator that Panel bundles.

    Panel's own widget loads them with every page, and renders its column titles as HTML.
    """
    directory = next(BUNDLE_DIR.glob("datatabulator/tabulator-tables@*/dist"))
    paths = directory / "js" / "tabulator.min.js", directory / "css" / "tabulator.min.css"
    return {f"static/extensions/panel/bundled/{path.relative_to(BUNDLE_DIR).as_posix()}": path for path in paths}


def validate_value(parameter: param.Parameter, value: Any) -> None:
    """Raise `ValueError` or `TypeError` if `parameter` rejects `value`. param has no public check that sets nothing."""
    parameter._validate(value)


def watch_option_labels(parameter: param.Selector, menu: pmui.Select) -> None:
    """Update `menu` when the choices of `parameter` are relabelled.

    Panel 1.12 follows only changes of their values. It also never resends an unchanged value, although the browser
    identifies the value by its label.
    """

    def update_options(_: Any) -> None:
        if list(parameter.names.values()) == list(menu.values) and parameter.names != menu.options:
            menu.options = dict(parameter.names)

    def resend_value(_: Any) -> None:
        if menu.value in menu.values and menu.value == getattr(parameter.owner, parameter.name):
            menu.param.trigger("value")

    menu.param.watch(resend_value, "options")
    parameter.owner.param.watch(update_options, parameter.name, what="objects", onlychanged=False)


def escape_label(label: str) -> str:
    """Return `label` with a word joiner inside each `:material/` token, which Material would render as an icon."""
    return label.replace(":material/", ":\N{WORD JOINER}material/")


def register_shutdown_callback(callback: Callable[[], None]) -> None:
    """Call `callback` at interpreter exit, before thread pools are joined.

    `atexit` callbacks run only after the join, so Ctrl-C would wait for the longest running job.
    """
    threading._register_atexit(callback)  # type: ignore[attr-defined]

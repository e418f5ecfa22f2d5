"""Drivers for a gpviz server and a Chromium tab, used by the browser tests, the screenshots and the benchmarks."""

import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 90_000
PANEL_SERVE_COMMAND = sys.executable, "-m", "panel", "serve", "--address", "127.0.0.1", "--allow-websocket-origin", "*"

_SERVER_START_TIMEOUT_SECONDS = 180
_POLL_INTERVAL_MS = 100
_MAX_LASSO_ATTEMPTS = 5
_CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_SECTION_CONTENT_SELECTOR = "[data-figure]:visible, input[type=file]:visible, .MuiFormControl-root:visible"

# Returns the columns and the selected row indices of each data source that is drawn inside `element`.
_GET_PLOT_DATA_SCRIPT = """element => {
    const isInside = node => { for (; node; node = node.parentNode ?? node.host) if (node === element) return true }
    const views = [...Bokeh.index.all_views()].filter(view => view.el && isInside(view.el))
    const sources = views.flatMap(({model}) => model.renderers?.map(renderer => renderer.data_source) ?? [])
    return [...new Set(sources)].filter(source => source?.selected).map(source => ({
        ...Object.fromEntries(Object.entries(source.data).map(([name, column]) =>
            [name, Array.from(column, item => ArrayBuffer.isView(item) ? Array.from(item) : item)])),
        selected: Array.from(source.selected.indices),
    }))
}"""
# Resolves after two consecutive polls that find the loading bar inactive and no visible figure busy or unpainted.
_WAIT_UNTIL_IDLE_SCRIPT = """async timeoutMs => {
    const isVisible = element => element?.checkVisibility({visibilityProperty: true})
    const isBusy = view => isVisible(view.shadow_el?.querySelector('[data-busy="1"]'))
        || (view.canvas_view && !view.has_finished() && isVisible(view.el))
    const findBusy = () => document.querySelector("#loading-bar.active") || [...Bokeh.index.all_views()].find(isBusy)
    const deadline = performance.now() + timeoutMs
    for (let idleCount = 0; idleCount < 2; idleCount = findBusy() ? 0 : idleCount + 1) {
        if (performance.now() > deadline) throw new Error(`still busy: ${findBusy()?.model?.text ?? findBusy()}`)
        await new Promise(resolve => setTimeout(resolve, 50))
    }
}"""


def _format_stack(error):
    """Return the stack trace of a JavaScript `error`, without URL prefixes and version queries."""
    return re.sub(r"http\S*/|\?v=\w+", "", error.stack or str(error))


def find_chromium():
    """Return the path of the Chromium executable, or None if there is none on PATH."""
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_CHROMIUM_FLAGS)
        yield browser
        browser.close()


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """A server process on a loopback port, whose output goes to `log_file`."""

    def __init__(self, process, port, log_file):
        self.process, self.url, self._log_file = process, f"http://127.0.0.1:{port}", log_file
        self._log_text = ""

    @property
    def log(self):
        """The output of the process, as last read before `log_file` was closed."""
        if not self._log_file.closed:
            self._log_file.seek(0)
            self._log_text = self._log_file.read().decode(errors="replace")
        return self._log_text


@contextmanager
def start_server(
    *arguments, command=(sys.executable, "-m", "gpviz", "serve", "--no-browser"), port=None, **popen_options
):
    """Run `command` with `arguments` and a `--port`, and yield its `Server` once it accepts connections."""
    port = port or find_free_port()
    with tempfile.TemporaryFile("a+b") as log_file:
        command_line = [*command, *map(str, arguments), "--port", str(port)]
        process = subprocess.Popen(command_line, stdout=log_file, stderr=subprocess.STDOUT, **popen_options)
        server = Server(process, port, log_file)
        try:
            deadline = time.monotonic() + _SERVER_START_TIMEOUT_SECONDS
            while True:
                assert process.poll() is None and time.monotonic() < deadline, (
                    f"The server did not start:\n{server.log}"
                )
                with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
                    break
                time.sleep(0.05)
            yield server
        finally:
            process.kill()
            process.wait()
            _ = server.log  # Reads the final output before the file is closed.


class Tab:
    """A browser tab on `server`. `errors` collects console errors, exceptions and requests to other hosts.

    Cards are identified by figure name and controls by parameter name. Each action returns the tab once it is idle.
    """

    def __init__(self, browser, server, *, width=1366, height=768):
        self.server, self.errors, self._is_offline = server, [], False
        self.context = browser.new_context(viewport={"width": width, "height": height})
        self.page = self.context.new_page()
        self.page.set_default_timeout(TIMEOUT_MS)
        expect.set_options(timeout=TIMEOUT_MS)
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text[:300]))
        self.page.on("pageerror", lambda error: self.errors.append(_format_stack(error)))
        self.page.on("request", self._check_host)

    def _check_host(self, request):
        url = urlsplit(request.url)
        if url.scheme in ("http", "https") and (self._is_offline or url.hostname != "127.0.0.1"):
            self.errors.append(f"external request: {request.url}")

    def block_external_requests(self):
        """Abort every request that is not to `server`."""
        self.page.route(lambda url: not url.startswith(self.server.url), lambda route: route.abort())

    def open(self, path="/", **query):
        """Load `path` with `query`, as in `open(page="linkage", theme="dark")`, and wait for its figures."""
        self._is_offline = False
        self.page.goto(f"{self.server.url}{path}?{urlencode(query)}")
        self.page.locator("[data-figure]:visible").first.wait_for()
        return self.wait_until_idle()

    def wait_until_idle(self):
        """Wait until no page switch is pending and no visible figure is busy."""
        self.page.evaluate(_WAIT_UNTIL_IDLE_SCRIPT, TIMEOUT_MS)
        return self

    def open_page(self, title):
        """Click `title` in the page menu."""
        self.page.get_by_role("tab", name=title).click()
        expect(self.page.get_by_role("tab", name=title)).to_have_attribute("aria-selected", "true")
        return self.wait_until_idle()

    def open_section(self, name):
        """Switch to the section `name` of the current page."""
        old_content = self.page.locator(".figure-card:visible, h3:visible, .hint:visible").last.element_handle()
        self.page.locator(".MuiToggleButton-root:visible", has_text=name).click()
        old_content.wait_for_element_state("hidden")
        self.page.locator(_SECTION_CONTENT_SELECTOR).first.wait_for()
        return self.wait_until_idle()

    def click_button(self, label):
        self.page.get_by_role("button", name=label).first.click()
        return self.wait_until_idle()

    def get_control(self, parameter, selector="input"):
        """Return the first visible element that matches `selector` inside the control for `parameter`."""
        return self.page.locator(f".param-{parameter}").locator(selector).locator("visible=true").first

    def get_menu(self, parameter):
        return self.get_control(parameter, "[role=combobox]")

    def select_option(self, parameter, option_label):
        """Select `option_label` in the menu for `parameter`, or toggle it if the menu is a multiple choice."""
        menu = self.get_control(parameter, ".MuiFormControl-root")
        menu.click()
        items = self.page.locator(".MuiMenuItem-root:visible")
        items.get_by_text(option_label, exact=True).click()
        if menu.locator('[aria-expanded="true"]').count():  # A multiple choice stays open.
            self.close_menu()
        expect(items).to_have_count(0)
        return self.wait_until_idle()

    def close_menu(self):
        """Close the open menu by clicking outside it."""
        self.page.mouse.click(2, self.page.viewport_size["height"] - 2)
        expect(self.page.locator(".MuiMenuItem-root:visible")).to_have_count(0)

    def toggle_switch(self, parameter):
        self.get_control(parameter).click()
        return self.wait_until_idle()

    def fill_input(self, target, value):
        """Enter `value` in `target`, which is a parameter name or a locator."""
        text_input = self.get_control(target) if isinstance(target, str) else target
        text_input.fill(str(value))
        text_input.press("Enter")
        text_input.blur()
        return self.wait_until_idle()

    def upload_files(self, label, files):
        """Choose `files` in the drop zone `label`. They are paths, or a dictionary of file name to bytes."""
        if isinstance(files, dict):
            files = [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in files.items()]
        self.page.get_by_label(label).last.set_input_files(files)

    def get_card(self, figure):
        return self.page.locator(".figure-card:visible", has=self.page.locator(f'[data-figure="{figure}"]')).first

    def get_card_text(self, figure):
        """Return the title of `figure` with its sentence or status message."""
        return self.get_card(figure).locator("[data-figure]").inner_text()

    def get_error_code(self, figure):
        """Return the code of the error that is displayed instead of `figure`, or None."""
        return self.get_card(figure).locator("[data-figure]").get_attribute("data-error")

    def get_plot_data(self, figure):
        """Return the columns of each data source of `figure` in the browser, with its `selected` row indices."""
        return self.get_card(figure).evaluate(_GET_PLOT_DATA_SCRIPT)

    def wait_for_plot_data(self, figure, condition):
        """Poll the plot data of `figure` until `condition` holds for it, even while the figure is busy."""
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while not condition(self.get_plot_data(figure)):
            assert time.monotonic() < deadline, f"The plot data of '{figure}' did not meet the condition."
            self.page.wait_for_timeout(_POLL_INTERVAL_MS)

    def wait_for_plot_change(self, figure, previous_data):
        """Wait until the plot data of `figure` differs from `previous_data`, and return it."""
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while repr(plot_data := self.wait_until_idle().get_plot_data(figure)) == repr(previous_data):
            assert time.monotonic() < deadline, f"The figure '{figure}' did not change."
        return plot_data

    def draw_lasso(self, figure, vertices):
        """Drag through `vertices`, which are (x, y) fractions of the width and height of `figure`."""
        plot = self.get_card(figure).locator(".bk-events").first
        for _ in range(_MAX_LASSO_ATTEMPTS):  # Under load, Bokeh can interpret the start of a drag as a long press.
            plot.hover()  # Waits until the layout is stable.
            box = plot.bounding_box()
            start_point, *points = ((box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in vertices)
            self.page.mouse.move(*start_point)
            self.page.mouse.down()
            for point in points:
                self.page.mouse.move(*point, steps=2)
            self.page.mouse.up()
            if any(source["selected"] for source in self.wait_until_idle().get_plot_data(figure)):
                return self
        raise AssertionError(f"The lasso selected no point of '{figure}'.")

    def download_file(self, button):
        """Click the locator `button`, and return the path of the downloaded file."""
        with self.page.expect_download() as download:
            button.click()
        return download.value.path()

    def download_csv(self, figure):
        """Download the table of `figure`, and return its path."""
        return self.download_file(self.get_card(figure).get_by_role("button", name="CSV"))

    def download_figure(self, figure, label="PDF, Page width"):
        """Download the plot of `figure` with the button `label` of its Figure menu, and return its path."""
        card = self.get_card(figure)
        card.get_by_role("button", name="Figure", exact=True).click()
        return self.download_file(card.get_by_role("button", name=label))

    def find_name(self, name):
        """Enter the line or marker `name` in the search box."""
        search_input = self.page.get_by_label("Find a line or marker")
        search_input.press_sequentially(name)
        search_input.press("Enter")
        self.page.get_by_role("button", name=f"Remove {name}").wait_for()
        return self.wait_until_idle()

    def open_report(self, path):
        """Open the saved report at `path`, and return its page. From then on, any HTTP request is an error."""
        self.page.goto("about:blank")
        self._is_offline = True
        self.page.goto(path.as_uri())
        self.page.locator("body[data-drawn]").wait_for()
        return self.page

    def save_screenshot(self, path):
        self.page.screenshot(path=path)


def find_source(plot_data, column):
    """Return the first data source in `plot_data` that has `column`."""
    return next(source for source in plot_data if column in source)


def get_selected_ids(source):
    """Return the line IDs of the selected rows of the data source `source`."""
    return [source["line"][row] for row in source["selected"]]

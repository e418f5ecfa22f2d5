"""The dashboard in Chromium against a bare Panel page, each timed by the browser's own clock."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import Comparison, get_test_data_directory
from tests.browser.driver import Server, Tab, launch_chromium, start_server

CORES = 2
PEER = "a bare Panel page"

# Records the time of the last input event, and when the first visible plot with data was next painted with new data.
_PAINT_TIMER_SCRIPT = """
window.acted = 0
for (const kind of ["pointerup", "keydown"]) addEventListener(kind, () => { window.acted = performance.now() }, true)
window.state = () => {
    const views = [...(window.Bokeh?.index?.all_views?.() ?? [])]
    const plots = views.filter(v => v.canvas_view && v.el.checkVisibility({visibilityProperty: true}))
    const place = v => v.el.getBoundingClientRect().top * 1e4 + v.el.getBoundingClientRect().left
    const plot = plots.sort((a, b) => place(a) - place(b)).slice(0, 1).find(v => v.has_finished())
    const ends = column => [column.length, column[0], column[column.length - 1]]
    const data = plot?.model.renderers.map(r => Object.values(r.data_source?.data ?? {}).map(ends))
    return plot ? plot.model.id + JSON.stringify(data) : null
}
window.painted = before => new Promise((resolve, reject) => {
    setTimeout(reject, 20000, `no new plot after ${before?.slice(0, 80)}`)
    const look = () => {
        const now = state()
        now && now !== before ? requestAnimationFrame(() => resolve(performance.now() - acted)) : setTimeout(look, 15)
    }
    look()
})
"""


def _open_tab(browser: Any, server: Server, path: str) -> tuple[Tab, float]:
    tab = Tab(browser, server)
    tab.page.add_init_script(_PAINT_TIMER_SCRIPT)
    tab.page.goto(server.url + path, wait_until="commit")
    return tab, tab.page.evaluate("painted(null)") / 1000


def _time_first_plots(browser: Any, *pages: tuple[Server, str]) -> list[float]:
    """Return each page's median time to first plot. Loads are interleaved to cancel drift in machine speed."""
    times: list[list[float]] = [[] for _ in pages]
    for _ in range(12):
        for page_times, page in zip(times, pages, strict=True):
            tab, seconds = _open_tab(browser, *page)
            page_times.append(seconds)
            tab.page.wait_for_timeout(1000)
            tab.context.close()
            time.sleep(1.5)  # time to release the closed session
    return [median(page_times[1:]) for page_times in times]


def _time_response(tab: Tab, action: Callable[[int], None], count: int = 7) -> float:
    times = []
    for step in range(count):
        tab.page.wait_for_timeout(1200)
        tab.page.evaluate("() => { window.next = painted(state()) }")
        action(step)
        times.append(tab.page.evaluate("next") / 1000)
    return median(times)


def _select_option(tab: Tab, label: str, option: str) -> None:
    tab.page.locator(".MuiFormControl-root:visible", has_text=label).click()
    tab.page.wait_for_timeout(500)
    tab.page.locator(".MuiMenuItem-root:visible").get_by_text(option, exact=True).click()


def run(directory: Path) -> Iterator[Comparison]:
    rice = get_test_data_directory() / "panels" / "rice44k"
    files = rice / "rice.bed", "--phenotypes", rice / "phenotypes.csv", "--group-column", "Sub-population"
    panel_serve = sys.executable, "-m", "panel", "serve", "--address", "127.0.0.1", "--allow-websocket-origin", "*"
    environment = {**os.environ, "GPVIZ_CACHE_DIR": str(directory)}

    def create_comparison(
        job: str, seconds: float, peer_seconds: float, max_slowdown: float, goal: float
    ) -> Comparison:
        return Comparison(job, PEER, seconds, peer_seconds, "", True, 1 / max_slowdown, 1 / goal)

    with (
        launch_chromium() as browser,
        start_server(Path(__file__).parents[1] / "bare_page.py", command=panel_serve) as bare,
        start_server(*files, env=environment) as server,
    ):
        first, bare_first = _time_first_plots(browser, (server, "/"), (bare, "/bare_page"))
        yield create_comparison("First plot in a new tab, rice", first, bare_first, 1.5, 1.1)

        tab = _open_tab(browser, bare, "/bare_page")[0]
        bare_slider = _time_response(tab, lambda _: tab.page.locator(".noUi-handle").press("ArrowRight"))
        tab.context.close()

        tab = _open_tab(browser, server, "/?page=structure")[0].wait_until_idle()
        for job in ("A cheap control: another PC", "A view already computed: that PC again"):
            seconds = _time_response(tab, lambda step: _select_option(tab, "Vertical axis", f"PC{step + 3}"))
            yield create_comparison(job, seconds, bare_slider, 2, 1.2)
        tab.open_page("Accuracy")
        pages = "Structure", "Accuracy"
        seconds = _time_response(tab, lambda step: tab.page.get_by_role("tab", name=pages[step % 2]).click())
        yield create_comparison("A view already computed: back to a page", seconds, bare_slider, 2, 1.2)

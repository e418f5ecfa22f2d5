"""A page inside JupyterLab."""

import os
import secrets
import sys

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser.driver import get_selected_ids, start_server

CELLS = [
    "import gpviz\npage = gpviz.page('structure', gpviz.simulate(subpopulations=3))\npage",
    "print('now showing', page.y, 'with', len(page.selected), 'selected')\npage.store.select_lines(page.selected[:2])",
    "page.result.plot('scree')",
]
LASSO_VERTICES = [(0.2, 0.15), (0.55, 0.15), (0.55, 0.8), (0.2, 0.8)]


@pytest.fixture
def jupyter_lab(tmp_path):
    """A JupyterLab server with an isolated configuration, and its access token."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "page.ipynb")
    token = secrets.token_hex()
    variables = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(tmp_path / f".{name}") for name in variables} | {"JUPYTER_TOKEN": token}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--LabApp.extension_manager=readonly",  # This option and the next two disable external requests.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with start_server(*options, command=(sys.executable, "-m", "jupyterlab"), cwd=tmp_path, env=environment) as server:
        yield server, token
        server.process.terminate()  # Unlike `kill`, this lets the server shut down its kernel.
        server.process.wait(60)


@pytest.mark.slow
def test_a_control_and_a_lasso_update_the_plot_and_the_python_object(jupyter_lab, open_tab):
    server, token = jupyter_lab
    tab = open_tab(server, height=1100)
    tab.block_external_requests()
    tab.page.goto(f"{server.url}/lab/tree/page.ipynb?token={token}")
    tab.page.get_by_text("| Idle").wait_for()

    def run_cell(index):
        tab.page.locator(".jp-Cell .cm-content").nth(index).click()
        tab.page.keyboard.press("Control+Enter")

    run_cell(0)
    tab.get_card("pca").locator("canvas").first.wait_for()
    initial_data = tab.wait_until_idle().get_plot_data("pca")
    updated_data = tab.select_option("y", "PC3").wait_for_plot_change("pca", initial_data)
    assert len(updated_data[0]["line"]) == len(initial_data[0]["line"]) == 200
    selected_count = len(tab.draw_lasso("pca", LASSO_VERTICES).get_plot_data("pca")[0]["selected"])
    assert 2 < selected_count < 200
    run_cell(1)
    expect(tab.page.locator(".jp-Cell").nth(1)).to_contain_text(f"now showing 3 with {selected_count} selected")
    tab.wait_for_plot_data("pca", lambda sources: len(sources[0]["selected"]) == 2)
    line_id = get_selected_ids(tab.get_plot_data("pca")[0])[0]
    tab.get_card("line-groups").get_by_label("Search rows").fill(line_id)
    expect(tab.page.locator(f'[data-line="{line_id}"]')).to_have_attribute("aria-selected", "true")
    assert tab.errors == []

    run_cell(2)
    expect(tab.page.locator(".jp-Cell").nth(2).locator("canvas").first).to_be_visible()
    tab.page.close()  # No further request can then be recorded.
    # For a standalone plot, HoloViews links some of Panel's stylesheets from a CDN. The plot renders without them.
    tab.errors[:] = [error for error in tab.errors if ".css" not in error and "ERR_FAILED" not in error]

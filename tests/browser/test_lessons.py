"""The lessons at a projector's resolution, and behind Panel's login."""

import secrets
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gpviz_dashboard.lessons import LESSONS
from tests.browser.driver import PANEL_SERVE_COMMAND, start_server

DASHBOARD_DIRECTORY = Path(__file__).parents[2] / "dashboard"
LASSO_VERTICES = [(0.6, 0.2), (0.9, 0.2), (0.9, 0.75), (0.6, 0.75)]
FIGURES_BY_LESSON = {
    "ld": "lesson-decay",
    "accuracy": "lesson-learning-curve",
    "weighting": "lesson-transforms",
    "training": "lesson-contest",
    "pitfalls": "lesson-markers-wrong",
}


@pytest.fixture
def projector_tab(open_tab, example_server):
    return open_tab(example_server, width=1280, height=720)


def get_takeaway(tab):
    return tab.page.locator("[data-takeaway]:visible")


def test_each_lesson_fits_the_viewport_and_follows_its_first_slider(projector_tab):
    tab = projector_tab.open("/lessons")
    for name, figure in FIGURES_BY_LESSON.items():
        tab.open_page(LESSONS[name].label).get_card(figure).locator("canvas").first.wait_for()
        plot_data, takeaway_text = tab.wait_until_idle().get_plot_data(figure), get_takeaway(tab).inner_text()
        tab.page.get_by_role("slider").locator("visible=true").first.press("ArrowRight")
        tab.wait_for_plot_change(figure, plot_data)
        expect(get_takeaway(tab)).not_to_have_text(takeaway_text)
        expect(get_takeaway(tab)).to_be_in_viewport(ratio=1)
    assert tab.page.url.endswith("/lessons?page=pitfalls&h2=0.25")
    tab.page.get_by_label("Toggle theme").click()
    expect(tab.page).to_have_url(f"{tab.server.url}/lessons?theme=dark&page=pitfalls&h2=0.25")


@pytest.mark.slow
def test_a_lasso_selection_is_compared_with_the_sampling_methods(projector_tab):
    tab = projector_tab.open("/lessons", page="training", size=45)
    expect(get_takeaway(tab)).to_contain_text("With 45 ")
    tab.draw_lasso("lesson-coverage", LASSO_VERTICES)
    expect(get_takeaway(tab)).to_contain_text("Your ")
    [points] = tab.wait_until_idle().get_plot_data("lesson-coverage")
    candidate_count = sum(points["state"][row] != "Test line" for row in points["selected"])
    expect(get_takeaway(tab)).to_contain_text(f"Your {candidate_count} lines")
    tab.click_button("Clear")
    expect(get_takeaway(tab)).to_contain_text("With 45 ")


@pytest.fixture
def login_server():
    """A loopback server with both apps behind a login, configured as in the manual, and its password."""
    password = secrets.token_hex()
    options = ["--basic-auth", password, "--cookie-secret", secrets.token_hex(32), "--index", "lessons"]
    scripts = DASHBOARD_DIRECTORY / "app.py", DASHBOARD_DIRECTORY / "lessons.py"
    with start_server(*scripts, *options, command=PANEL_SERVE_COMMAND) as server:
        yield server, password


@pytest.mark.slow
def test_the_login_redirects_to_the_requested_link(login_server, open_tab):
    server, password = login_server
    tab = open_tab(server)
    tab.block_external_requests()
    tab.page.goto(f"{server.url}/lessons?page=accuracy&size=200")
    tab.errors.clear()  # Panel's login page requests a logo from its CDN, and works without it.
    tab.page.locator("[name=username]").fill("student")
    tab.page.locator("[name=password]").fill(password)
    tab.page.keyboard.press("Enter")
    expect(get_takeaway(tab)).to_contain_text("200 × 0.5")

"""Iteration over all sections of a page in the browser."""

import re

from playwright.sync_api import expect


def run_waiting_tasks(tab, max_seconds):
    """Click Run if a task waits for it. If its estimate exceeds `max_seconds`, cancel it once it shows progress."""
    run_prompts = tab.page.locator(".notice:visible", has_text="Press Run")
    if not run_prompts.count():
        return False
    run_button = tab.page.get_by_role("button", name="Run (")
    seconds_match = re.search(r"(\d+) s\)", run_button.text_content())
    should_cancel = seconds_match is None or int(seconds_match[1]) > max_seconds
    run_button.click()
    expect(run_button).to_be_hidden()
    if should_cancel:
        expect(tab.page.locator("progress:visible").first).to_be_visible()
        tab.page.get_by_role("button", name="Cancel").click()
        expect(run_button).to_be_visible()
    expect(run_prompts).to_have_count(0)
    tab.wait_until_idle()
    return should_cancel


def iter_sections(tab, max_seconds=15):
    """Open and run each section of the current page. Yield its name, and whether its tasks were cancelled."""
    buttons = tab.page.locator(".MuiToggleButton-root:visible")
    buttons.first.wait_for()
    for name in buttons.all_text_contents():
        if buttons.filter(has_text=name).get_attribute("aria-pressed") != "true":
            tab.open_section(name)
        yield name, run_waiting_tasks(tab, max_seconds)


def list_visible_figures(tab):
    headers = tab.page.locator("[data-figure]:visible")
    return headers.evaluate_all("headers => headers.map(header => header.dataset.figure)")

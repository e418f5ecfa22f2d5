"""Regenerate the manual's screenshots from the default simulated example: `python -m docs.screenshots`."""

from pathlib import Path

from PIL import Image

from tests.browser.driver import Tab, launch_chromium, start_server

ANIMATION_MS = 1000  # The time for Material's transitions to end.
URLS_BY_IMAGE = {
    "data": ("/", {}),
    "linkage": ("/", {"page": "linkage"}),
    "structure": ("/", {"page": "structure", "theme": "dark"}),
    "training": ("/", {"page": "training"}),
    "accuracy": ("/", {"page": "accuracy"}),
    "architecture": ("/", {"page": "architecture"}),
    "selection": ("/", {"page": "selection"}),
    "crosses": ("/", {"page": "crosses"}),
    "lesson": ("/lessons", {"page": "accuracy"}),
}

with start_server() as server, launch_chromium() as browser:
    for name, (url_path, query) in URLS_BY_IMAGE.items():
        image_path = Path(__file__).with_name("images") / f"{name}.png"
        tab = Tab(browser, server).open(url_path, **query)
        tab.page.wait_for_timeout(ANIMATION_MS)
        tab.save_screenshot(image_path)
        tab.context.close()
        Image.open(image_path).quantize(256, method=Image.Quantize.FASTOCTREE).save(image_path, optimize=True)
